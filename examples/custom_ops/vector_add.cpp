// The smallest tile kernel. It is compiled ahead, and then launched.

#include <weft/kernel_cache.h>
#include <weft/tile.h>

#include "checking.h"

using namespace weft;

constexpr std::int64_t block = 256;

// The last block hangs over the end, where loads give 0 and stores do nothing.
const tile::Kernel vector_add("vector_add", [](tile::Out c, tile::In a, tile::In b) {
  const auto first = tile::block_id(0) * block;
  c.store({first}, a.load({first}, {block}) + b.load({first}, {block}));
});

void example(Device device) {
  // The dtypes, the ranks and the device choose the code. Sizes are passed at run time.
  const Spec any_vector(DType::f32, {1}, device);
  vector_add.precompile(any_vector, any_vector, any_vector);

  const Tensor a = randn({1000}, {.device = device});
  const Tensor b = randn({1000}, {.device = device});
  const Tensor c = empty_like(a);

  const std::int64_t compilations = kernel_cache::statistics().compilations;
  vector_add.launch({(c.numel() + block - 1) / block}, c, a, b);
  if (kernel_cache::statistics().compilations != compilations) {
    throw std::runtime_error("the launch had to compile");
  }
  expect_close("the sum", c, a.to(Device()) + b.to(Device()));
}

int main() { return on_every_device(example); }
