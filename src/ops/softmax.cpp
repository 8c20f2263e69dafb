#include "cpu/softmax.h"

#include <weft/op.h>
#include <weft/ops/activation.h>
#include <weft/ops/elementwise.h>
#include <weft/ops/reduction.h>

#include "core/axes.h"
#include "core/dtypes.h"
#include "core/fail.h"
#include "dispatch/built_in.h"
#include "ops/portable/softmax.h"
#include "ops/widened.h"

namespace weft {
namespace {

constexpr ReduceOptions keep = {.keepdim = true};

cpu::SoftmaxShape rows_of(const Tensor& x, bool logarithm) {
  const AroundAxis parts(x.shape(), x.dim() - 1);
  return {parts.outer, parts.size, logarithm};
}

/// Takes the forward result and its gradient.
class SoftmaxBackward final : public BuiltIn {
 public:
  explicit SoftmaxBackward(bool logarithm) : logarithm_(logarithm) {}

  std::string_view name() const override {
    return logarithm_ ? "log_softmax_backward" : "softmax_backward";
  }
  Specs outputs(const Specs& in) const override { return {in[0].contiguous()}; }
  bool cpu(const Tensors& in, const Tensors& out) const override {
    return run_on_floats(in, out, [&]<class T>(T, const WideOperands& wide) {
      cpu::softmax_backward(rows_of(in[0], logarithm_), wide.in<T>(0), wide.in<T>(1),
                            wide.out<T>(0));
    });
  }
  bool portable(const Tensors& in, const Tensors& out) const override {
    return portable::softmax_backward(out[0], in[0], in[1], logarithm_);
  }
  Tensors definition(const Tensors& in) const override {
    const Tensor y = widened(in[0]);
    const Tensor grad = widened(in[1]);
    const Tensor result =
        logarithm_ ? grad - exp(y) * sum(grad, -1, keep) : y * (grad - sum(grad * y, -1, keep));
    return {result.to(in[0].dtype())};
  }

 private:
  bool logarithm_;
};

/// Along the last axis.
class Softmax final : public BuiltIn {
 public:
  explicit Softmax(bool logarithm) : logarithm_(logarithm) {}

  std::string_view name() const override { return logarithm_ ? "log_softmax" : "softmax"; }
  Specs outputs(const Specs& in) const override {
    require_floating(in[0]);
    return {in[0].contiguous()};
  }
  bool cpu(const Tensors& in, const Tensors& out) const override {
    return run_on_floats(in, out, [&]<class T>(T, const WideOperands& wide) {
      cpu::softmax(rows_of(in[0], logarithm_), wide.in<T>(0), wide.out<T>(0));
    });
  }
  bool portable(const Tensors& in, const Tensors& out) const override {
    return portable::softmax(out[0], in[0], logarithm_);
  }
  Tensors definition(const Tensors& in) const override {
    if (in[0].numel() == 0) return in;
    const Tensor x = widened(in[0]);
    const Tensor shifted = x - amax(x.detach(), -1, keep);
    const Tensor terms = exp(shifted);
    const Tensor total = sum(terms, -1, keep);
    return {(logarithm_ ? shifted - log(total) : terms / total).to(in[0].dtype())};
  }
  Tensors backward(const Backward& context) const override {
    return apply(SoftmaxBackward(logarithm_), {context.out[0], context.grads[0]});
  }
  Saved saved(Positions /*needs*/) const override { return {.outputs = {0}}; }

 private:
  bool logarithm_;
};

Tensor along(const Softmax& op, const Tensor& x, std::int64_t dim) {
  const OpScope scope(op.name());
  if (wrap_axis(dim, x.dim()) >= x.dim() - 1) return apply(op, {x})[0];
  return apply(op, {x.movedim(dim, -1)})[0].movedim(-1, dim).contiguous();
}

}  // namespace

Tensor softmax(const Tensor& x, std::int64_t dim) { return along(Softmax(false), x, dim); }

Tensor log_softmax(const Tensor& x, std::int64_t dim) { return along(Softmax(true), x, dim); }

}  // namespace weft
