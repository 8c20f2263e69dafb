// A user's program, which knows only the package. It succeeds if its network learns.

#include <weft/weft.h>

#include <iostream>

using namespace weft;

int main() {
  const auto snake = elementwise("snake", [](auto x) { return x + square(sin(x)); });
  const nn::Sequential net{nn::Conv1d(1, 8, 2), nn::Flatten(), nn::Linear(8, 32),
                           [&](const Tensor& x) { return snake(x); }, nn::Linear(32, 2)};
  const optim::AdamW adam(net.parameters(), {.lr = 1e-2});
  const Tensor points = randn({256, 1, 2});
  const Tensor labels = (prod(points, {1, 2}) > 0).to(DType::i64);
  const auto learn = compile([&] { adam.step(backward(cross_entropy(net(points), labels))); });
  for (int step = 0; step < 300; ++step) learn();

  const double loss = cross_entropy(net(points), labels).item();
  std::cout << "the loss is " << loss << '\n';
  try {
    std::cout << matmul(points, points);
  } catch (const Error& error) {
    return loss < 0.1 && error.kind() == ErrorKind::shape ? 0 : 1;
  }
  return 1;
}
