#include "core/axes.h"

#include <algorithm>

#include "core/fail.h"

namespace weft {

int wrap_axis(std::int64_t axis, int rank) {
  const int count = std::max(rank, 1);
  if (axis < -count || axis >= count) {
    fail(ErrorKind::shape, "axis {} is out of range: expected {} to {}", axis, -count, count - 1);
  }
  return static_cast<int>(axis < 0 ? axis + count : axis);
}

AxisSet axis_set(const Shape& dims, int rank) {
  const AxisSet every((1U << rank) - 1);
  if (dims.empty()) return every;
  AxisSet axes;
  for (const std::int64_t dim : dims) {
    const int axis = wrap_axis(dim, rank);
    if (axes[axis]) fail(ErrorKind::shape, "axis {} appears twice in {}", axis, dims);
    axes.set(axis);
  }
  return axes & every;
}

Ints axis_list(AxisSet axes) {
  Ints list;
  for (int axis = 0; axis < max_rank; ++axis) {
    if (axes[axis]) list.push_back(axis);
  }
  return list;
}

std::int64_t product(const Shape& shape, int begin, int end) {
  std::int64_t count = 1;
  for (int axis = begin; axis < end; ++axis) count *= shape[axis];
  return count;
}

std::int64_t product(const Shape& shape, AxisSet axes) {
  std::int64_t count = 1;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) count *= axes[axis] ? shape[axis] : 1;
  return count;
}

AroundAxis::AroundAxis(const Shape& shape, int axis) {
  if (shape.empty()) return;
  outer = product(shape, 0, axis);
  size = shape[axis];
  inner = product(shape, axis + 1, static_cast<int>(shape.size()));
}

Shape per_axis(const Shape& values, int count, std::int64_t least, const char* what) {
  if (values.size() != 1 && values.size() != static_cast<std::size_t>(count)) {
    fail(ErrorKind::argument, "{} must be one value or one for each of {} spatial axes, got {}",
         what, count, values);
  }
  if (*std::min_element(values.begin(), values.end()) < least) {
    fail(ErrorKind::argument, "{} must be at least {}, got {}", what, least, values);
  }
  return values.size() == 1 ? Shape(count, values[0]) : values;
}

}  // namespace weft
