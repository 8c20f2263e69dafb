#pragma once

#include <cstdint>

#include <weft/tensor.h>

#pragma GCC visibility push(default)

namespace weft {

/// How a loss combines its elements.
enum class Reduction : std::uint8_t { none, mean, sum };

struct CrossEntropyOptions {
  Tensor weight = {};  ///< [classes]
  /// Targets with this value count for nothing.
  std::int64_t ignore_index = -100;
  Reduction reduction = Reduction::mean;
  double label_smoothing = 0;
};

/// `logits` is [classes] or [batch, classes, ...]. `target` holds class indices, in that shape
/// without the classes, or probabilities in the shape and dtype of `logits`.
[[nodiscard]] Tensor cross_entropy(const Tensor& logits, const Tensor& target,
                                   const CrossEntropyOptions& options = {});

struct NllLossOptions {
  Tensor weight = {};  ///< [classes]
  std::int64_t ignore_index = -100;
  Reduction reduction = Reduction::mean;
};

/// `cross_entropy` for class indices, from the result of `log_softmax`.
[[nodiscard]] Tensor nll_loss(const Tensor& log_probabilities, const Tensor& target,
                              const NllLossOptions& options = {});

struct LossOptions {
  Reduction reduction = Reduction::mean;
};

// In the next three, `target` may broadcast to `x`. One that would enlarge `x` is an error.

/// The squared difference.
[[nodiscard]] Tensor mse_loss(const Tensor& x, const Tensor& target,
                              const LossOptions& options = {});
/// The absolute difference.
[[nodiscard]] Tensor l1_loss(const Tensor& x, const Tensor& target,
                             const LossOptions& options = {});

struct HuberLossOptions {
  Reduction reduction = Reduction::mean;
  double delta = 1;
};

/// Quadratic for differences up to `delta`, and linear beyond.
[[nodiscard]] Tensor huber_loss(const Tensor& x, const Tensor& target,
                                const HuberLossOptions& options = {});

struct BinaryCrossEntropyOptions {
  Tensor weight = {};  ///< Of each element; it broadcasts.
  Reduction reduction = Reduction::mean;
  Tensor pos_weight = {};  ///< Of the positive term; it broadcasts.
};

/// The cross entropy between sigmoid(logits) and `target`, which has the same shape.
[[nodiscard]] Tensor binary_cross_entropy_with_logits(
    const Tensor& logits, const Tensor& target, const BinaryCrossEntropyOptions& options = {});

}  // namespace weft

#pragma GCC visibility pop
