#pragma once

#include <bitset>
#include <cstdint>

#include <weft/shape.h>

namespace weft {

using AxisSet = std::bitset<max_rank>;

/// Turns an axis that may count from the end into one in [0, rank). As in PyTorch, a tensor without
/// axes accepts 0 and -1, and both give 0.
int wrap_axis(std::int64_t axis, int rank);

/// The axes that `dims` names, or all of them if it is empty. Naming one twice is an error. The
/// set is empty for a tensor without axes.
AxisSet axis_set(const Shape& dims, int rank);

/// The members of `axes`, in rising order.
Ints axis_list(AxisSet axes);

/// The product of the sizes from `begin` up to `end`.
std::int64_t product(const Shape& shape, int begin, int end);
/// The product of the sizes of `axes`.
std::int64_t product(const Shape& shape, AxisSet axes);

/// A contiguous tensor seen as [outer, size, inner] around one of its axes.
struct AroundAxis {
  AroundAxis(const Shape& shape, int axis);

  std::int64_t outer = 1;
  std::int64_t size = 1;
  std::int64_t inner = 1;
};

/// One value for each of `count` spatial axes, from one value or from `count`. Values below
/// `least` are errors, which call the argument `what`.
Shape per_axis(const Shape& values, int count, std::int64_t least, const char* what);

}  // namespace weft
