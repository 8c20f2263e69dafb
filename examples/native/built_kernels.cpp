// Two ops from kernels/, which nvcc compiled when this program was built. Those files hold only a
// scalar function and its derivatives. Strides, broadcasting and autograd come from weft.

#include <weft/autograd.h>
#include <weft/native.h>
#include <weft_kernels/absolute.h>
#include <weft_kernels/divide.h>

#include "checking.h"

using namespace weft;

const native::Elementwise absolute("absolute", weft_kernels::absolute());
const native::Elementwise divide("divide", weft_kernels::divide());

void example(Device device) {
  const Tensor x = randn({50, 30}, {.device = device}).transpose(0, 1).requires_grad_();
  const Tensor row = (rand({50}, {.device = device}) + 1).requires_grad_();
  expect_close("|x|", absolute(x, {0}), abs(x));

  const Tensor y = divide(absolute(x, {0.5}), row);
  const Tensor expected = sqrt(x * x + 0.25) / row;
  expect_close("the quotient", y, expected);

  const Gradients gradients = backward(sum(y * y));
  const Gradients expected_gradients = backward(sum(expected * expected));
  expect_close("the gradient of x", gradients[x], expected_gradients[x]);
  expect_close("the gradient of the row", gradients[row], expected_gradients[row]);
}

int main() { return on_devices_of({DeviceKind::cuda}, example); }
