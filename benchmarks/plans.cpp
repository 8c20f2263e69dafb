// What a plan of ResNet-18 costs to make, what its calls cost beside eager ones, and how the
// throughput of a small plan holds up under many callers.

#include <benchmark/benchmark.h>
#include <weft/weft.h>

#include "networks.h"

using namespace weft;

namespace {

using networks::resnet18;

Spec image() { return {DType::f32, {1, 3, 224, 224}}; }

void resnet18_prepare(benchmark::State& state) {
  const auto net = resnet18();
  while (state.KeepRunning()) compile(net, {.inference = true}).prepare({image()});
}

template <class Function>
void time_calls(benchmark::State& state, const Function& function) {
  const NoGrad no_grad;
  const Tensor x = randn(image().shape);
  for (int round = 0; round < 3; ++round) function(x);
  const std::int64_t before = memory::statistics().allocations;
  while (state.KeepRunning()) function(x);
  state.counters["allocations"] = {static_cast<double>(memory::statistics().allocations - before),
                                   benchmark::Counter::kAvgIterations};
}

void resnet18_eager(benchmark::State& state) { time_calls(state, resnet18()); }

void resnet18_compiled(benchmark::State& state) { time_calls(state, compile(resnet18())); }

void mlp_callers(benchmark::State& state) {
  static const auto mlp =
      compile([net = nn::Sequential{nn::Linear(256, 512), nn::GELU(), nn::Linear(512, 256)}](
                  const Tensor& x) { return net(x); },
              {.inference = true});
  const Tensor x = ones({16, 256});
  while (state.KeepRunning()) mlp(x);
  state.SetItemsProcessed(state.iterations());
}

}  // namespace

BENCHMARK(resnet18_prepare)->Unit(benchmark::kMillisecond)->UseRealTime();
BENCHMARK(resnet18_eager)->Unit(benchmark::kMillisecond)->UseRealTime();
BENCHMARK(resnet18_compiled)->Unit(benchmark::kMillisecond)->UseRealTime();
BENCHMARK(mlp_callers)
    ->Threads(1)
    ->Threads(2)
    ->Threads(8)
    ->Threads(64)
    ->Threads(256)
    ->UseRealTime();
