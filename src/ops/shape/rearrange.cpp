#include <algorithm>

#include <weft/ops/creation.h>
#include <weft/ops/elementwise.h>
#include <weft/ops/rearrange.h>

#include "core/arithmetic.h"
#include "core/axes.h"
#include "ops/pure_op.h"
#include "ops/spatial/window.h"

namespace weft {
namespace {

class Cat final : public PureOp {
 public:
  explicit Cat(int axis) : axis_(axis) {}

  std::string_view name() const override { return "cat"; }
  Specs outputs(const Specs& in) const override {
    Shape shape = in[0].shape;
    std::int64_t total = 0;
    for (const Spec& part : in) {
      require_same_dtype(in[0], part);
      if (part.dim() == in[0].dim()) shape[axis_] = part.shape[axis_];
      if (part.shape != shape) {
        fail(ErrorKind::shape, "shapes may differ only in axis {}, got {} and {}", axis_,
             in[0].shape, part.shape);
      }
      total = checked_add(total, shape[axis_]);
    }
    shape[axis_] = total;
    return {Spec(in[0].dtype, shape)};
  }
  std::optional<InputAxes> independent_along(const Specs& in, int axis) const override {
    if (axis == axis_) return {};
    return InputAxes(in.size(), axis);
  }
  std::optional<KnownOp> known_as(const Specs& /*in*/) const override {
    return KnownOp{KnownOp::Kind::concatenation, axis_};
  }

  ChannelsLast channels_last(const Specs& /*in*/, Positions /*constant*/) const override {
    return ChannelsLast::supported;
  }

  Tensor in_channels_last(const Tensors& in) const override {
    Tensors parts;
    for (const Tensor& part : in) parts.push_back(part.movedim(1, -1));
    const int axis = axis_ == 1 ? in[0].dim() - 1 : std::max(axis_ - 1, 0);
    return apply(Cat(axis), parts)[0].movedim(-1, 1);
  }

  bool portable(const Tensors& in, const Tensors& out) const override {
    std::int64_t start = 0;
    for (const Tensor& part : in) {
      out[0].narrow(axis_, start, part.size(axis_)).copy_(part);
      start += part.size(axis_);
    }
    return true;
  }
  Tensors backward(const Backward& context) const override {
    Shape sizes;
    for (const Spec& part : context.specs) sizes.push_back(part.shape[axis_]);
    return context.grads[0].split(sizes, axis_);
  }
  Saved saved(Positions /*needs*/) const override { return {}; }
  OpParameters parameters() const override { return {{"dim", axis_}}; }

 private:
  int axis_;
};

/// A view with negative strides. Users get only copies of it.
class Reverse final : public ViewOp {
 public:
  explicit Reverse(Ints axes) : axes_(std::move(axes)) {}

  std::string_view name() const override { return "reverse"; }
  Specs outputs(const Specs& in) const override {
    Spec out = in[0];
    for (const std::int64_t axis : axes_) {
      out.offset += (out.shape[axis] - 1) * out.strides[axis];
      out.strides[axis] = -out.strides[axis];
    }
    return {out};
  }
  Tensors backward(const Backward& context) const override {
    return {flip(context.grads[0], axes_)};
  }
  OpParameters parameters() const override { return {{"dims", axes_}}; }

