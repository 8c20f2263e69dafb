// An in-place kernel that a program generates with the IR builder: a polynomial whose coefficients
// are known only at run time.

#include <vector>

#include <weft/tile.h>

#include "checking.h"

using namespace weft;

constexpr std::int64_t block = 256;

/// A kernel that replaces each x by scale * p(x). The coefficient of the highest power is first.
tile::Kernel polynomial(const std::vector<double>& coefficients) {
  tile::Builder builder("polynomial");
  const tile::Out data = builder.output(DType::f32, 1);
  const tile::Value scale = builder.scalar(DType::f32);

  const tile::Value first = tile::block_id(0) * block;
  const tile::Value x = data.load({first}, {block});
  tile::Value p = tile::zeros({block}, DType::f32);
  for (const double coefficient : coefficients) p = p * x + coefficient;  // Horner's rule.
  data.store({first}, scale * p);
  return builder.finish();
}

void example(Device device) {
  const Tensor before = randn({1000, 2}, {.device = device});
  const Tensor table = before.clone();
  const Tensor column = table.select(1, 0);

  const tile::Kernel kernel = polynomial({3, 0, -1});
  if (device.is_cpu()) std::cout << kernel.ir(column, 0.5);
  kernel.launch({(column.numel() + block - 1) / block}, column, 0.5);

  expect_close("the column", column, (3 * square(before.select(1, 0)) - 1) / 2);
  expect_close("its neighbour", table.select(1, 1), before.select(1, 1));
}

int main() { return on_every_device(example); }
