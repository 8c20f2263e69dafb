// An op with a hand-written CPU forward and backward: a decaying sum along each row.

#include <weft/accessor.h>
#include <weft/autograd.h>
#include <weft/op.h>
#include <weft/threads.h>

#include "checking.h"

using namespace weft;

/// y[t] = x[t] + decay * y[t - 1]. In reverse it runs from the last step to the first.
class Smooth final : public Op {
 public:
  explicit Smooth(float decay, bool reverse = false) : decay_(decay), reverse_(reverse) {}

  std::string_view name() const override { return "smooth"; }
  OpParameters parameters() const override { return {{"decay", decay_}, {"reverse", reverse_}}; }

  Specs outputs(const Specs& in) const override {
    if (in.size() != 1 || in[0].dim() != 2) throw Error(ErrorKind::shape, "expected one matrix");
    if (in[0].dtype != DType::f32) throw Error(ErrorKind::dtype, "expected f32");
    return {in[0].contiguous()};
  }

  bool cpu(const Tensors& in, const Tensors& out) const override {
    const Accessor<const float> x(in[0]);  // It follows the strides, so any view will do.
    const Accessor<float> y(out[0]);
    const std::int64_t steps = x.size(1);
    parallel_for(x.size(0), 16, [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t row = begin; row < end; ++row) {
        float state = 0;
        for (std::int64_t step = 0; step < steps; ++step) {
          const std::int64_t t = reverse_ ? steps - 1 - step : step;
          y(row, t) = state = x(row, t) + decay_ * state;
        }
      }
    });
    return true;
  }

  // For the other devices: a product with the matrix of each step's weight in each later one.
  Tensors definition(const Tensors& in) const override {
    const Tensor t = arange(in[0].size(1), {.dtype = DType::f32, .device = in[0].device()});
    const Tensor lag = reverse_ ? t.unsqueeze(1) - t : t - t.unsqueeze(1);
    return {matmul(in[0], where(lag >= 0, pow(decay_, lag), 0))};
  }

  // The gradient is the same loop run the other way, so it needs neither input nor output.
  Tensors backward(const Backward& context) const override {
    return apply(Smooth(decay_, !reverse_), {context.grads[0]});
  }
  Saved saved(Positions /*needs*/) const override { return {}; }

 private:
  float decay_;
  bool reverse_;
};

Tensor smooth(const Tensor& x, float decay) { return apply(Smooth(decay), {x})[0]; }

void example(Device device) {
  const Tensor columns = tensor({{8.0, 1.0}, {0.0, 1.0}, {2.0, 1.0}}, {.device = device});
  const Tensor x = columns.transpose(0, 1).requires_grad_();

  const Tensor y = smooth(x, 0.5);
  expect_close("the sum", y, tensor({{8.0, 4.0, 4.0}, {1.0, 1.5, 1.75}}));
  expect_close("its gradient", backward(sum(y))[x], tensor({1.75, 1.5, 1.0}).expand({2, 3}));
}

int main() { return on_every_device(example); }
