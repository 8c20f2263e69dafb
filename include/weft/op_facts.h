#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include <weft/tensor.h>
#include <weft/tile/value.h>

// The types with which an `Op` describes itself to a plan's passes. See docs/ops-in-plans.md.

namespace weft::tile {
struct Function;
}

#pragma GCC visibility push(default)

namespace weft {

/// A scalar expression that gives each element of an op's output from the elements of its inputs,
/// which broadcast.
class Formula {
 public:
  using Numbers = SmallVector<Scalar, 4>;

  /// `expression` gets one value of the tile language for each of `in`, as an `elementwise` lambda
  /// does. It is traced here, and not kept.
  Formula(const Specs& in, const std::function<tile::Value(const tile::Values&)>& expression);

  /// For an expression that has been traced. Where input i is an undefined tensor, the expression
  /// gets the scalar `numbers[i]` in its place.
  Formula(std::shared_ptr<const tile::Function> function, Numbers numbers)
      : function_(std::move(function)), numbers_(std::move(numbers)) {}

  const tile::Function& function() const { return *function_; }
  const Numbers& numbers() const { return numbers_; }

 private:
  std::shared_ptr<const tile::Function> function_;
  Numbers numbers_;
};

/// A reduction of an op's only input.
struct AxisReduction {
  enum class Kind : std::uint8_t { sum, mean, amax, amin };

  Kind kind;
  Shape axes;  ///< Counted from 0, in rising order.
};

/// An op that takes part in the patterns that a plan replaces, such as attention.
struct KnownOp {
  enum class Kind : std::uint8_t {
    matmul,         ///< Of its two inputs.
    softmax,        ///< Along `axis`.
    copy,           ///< Its input's values, in another memory layout or the same.
    concatenation,  ///< Of all inputs, along `axis`.
    zero_padding,   ///< With `before[i]` zeros at the start of axis i, and no cropping.
    /// A 2-D convolution of an image, a 1 x 1 weight and a bias, with no stride, padding or groups.
    pointwise_convolution,
    /// Weighted means along the last two axes, for an input of any number of channels.
    resampling,
  };

  Kind kind;
  int axis = 0;  ///< Counted from 0.
  Shape before = {};
};

/// `x * scale + shift`, where both are vectors with one element for each channel: axis 1 of `x`.
struct ChannelAffine {
  Tensor scale;
  Tensor shift;
};

/// What an op gains from images whose channels are innermost in memory.
enum class ChannelsLast : std::uint8_t {
  unsupported,
  supported,  ///< It keeps that layout if its input has it, as pooling does.
  faster,     ///< It gains enough to be worth converting its input, as a convolution does.
};

/// For each input of an op, one of its axes or nothing. Missing entries at the end are nothing.
using InputAxes = std::vector<std::optional<int>>;

}  // namespace weft

#pragma GCC visibility pop
