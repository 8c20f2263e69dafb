#pragma once

#include <concepts>
#include <cstdint>
#include <iosfwd>
#include <string>

#include <weft/small_vector.h>

#pragma GCC visibility push(default)

namespace weft {

/// The most axes that a tensor may have.
inline constexpr int max_rank = 8;

/// One integer per axis: sizes or strides.
using Shape = SmallVector<std::int64_t, max_rank>;

/// An argument that is one integer or a list of them: `2` or `{2, 1}`.
class Ints : public Shape {
 public:
  Ints() = default;
  Ints(std::integral auto value) : Shape{static_cast<std::int64_t>(value)} {}
  Ints(std::initializer_list<std::int64_t> values) : Shape(values) {}
  template <class Range>
    requires requires(const Range& range) {
      { +*range.data() } -> std::integral;
    }
  Ints(const Range& values) : Shape(values) {}
};

/// The shape that `a` and `b` broadcast to.
Shape broadcast_shapes(const Shape& a, const Shape& b);

/// Writes `[2, 3]`.
std::string to_string(const Shape& shape);
std::ostream& operator<<(std::ostream& stream, const Shape& shape);

}  // namespace weft

#pragma GCC visibility pop
