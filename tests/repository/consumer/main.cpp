// A user's program, which knows only the installed package.

#include <weft/weft.h>

int main() {
  const weft::Tensor x = weft::tensor({{1.0, 2.0}, {3.0, 4.0}}, {.requires_grad = true});
  const weft::Tensor square = matmul(x, x);
  const weft::Gradients gradients = backward(sum(square));
  const bool is_right = square.to_vector<float>() == std::vector<float>{7, 10, 15, 22} &&
                        gradients[x].to_vector<float>() == std::vector<float>{7, 11, 9, 13};
  return is_right ? 0 : 1;
}
