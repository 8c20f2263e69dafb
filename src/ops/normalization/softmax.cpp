#include "cpu/normalization/softmax.h"

#include <weft/op.h>
#include <weft/ops/activation.h>
#include <weft/ops/elementwise.h>
#include <weft/ops/reduction.h>

#include "core/axes.h"
#include "core/dtypes.h"
#include "core/fail.h"
#include "cpu/normalization/softmax_columns.h"
#include "ops/portable/softmax.h"
#include "ops/pure_op.h"
#include "ops/widened.h"

namespace weft {
namespace {

/// The axis counts from the end. Only on the CPU can it be another than the last.
class SoftmaxBase : public PureOp {
 public:
  SoftmaxBase(bool logarithm, int axis) : logarithm_(logarithm), axis_(axis) {}

  OpParameters parameters() const override { return {{"dim", axis_}}; }

 protected:
  AroundAxis parts_of(const Tensor& x) const { return {x.shape(), x.dim() + axis_}; }
  cpu::SoftmaxShape rows_of(const Tensor& x) const {
    const AroundAxis parts = parts_of(x);
    return {parts.outer, parts.size, logarithm_};
  }

  bool logarithm_;
  int axis_;
};

/// Takes the forward result and its gradient.
class SoftmaxBackward final : public SoftmaxBase {
 public:
  using SoftmaxBase::SoftmaxBase;

  std::string_view name() const override {
    return logarithm_ ? "log_softmax_backward" : "softmax_backward";
  }
  Specs outputs(const Specs& in) const override { return {in[0].contiguous()}; }
  bool cpu(const Tensors& in, const Tensors& out) const override {
    return run_on_floats(in, out, [&]<class T>(T, const WideOperands& wide) {
      if (axis_ != -1) {
        return cpu::softmax_columns_backward(parts_of(in[0]), logarithm_, wide.in<T>(0),
                                             wide.in<T>(1), wide.out<T>(0));
      }
      cpu::softmax_backward(rows_of(in[0]), wide.in<T>(0), wide.in<T>(1), wide.out<T>(0));
    });
  }
  bool portable(const Tensors& in, const Tensors& out) const override {
    return axis_ == -1 && portable::softmax_backward(out[0], in[0], in[1], logarithm_);
  }
  Tensors definition(const Tensors& in) const override {
    const Tensor y = widened(in[0]);
    const Tensor grad = widened(in[1]);
    const Tensor result = logarithm_ ? grad - exp(y) * sum(grad, axis_, {.keepdim = true})
                                     : y * (grad - sum(grad * y, axis_, {.keepdim = true}));
    return {result.to(in[0].dtype())};
  }
};

class Softmax final : public SoftmaxBase {
 public:
  using SoftmaxBase::SoftmaxBase;

  std::string_view name() const override { return logarithm_ ? "log_softmax" : "softmax"; }
  Specs outputs(const Specs& in) const override {
    require_floating(in[0]);
    return {in[0].contiguous()};
  }
  std::optional<InputAxes> independent_along(const Specs& in, int axis) const override {
    if (axis == in[0].dim() + axis_) return {};
    return InputAxes{axis};
  }

  std::optional<KnownOp> known_as(const Specs& in) const override {
    if (logarithm_ || in[0].dim() == 0) return {};
    return KnownOp{KnownOp::Kind::softmax, in[0].dim() + axis_};
  }
  bool cpu(const Tensors& in, const Tensors& out) const override {
    return run_on_floats(in, out, [&]<class T>(T, const WideOperands& wide) {
      if (axis_ != -1) {
        return cpu::softmax_columns(parts_of(in[0]), logarithm_, wide.in<T>(0), wide.out<T>(0));
      }
      cpu::softmax(rows_of(in[0]), wide.in<T>(0), wide.out<T>(0));
    });
  }
  bool portable(const Tensors& in, const Tensors& out) const override {
    return axis_ == -1 && portable::softmax(out[0], in[0], logarithm_);
  }
  Tensors definition(const Tensors& in) const override {
    if (in[0].numel() == 0) return in;
    const Tensor x = widened(in[0]);
    const Tensor shifted = x - amax(x.detach(), axis_, {.keepdim = true});
    const Tensor terms = exp(shifted);
    const Tensor total = sum(terms, axis_, {.keepdim = true});
    return {(logarithm_ ? shifted - log(total) : terms / total).to(in[0].dtype())};
  }
  Tensors backward(const Backward& context) const override {
    return apply(SoftmaxBackward(logarithm_, axis_), {context.out[0], context.grads[0]});
  }
  Saved saved(Positions /*needs*/) const override { return {.outputs = {0}}; }
};

Tensor along(bool logarithm, const Tensor& x, std::int64_t dim) {
  const Softmax op(logarithm, -1);
  const OpScope scope(op.name());
  const int axis = wrap_axis(dim, x.dim());
  if (axis >= x.dim() - 1) return apply(op, {x})[0];
  if (x.device().is_cpu() && cpu::suits_softmax_columns(AroundAxis(x.shape(), axis))) {
    return apply(Softmax(logarithm, axis - x.dim()), {x})[0];
  }
  return apply(op, {x.movedim(dim, -1)})[0].movedim(-1, dim).contiguous();
}

}  // namespace

Tensor softmax(const Tensor& x, std::int64_t dim) { return along(false, x, dim); }

Tensor log_softmax(const Tensor& x, std::int64_t dim) { return along(true, x, dim); }

}  // namespace weft
