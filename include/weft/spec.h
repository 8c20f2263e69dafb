#pragma once

#include <cstdint>
#include <string>

#include <weft/device.h>
#include <weft/dtype.h>
#include <weft/shape.h>

#pragma GCC visibility push(default)

namespace weft {

/// All that is known of a tensor without its data.
struct Spec {
  /// The spec of an absent tensor, such as a bias that was left out.
  Spec() = default;
  /// A contiguous tensor. Negative sizes, too many axes and too many elements are errors.
  Spec(DType element_type, Shape sizes, Device location = {});

  explicit operator bool() const { return defined; }

  int dim() const { return static_cast<int>(shape.size()); }
  /// The size of an axis. Negative axes count from the end.
  std::int64_t size(std::int64_t axis) const;
  /// The step, in elements, along an axis.
  std::int64_t stride(std::int64_t axis) const;
  std::int64_t numel() const {
    std::int64_t count = 1;
    for (const std::int64_t size : shape) count *= size;
    return count;
  }
  /// Whether the elements lie in row-major order without gaps.
  bool is_contiguous() const;
  /// A contiguous tensor of this dtype and shape.
  Spec contiguous() const { return {dtype, shape, device}; }

  bool operator==(const Spec&) const = default;

  Shape shape;
  Shape strides;            ///< In elements.
  std::int64_t offset = 0;  ///< Of the first element in the storage, in elements.
  DType dtype = DType::f32;
  Device device;
  bool defined = false;
};

using Specs = SmallVector<Spec, 4>;

/// Writes `f32[2, 3]`.
std::string to_string(const Spec& spec);

}  // namespace weft

#pragma GCC visibility pop
