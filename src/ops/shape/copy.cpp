// Copies, conversions and fills.

#include "cpu/copy/copy.h"

#include <weft/op.h>

#include "core/dtypes.h"
#include "core/fail.h"
#include "core/layout.h"
#include "dispatch/built_in.h"
#include "ops/portable/copy.h"

namespace weft {
namespace {

class Copy final : public BuiltIn {
 public:
  explicit Copy(DType dtype) : dtype_(dtype) {}

  std::string_view name() const override { return "copy"; }
  Specs outputs(const Specs& in) const override { return {Spec(dtype_, in[0].shape)}; }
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

class CopyInto final : public BuiltIn {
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
  bool cpu(const Tensors& in, const Tensors& /*out*/) const override {
    cpu::copy(in[0], in[1]);
    return true;
  }
  bool portable(const Tensors& in, const Tensors& /*out*/) const override {
    portable::copy(in[0], in[1]);
    return true;
  }
  Traits traits() const override { return {.writes = {0}}; }
};

class Fill final : public BuiltIn {
 public:
  explicit Fill(Scalar value) : value_(value) {}

  std::string_view name() const override { return "fill_"; }
  Specs outputs(const Specs& in) const override {
    require_defined(in[0], "the destination");
    require_fits(value_, in[0].dtype);
    return {};
  }
  bool cpu(const Tensors& in, const Tensors& /*out*/) const override {
    cpu::fill(in[0], value_);
    return true;
  }
  bool portable(const Tensors& in, const Tensors& /*out*/) const override {
    portable::fill(in[0], value_);
    return true;
  }
  Traits traits() const override { return {.writes = {0}}; }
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
  const OpScope scope("to");
  return dtype == this->dtype() ? *this : apply(Copy(dtype), {*this})[0];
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
