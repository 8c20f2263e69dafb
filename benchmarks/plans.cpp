// What a plan of ResNet-18 costs to make, and what its calls cost beside eager ones.

#include <benchmark/benchmark.h>
#include <weft/weft.h>

using namespace weft;

namespace {

nn::Sequential conv_and_norm(std::int64_t in, std::int64_t out, int size, int stride) {
  return {nn::Conv2d(in, out, size, {.stride = stride, .padding = size / 2, .bias = false}),
          nn::BatchNorm2d(out)};
}

struct Residual : nn::Module {
  Residual(std::int64_t in, std::int64_t out)
      : first(add("first", conv_and_norm(in, out, 3, in == out ? 1 : 2))),
        second(add("second", conv_and_norm(out, out, 3, 1))),
        shortcut(add("shortcut", in == out ? nn::Sequential() : conv_and_norm(in, out, 1, 2))) {}

  Tensor operator()(const Tensor& x) const { return relu(second(relu(first(x))) + shortcut(x)); }

  nn::Sequential first;
  nn::Sequential second;
  nn::Sequential shortcut;
};

auto resnet18() {
  const nn::Sequential stem = conv_and_norm(3, 64, 7, 2);
  const nn::Sequential body{Residual(64, 64),   Residual(64, 64),   Residual(64, 128),
                            Residual(128, 128), Residual(128, 256), Residual(256, 256),
                            Residual(256, 512), Residual(512, 512)};
  const nn::Linear head(512, 1000);
  stem.eval();
  body.eval();
  return [=](const Tensor& x) {
    return head(mean(body(max_pool2d(relu(stem(x)), 3, {.stride = 2, .padding = 1})), {2, 3}));
  };
}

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

}  // namespace

BENCHMARK(resnet18_prepare)->Unit(benchmark::kMillisecond)->UseRealTime();
BENCHMARK(resnet18_eager)->Unit(benchmark::kMillisecond)->UseRealTime();
BENCHMARK(resnet18_compiled)->Unit(benchmark::kMillisecond)->UseRealTime();
