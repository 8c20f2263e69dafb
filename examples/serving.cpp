// Serves one compiled model from several threads, with batches of any size and a memory budget.

#include <weft/weft.h>

#include <exception>
#include <future>
#include <iostream>
#include <vector>

using namespace weft;

namespace {

constexpr int callers = 4;
constexpr int requests_each = 50;
constexpr std::int64_t budget = 2 << 20;

bool serve() {
  const nn::Sequential net{nn::Linear(128, 512), nn::GELU(), nn::Linear(512, 64)};
  net.eval();

  // Batches are padded to a power of two, so seven plans serve every size up to 64. They share one
  // packed copy of the weights, and a caller waits when the budget has no room for its scratch.
  const PlanCache cache({.max_bytes = budget});
  const VaryingAxis batch{.name = "batch", .inputs = {{0, 0}}, .outputs = {{0, 0}}};
  const auto model = compile([&](const Tensor& x) { return net(x); },
                             {.inference = true, .cache = cache, .axes = {batch}});

  const auto make_requests = [&](int caller) {
    const NoGrad no_grad;
    for (int request = 0; request < requests_each; ++request) {
      const Tensor x = randn({1 + (caller * 17 + request * 5) % 64, 128});
      if (!allclose(model(x), net(x), {.rtol = 1e-4, .atol = 1e-5})) return false;
    }
    return true;
  };
  std::vector<std::future<bool>> results(callers);
  for (int i = 0; i < callers; ++i) results[i] = std::async(std::launch::async, make_requests, i);
  bool all_right = true;
  for (std::future<bool>& result : results) all_right = result.get() && all_right;

  const PlanCache::Statistics used = cache.statistics();
  std::cout << used.hits + used.misses << " calls took " << used.entries << " plans and "
            << used.bytes << " of " << budget << " bytes\n"
            << model.prepare({Spec(DType::f32, {64, 128})}).explain();
  return all_right;
}

}  // namespace

int main() {
  try {
    if (serve()) return 0;
    std::cerr << "serving: a compiled result differs from the eager one\n";
  } catch (const std::exception& error) {
    std::cerr << "serving: " << error.what() << '\n';
  }
  return 1;
}
