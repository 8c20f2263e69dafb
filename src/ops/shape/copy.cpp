// Copies, conversions and fills.

#include "cpu/copy/copy.h"

#include <weft/op.h>

#include "core/dtypes.h"
#include "core/fail.h"
#include "core/layout.h"
#include "dispatch/formula.h"
#include "ops/portable/copy.h"
#include "ops/pure_op.h"
#include "ops/shape/conversion.h"

namespace weft {
namespace {

/// Whether a formula's load and store convert as `Tensor::to` does, and as fast.
bool is_plain_conversion(const Spec& from, DType to) {
  const auto both = [&](auto accepts) { return accepts(from.dtype) && accepts(to); };
  const auto is_computed_as_it_is = [](DType dtype) { return tile::tile_dtype(dtype) == dtype; };
  const auto is_computed_in_f32 = [](DType dtype) { return tile::tile_dtype(dtype) == DType::f32; };
  const auto is_byte = [](DType dtype) { return dtype == DType::u8 || dtype == DType::i8; };
  if (from.dtype == DType::f8 || to == DType::f8 || from.dtype == to || !is_dense(from))
    return false;
  // Quantized activations are bytes, with arithmetic in i32 or f32 around them.
  if (is_byte(from.dtype)) return to == DType::i32 || to == DType::f32;
  if (is_byte(to)) return from.dtype == DType::i32;
  return both(is_computed_as_it_is) || both(is_computed_in_f32);
}

class Copy final : public PureOp {
 public:
  explicit Copy(DType dtype) : dtype_(dtype) {}

  std::string_view name() const override { return "copy"; }
  /// A conversion is elementwise, and a clone is contiguous.
  Specs outputs(const Specs& in) const override {
    return {dtype_ == in[0].dtype ? in[0].contiguous()
                                  : elementwise_result(in, dtype_, in[0].shape)};
  }
  std::optional<KnownOp> known_as(const Specs& in) const override {
    if (dtype_ != in[0].dtype) return {};
    return KnownOp{KnownOp::Kind::copy};
  }

  std::optional<Formula> formula(const Specs& in) const override {
    if (!is_plain_conversion(in[0], dtype_)) return {};
    return Formula(in, [](const tile::Values& values) { return values[0]; });
  }
  std::optional<InputAxes> independent_along(const Specs& in, int axis) const override {
    return broadcast_input_axes(in, axis);
  }
  bool cpu(const Tensors& in, const Tensors& out) const override {
    cpu::copy(out[0], in[0]);
    return true;
  }
  bool portable(const Tensors& in, const Tensors& out) const override {
    portable::copy(out[0], in[0]);
    return true;
  }
  Tensors backward(const Backward& context) const override {
    return {context.grads[0].to(context.specs[0].dtype)};
  }
  Saved saved(Positions /*needs*/) const override { return {}; }
  OpParameters parameters() const override { return {{"dtype", std::string(to_string(dtype_))}}; }

 private:
  DType dtype_;
};

class CopyInto final : public PureOp {
 public:
  std::string_view name() const override { return "copy_"; }
  Specs outputs(const Specs& in) const override {
    require_defined(in[0], "the destination");
    require_defined(in[1], "the source");
    require_same_dtype(in[0], in[1]);
    if (!broadcasts_to(in[1].shape, in[0].shape)) {
      fail(ErrorKind::shape, "{} does not broadcast to the destination, {}", in[1], in[0]);
    }
    return {};
  }
  std::optional<InputAxes> independent_along(const Specs& in, int axis) const override {
    return broadcast_input_axes(in, axis);
  }
  bool cpu(const Tensors& in, const Tensors& /*out*/) const override {
    cpu::copy(in[0], in[1]);
    return true;
  }
  bool portable(const Tensors& in, const Tensors& /*out*/) const override {
    portable::copy(in[0], in[1]);
    return true;
  }
  Traits traits() const override { return {.writes = {0}, .pure = true}; }
};

class Fill final : public PureOp {
 public:
  explicit Fill(Scalar value) : value_(value) {}

  std::string_view name() const override { return "fill_"; }
  Specs outputs(const Specs& in) const override {
    require_defined(in[0], "the destination");
    require_fits(value_, in[0].dtype);
    return {};
  }
  std::optional<InputAxes> independent_along(const Specs& in, int axis) const override {
    return broadcast_input_axes(in, axis);
  }
  bool cpu(const Tensors& in, const Tensors& /*out*/) const override {
    cpu::fill(in[0], value_);
    return true;
  }
  bool portable(const Tensors& in, const Tensors& /*out*/) const override {
    portable::fill(in[0], value_);
    return true;
  }
  Traits traits() const override { return {.writes = {0}, .pure = true}; }
  OpParameters parameters() const override { return {{"value", value_}}; }

 private:
  Scalar value_;
};

}  // namespace

Tensor Tensor::clone() const {
  const OpScope scope("clone");
  return apply(Copy(dtype()), {*this})[0];
}

Tensor Tensor::contiguous() const {
  const OpScope scope("contiguous");
  return is_contiguous() ? *this : clone();
}

Tensor Tensor::to(DType dtype) const {
  const bool is_users_call = OpScope::current().empty();
  const OpScope scope("to");
  if (dtype == this->dtype()) return *this;
  if (is_kernel_dtype(dtype) && is_kernel_dtype(this->dtype()))
    return apply(Copy(dtype), {*this})[0];
  // An op that converts its operands must not drop imaginary parts without notice.
  if (!is_users_call && is_complex(this->dtype()) && dtype != DType::boolean)
    require_kernel_dtype(spec());
  return convert_through_views(*this, dtype);
}

Tensor Tensor::copy_(const Tensor& source) const {
  apply(CopyInto(), {*this, source});
  return *this;
}

Tensor Tensor::fill_(Scalar value) const {
  apply(Fill(value), {*this});
  return *this;
}

Tensor Tensor::zero_() const {
  const OpScope scope("zero_");
  return fill_(0);
}

}  // namespace weft
