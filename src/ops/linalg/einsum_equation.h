#pragma once

#include <string_view>
#include <vector>

#include <weft/tensor.h>

namespace weft {

/// A label for each axis. Letters are 0 to 51, capitals first, and the axes that an ellipsis stands
/// for follow them.
using Labels = Shape;

inline constexpr int letter_labels = 52;
inline constexpr int label_count = letter_labels + max_rank;

/// An einsum equation that has been checked against its operands.
struct Equation {
  Equation(std::string_view text, const Tensors& operands);

  std::vector<Labels> inputs;
  Labels output;
  /// Of each label, after broadcasting.
  std::vector<std::int64_t> sizes = std::vector<std::int64_t>(label_count, 1);
};

}  // namespace weft
