#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include <weft/tensor.h>

namespace weft::cpu {

struct Tap {
  std::int64_t source;
  double weight;
};

/// A sparse linear map along one axis: each output is a weighted sum of a few inputs.
class Filter {
 public:
  explicit Filter(std::int64_t inputs) : inputs_(inputs) {}

  std::int64_t inputs() const { return inputs_; }
  std::int64_t outputs() const { return std::ssize(starts_) - 1; }
  /// In rising order of their sources.
  std::span<const Tap> taps(std::int64_t output) const {
    return {taps_.data() + starts_[output], taps_.data() + starts_[output + 1]};
  }

  /// Adds a term to the output that is being described.
  void add(std::int64_t source, double weight) { taps_.push_back({source, weight}); }
  void end_output() { starts_.push_back(std::ssize(taps_)); }

  /// The adjoint, which maps the outputs' gradients to the inputs'.
  Filter transposed() const;

 private:
  std::int64_t inputs_;
  std::vector<std::int64_t> starts_{0};
  std::vector<Tap> taps_;
};

/// Filters the last two axes of `x`. Both tensors are contiguous, not empty, and f32 or f64.
void resample(const Tensor& out, const Tensor& x, const Filter& rows, const Filter& columns);

}  // namespace weft::cpu
