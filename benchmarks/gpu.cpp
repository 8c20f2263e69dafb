// Times a few ops on one device, for gpu_race.py. Each line has, between tabs: the op, its dtype,
// the seconds that a call takes, and its inputs' shapes.
//
//     weft-gpu-times DEVICE [--small]

#include <algorithm>
#include <chrono>
#include <functional>
#include <iostream>
#include <limits>

#include <weft/ops.h>

namespace {

using namespace weft;

struct Workload {
  std::string name;
  DType dtype;
  std::vector<Shape> shapes;
  std::function<Tensor(const Tensors&)> run;
};

/// Sizes grow with `n`.
std::vector<Workload> workloads(std::int64_t n) {
  const Shape square{n, n};
  const Shape heads{4, 16, n / 4, 64};
  const auto add = [](const Tensors& x) { return x[0] + x[1]; };
  std::vector<Workload> list = {{"launch", DType::f32, {{16}, {16}}, add}};
  for (const DType dtype : {DType::f32, DType::f16}) {
    const auto include = [&](const char* name, const std::vector<Shape>& shapes, const auto& run) {
      list.push_back({name, dtype, shapes, run});
    };
    include("copy", {{4 * n, n}}, [](const Tensors& x) { return x[0].clone(); });
    include("add", {{4 * n, n}, {4 * n, n}}, add);
    include("softmax", {square}, [](const Tensors& x) { return softmax(x[0], -1); });
    include("norm", {square}, [](const Tensors& x) { return layer_norm(x[0], x[0].size(-1)); });
    include("matmul", {square, square}, [](const Tensors& x) { return matmul(x[0], x[1]); });
    include("convolution", {{n / 128 + 1, 64, n / 64 + 2, n / 64 + 2}, {64, 64, 3, 3}},
            [](const Tensors& x) { return conv2d(x[0], x[1], {.padding = 1}); });
    include("attention", {heads, heads, heads}, [](const Tensors& x) {
      return scaled_dot_product_attention(x[0], x[1], x[2], {.is_causal = true});
    });
  }
  return list;
}

/// Calls are queued in a row that takes at least 20 ms, and the best of five rows counts.
double seconds_per_call(const Workload& workload, Device device) {
  Tensors inputs;
  for (const Shape& shape : workload.shapes) {
    inputs.push_back(randn(shape, {workload.dtype, device}));
  }
  const auto time = [&](int calls) {
    device.synchronize();
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < calls; ++i) workload.run(inputs);
    device.synchronize();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  };
  time(1);
  int calls = 1;
  while (time(calls) < 0.02) calls *= 2;
  double best = std::numeric_limits<double>::infinity();
  for (int row = 0; row < 5; ++row) best = std::min(best, time(calls));
  return best / calls;
}

}  // namespace

int main(int count, char** words) {
  const bool is_small = count == 3 && std::string_view(words[2]) == "--small";
  if (count != 2 && !is_small) {
    std::cerr << "usage: weft-gpu-times DEVICE [--small]\n";
    return 2;
  }
  try {
    const Device device(words[1]);
    for (const Workload& workload : workloads(is_small ? 64 : 4096)) {
      const double seconds = seconds_per_call(workload, device);
      std::cout << workload.name << '\t' << workload.dtype << '\t' << seconds;
      for (const Shape& shape : workload.shapes) std::cout << '\t' << shape;
      std::cout << std::endl;
    }
  } catch (const Error& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
