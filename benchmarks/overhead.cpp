// What weft costs when there is next to nothing to compute.

#include <benchmark/benchmark.h>

#include <weft/weft.h>

namespace {

using namespace weft;

template <class Work>
void time_on_small_tensors(benchmark::State& state, bool tracked, const Work& work) {
  const Tensor a = randn({16}, {.requires_grad = tracked});
  const Tensor b = randn({16});
  for ([[maybe_unused]] auto iteration : state) benchmark::DoNotOptimize(work(a, b));
}

void add_untracked(benchmark::State& state) {
  time_on_small_tensors(state, false, [](auto& a, auto& b) { return a + b; });
}

void add_tracked(benchmark::State& state) {
  time_on_small_tensors(state, true, [](auto& a, auto& b) { return a + b; });
}

void add_in_place(benchmark::State& state) {
  time_on_small_tensors(state, false, [](auto& a, auto& b) { return a.add_(b); });
}

void reshape(benchmark::State& state) {
  time_on_small_tensors(state, false, [](auto& a, auto&) { return a.reshape({4, 4}); });
}

void sum_all(benchmark::State& state) {
  time_on_small_tensors(state, false, [](auto& a, auto&) { return sum(a); });
}

void forward_and_backward(benchmark::State& state) {
  time_on_small_tensors(state, true, [](auto& a, auto& b) { return backward(sum(a * b)); });
}

void empty_parallel_loop(benchmark::State& state) {
  for ([[maybe_unused]] auto iteration : state) {
    parallel_for(num_threads(), 1,
                 [](std::int64_t begin, std::int64_t) { benchmark::DoNotOptimize(begin); });
  }
}

BENCHMARK(add_untracked);
BENCHMARK(add_tracked);
BENCHMARK(add_in_place);
BENCHMARK(reshape);
BENCHMARK(sum_all);
BENCHMARK(forward_and_backward);
BENCHMARK(empty_parallel_loop);

}  // namespace
