// The norms that work within each sample.

#include <limits>

#include <weft/ops/elementwise.h>
#include <weft/ops/normalization.h>
#include <weft/ops/reduction.h>

#include "core/axes.h"
#include "core/dtypes.h"
#include "core/fail.h"
#include "cpu/normalization/row_norm.h"
#include "ops/broadcast.h"
#include "ops/normalization/standardize.h"
#include "ops/portable/normalization.h"
#include "ops/pure_op.h"
#include "ops/widened.h"

namespace weft {
namespace {

/// What both directions of layer norm and RMS norm know. Their inputs begin with x and the weight.
class RowNormBase : public PureOp {
 public:
  RowNormBase(Shape row, double eps, bool centered)
      : row_(std::move(row)), eps_(eps), centered_(centered) {}

  OpParameters parameters() const override {
    return {{"normalized_shape", row_}, {"eps", eps_}, {"centered", centered_}};
  }

 protected:
  int first_axis(const Tensor& x) const { return x.dim() - static_cast<int>(row_.size()); }

  template <class T>
  cpu::RowNorm<T> describe(const Tensor& x, const WideOperands& wide) const {
    return {product(x.shape(), 0, first_axis(x)),
            product(x.shape(), first_axis(x), x.dim()),
            centered_,
            eps_,
            wide.in<T>(0),
            wide.in<T>(1)};
  }

  portable::RowNorm describe(const Tensors& in) const {
    return {in[0], in[1], first_axis(in[0]), centered_, eps_};
  }

  Standardized standardize(const Tensor& x) const {
    Ints dims;
    for (int axis = first_axis(x); axis < x.dim(); ++axis) dims.push_back(axis);
    return {x, dims, eps_, centered_};
  }

  Shape row_;
  double eps_;
  bool centered_;
};

/// From x, the weight and the result's gradient to the gradients of x, the weight and the bias.
class RowNormBackward final : public RowNormBase {
 public:
  using RowNormBase::RowNormBase;

  std::string_view name() const override {
    return centered_ ? "layer_norm_backward" : "rms_norm_backward";
  }
  Specs outputs(const Specs& in) const override {
    return {in[0].contiguous(), Spec(in[0].dtype, row_), Spec(in[0].dtype, row_)};
  }
  bool cpu(const Tensors& in, const Tensors& out) const override {
    return run_on_floats(in, out, [&]<class T>(T, const WideOperands& wide) {
      cpu::row_norm_backward(describe<T>(in[0], wide), wide.in<T>(2), wide.out<T>(0),
                             wide.out<T>(1), wide.out<T>(2));
    });
  }
  bool portable(const Tensors& in, const Tensors& out) const override {
    return describe(in).backward({out[0], out[1], out[2]}, in[2]);
  }
  Tensors definition(const Tensors& in) const override {
    const DType dtype = in[0].dtype();
    const Standardized x = standardize(in[0]);
    const Tensor grad = widened(in[2]);
    return {x.backward(scale_and_shift(grad, in[1], {})).to(dtype),
            sum_to_shape(grad * x.values, row_).to(dtype), sum_to_shape(grad, row_).to(dtype)};
  }
};

/// Takes x, the weight and the bias.
class RowNorm final : public RowNormBase {
 public:
  using RowNormBase::RowNormBase;

  std::string_view name() const override { return centered_ ? "layer_norm" : "rms_norm"; }
  Specs outputs(const Specs& in) const override {
    const Spec& x = in[0];
    require_floating(x);
    if (row_.empty() || row_.size() > x.shape.size() ||
        Shape(std::span(x.shape).last(row_.size())) != row_) {
      fail(ErrorKind::shape, "normalized_shape must be the last sizes of {}, got {}", x.shape,
           row_);
    }
    require_parameter(x, in[1], row_, "the weight");
    require_parameter(x, in[2], row_, "the bias");
    return {x.contiguous()};
  }
  std::optional<InputAxes> independent_along(const Specs& in, int axis) const override {
    if (axis >= in[0].dim() - std::ssize(row_)) return {};
    return InputAxes{axis};
  }
  bool cpu(const Tensors& in, const Tensors& out) const override {
    return run_on_floats(in, out, [&]<class T>(T, const WideOperands& wide) {
      cpu::row_norm(describe<T>(in[0], wide), wide.in<T>(2), wide.out<T>(0));
    });
  }
  bool portable(const Tensors& in, const Tensors& out) const override {
    return describe(in).forward(out[0], in[2]);
  }
  Tensors definition(const Tensors& in) const override {
    return {scale_and_shift(standardize(in[0]).values, in[1], in[2]).to(in[0].dtype())};
  }
  Tensors backward(const Backward& context) const override {
    return apply(RowNormBackward(row_, eps_, centered_),
                 {context.in[0], context.in[1], context.grads[0]});
  }
  Saved saved(Positions /*needs*/) const override { return {.inputs = {0, 1}}; }
};

}  // namespace

Tensor layer_norm(const Tensor& x, const Ints& normalized_shape, const LayerNormOptions& options) {
  return apply(RowNorm(normalized_shape, options.eps, true), {x, options.weight, options.bias})[0];
}

Tensor rms_norm(const Tensor& x, const Ints& normalized_shape, const RmsNormOptions& options) {
  const OpScope scope("rms_norm");
  const double eps =
      options.eps.value_or(x.dtype() == DType::f64 ? std::numeric_limits<double>::epsilon()
                                                   : std::numeric_limits<float>::epsilon());
  return apply(RowNorm(normalized_shape, eps, false), {x, options.weight, Tensor()})[0];
}

Tensor normalize(const Tensor& x, const NormalizeOptions& options) {
  const OpScope scope("normalize");
  const Tensor wide = widened(x);
  const Tensor norm = vector_norm(wide, options.dim, {.ord = options.p, .keepdim = true});
  return (wide / clamp(norm, options.eps)).to(x.dtype());
}

}  // namespace weft
