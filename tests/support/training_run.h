#pragma once

#include <weft/weft.h>

namespace weft::test {

/// A small network with its optimizer. Two of one width start alike.
struct TrainingRun {
  explicit TrainingRun(std::int64_t width = 4) : net(seeded_net(width)), x(ones({2, width})) {}

  static nn::Sequential seeded_net(std::int64_t width) {
    manual_seed(1);
    return {nn::Linear(width, width), nn::Tanh(), nn::Linear(width, 2)};
  }

  Tensor loss(const Tensor& batch) const { return sum(square(net(batch) - 1)); }

  /// A copy of the parameters and of the optimizer's state, as one vector.
  Tensor state() const {
    const NoGrad no_grad;
    Tensors parts;
    for (const StateDict& dict : {net.state_dict(), adam.state_dict(net)}) {
      for (const auto& entry : dict) parts.push_back(entry.second.flatten().to(DType::f64));
    }
    return cat(parts);
  }

  nn::Sequential net;
  Tensor x;
  optim::AdamW adam{net.parameters(), {.amsgrad = true}};
};

}  // namespace weft::test