 private:
  Ints axes_;
};

/// Repeats an axis as a whole, or each of its slices in turn.
Tensor repeat_axis(const Tensor& x, int axis, std::int64_t count, bool interleave) {
  if (count < 0) fail(ErrorKind::argument, "a count must not be negative, got {}", count);
  Shape shape = x.shape();
  shape[axis] = checked_mul(shape[axis], count);
  // Three axes leave room for the fourth, whatever the rank of x.
  const AroundAxis parts(x.shape(), axis);
  const Tensor spaced =
      x.reshape({parts.outer, parts.size, parts.inner}).unsqueeze(interleave ? 2 : 1);
  return spaced.expand(interleave ? Shape{-1, -1, count, -1} : Shape{-1, count, -1, -1})
      .clone()
      .view(shape);
}

Tensor triangle(const Tensor& x, std::int64_t diagonal, bool lower) {
  if (x.dim() < 2) fail(ErrorKind::shape, "expected at least two axes, got {}", x.spec());
  const std::int64_t rows = x.size(-2);
  const std::int64_t first = std::clamp(diagonal, -rows - 1, x.size(-1) + 1);
  const TensorOptions options = {.device = x.device()};
  const Tensor boundary = arange(first, first + rows, options).unsqueeze(1);
  const Tensor column = arange(x.size(-1), options);
  return where(lower ? column <= boundary : column >= boundary, x, 0);
}

}  // namespace

Tensor cat(const Tensors& tensors, std::int64_t dim) {
  const OpScope scope("cat");
  if (tensors.empty()) fail(ErrorKind::argument, "expected at least one tensor");
  // As in PyTorch, the shape [0] goes with any other.
  const Tensor* model = tensors.begin();
  while (model + 1 != tensors.end() && model->shape() == Shape{0}) ++model;
  if (model->dim() == 0) fail(ErrorKind::shape, "{} has no axis; use stack()", model->spec());
  const int axis = wrap_axis(dim, model->dim());
  Shape nothing = model->shape();
  nothing[axis] = 0;
  Tensors parts = tensors;
  for (Tensor& part : parts) {
    if (part.shape() == Shape{0}) part = part.view(nothing);
  }
  parts[0].size(axis);  // Refuses a first part with too few axes.
  return apply(Cat(axis), parts)[0];
}

Tensor stack(const Tensors& tensors, std::int64_t dim) {
  const OpScope scope("stack");
  Tensors parts;
  for (const Tensor& part : tensors) {
    if (part.shape() != tensors[0].shape()) {
      fail(ErrorKind::shape, "shapes differ: {} and {}", tensors[0].shape(), part.shape());
    }
    parts.push_back(part.unsqueeze(dim));
  }
  return cat(parts, dim);
}

Tensor repeat(const Tensor& x, const Ints& counts) {
  const OpScope scope("repeat");
  if (counts.size() < x.shape().size()) {
    fail(ErrorKind::shape, "expected a count for each axis of {}, got {}", x.spec(), counts);
  }
  Shape shape(counts.size() - x.shape().size(), 1);
  shape.append(x.shape());
  Tensor result = x.view(shape);
  for (int axis = result.dim() - 1; axis >= 0; --axis) {
    if (counts[axis] != 1) result = repeat_axis(result, axis, counts[axis], false);
  }
  return result.shares_storage(x) ? result.clone() : result;
}

Tensor repeat_interleave(const Tensor& x, std::int64_t repeats, std::int64_t dim) {
  const OpScope scope("repeat_interleave");
  return repeat_axis(x.dim() == 0 ? x.flatten() : x, wrap_axis(dim, x.dim()), repeats, true);
}

Tensor flip(const Tensor& x, const Ints& dims) {
  const OpScope scope("flip");
  if (dims.empty()) return x.clone();
  return apply(Reverse(axis_list(axis_set(dims, x.dim()))), {x})[0].clone();
}

Tensor roll(const Tensor& x, const Ints& shifts, const Ints& dims) {
  const OpScope scope("roll");
  if (dims.empty() && shifts.size() == 1) return roll(x.flatten(), shifts, 0).view(x.shape());
  if (shifts.empty() || shifts.size() != dims.size()) {
    fail(ErrorKind::argument, "expected a shift for each axis, got {} for {}", shifts, dims);
  }
  Tensor result = x;
  for (std::size_t i = 0; i < dims.size(); ++i) {
    const std::int64_t moved = -(shifts[i] % std::max<std::int64_t>(x.size(dims[i]), 1));
    result = cat({result.slice(dims[i], moved), result.slice(dims[i], 0, moved)}, dims[i]);
  }
  return result;
}

Tensor tril(const Tensor& x, std::int64_t diagonal) {
  const OpScope scope("tril");
  return triangle(x, diagonal, true);
}

Tensor triu(const Tensor& x, std::int64_t diagonal) {
  const OpScope scope("triu");
  return triangle(x, diagonal, false);
}

}  // namespace weft
