// A custom activation. One line gives a fused kernel on every device, and its gradients.

#include <weft/autograd.h>
#include <weft/elementwise.h>

#include "checking.h"

using namespace weft;

const auto snake = elementwise("snake", [](auto x, auto a) { return x + square(sin(a * x)) / a; });

void example(Device device) {
  const Tensor x = randn({8, 100}, {.device = device}).requires_grad_();
  const Tensor a = linspace(0.5, 2, 100, {.device = device});  // A frequency for each column.

  const Tensor y = snake(x, a);
  expect_close("snake", y, x + square(sin(a * x)) / a);

  // The derived gradient is an op too, so it can be differentiated again.
  const Tensor slope = grad({sum(y)}, {x}, {.create_graph = true})[0];
  const Tensor curvature = grad({sum(slope)}, {x})[0];
  expect_close("its slope", slope, 1 + sin(2 * a * x));
  expect_close("its curvature", curvature, 2 * a * cos(2 * a * x));

  // In place, and with a plain number as an operand.
  const Tensor copy = x.detach().clone();
  snake.in_place(copy, 3);
  expect_close("snake in place", copy, x + square(sin(3 * x)) / 3);
}

int main() { return on_every_device(example); }
