#include <weft/spec.h>

#include <algorithm>
#include <ostream>

#include "core/arithmetic.h"
#include "core/axes.h"
#include "core/fail.h"
#include "core/layout.h"

namespace weft {
namespace {

int existing_axis(const Spec& spec, std::int64_t axis) {
  if (spec.shape.empty()) fail(ErrorKind::shape, "{} has no axis {}", spec, axis);
  return wrap_axis(axis, spec.dim());
}

}  // namespace

void fail_overflow(std::int64_t a, char operation, std::int64_t b) {
  fail(ErrorKind::shape, "the size {} {} {} overflows 64 bits", a, operation, b);
}

void detail::fail_too_long(std::size_t count) {
  fail(ErrorKind::argument, "a list of {} entries is too long", count);
}

Spec::Spec(DType element_type, Shape sizes, Device location)
    : shape(std::move(sizes)), dtype(element_type), device(location), defined(true) {
  if (dim() > max_rank) {
    fail(ErrorKind::shape, "a tensor has at most {} axes, got the shape {}", max_rank, shape);
  }
  strides.resize(shape.size());
  std::int64_t stride = 1;
  for (int axis = dim() - 1; axis >= 0; --axis) {
    if (shape[axis] < 0) fail(ErrorKind::shape, "the shape {} has a negative size", shape);
    strides[axis] = stride;
    // Sizes of 0 count as 1, so that the product of any of the sizes is safe to compute.
    if (__builtin_mul_overflow(stride, std::max<std::int64_t>(shape[axis], 1), &stride)) {
      fail(ErrorKind::shape, "the size of the shape {} overflows 64 bits", shape);
    }
  }
}

std::int64_t Spec::size(std::int64_t axis) const { return shape[existing_axis(*this, axis)]; }

std::int64_t Spec::stride(std::int64_t axis) const { return strides[existing_axis(*this, axis)]; }

bool Spec::is_contiguous() const {
  std::int64_t expected = 1;
  for (int axis = dim() - 1; axis >= 0; --axis) {
    if (shape[axis] != 1 && strides[axis] != expected) return numel() == 0;
    expected *= shape[axis];
  }
  return true;
}

std::string to_string(const Spec& spec) {
  return spec ? fmt::format("{}{}", spec.dtype, spec.shape) : "none";
}

Shape broadcast_shapes(const Shape& a, const Shape& b) {
  std::optional<Shape> shape = try_broadcast(a, b);
  if (!shape) fail(ErrorKind::shape, "shapes do not broadcast: {} and {}", a, b);
  return std::move(*shape);
}

std::string to_string(const Shape& shape) {
  std::string text = "[";
  for (const std::int64_t size : shape) {
    if (text.size() > 1) text += ", ";
    text += std::to_string(size);
  }
  return text + "]";
}

std::ostream& operator<<(std::ostream& stream, const Shape& shape) {
  return stream << to_string(shape);
}

}  // namespace weft
