#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include <weft/tensor.h>

#include "core/tensor_impl.h"

namespace weft::cpu {

/// The fewest elements for which cheap work is worth another thread.
inline constexpr std::int64_t parallel_grain = 16384;

/// The `grain` for a `parallel_for` over items of `item_size` elements each.
constexpr std::int64_t grain_for(std::int64_t item_size) {
  return item_size >= parallel_grain ? 1 : parallel_grain / (item_size > 0 ? item_size : 1);
}

/// A tensor's elements, numbered in row-major order whatever their layout.
///
/// Kernels work on blocks of consecutive elements in a dtype of their choice. A block that is
/// contiguous and has that dtype is used in place, and any other is copied through a buffer. So a
/// kernel is written once, for contiguous runs of a compute dtype, and takes every layout and
/// narrow dtype.
class Elements {
 public:
  Elements(void* first, DType dtype, const Shape& shape, const Shape& strides)
      : Elements(first, dtype, shape, shape, strides) {}
  explicit Elements(const Tensor& tensor) : Elements(tensor, tensor.shape()) {}
  /// As if `tensor` were broadcast to `shape`.
  Elements(const Tensor& tensor, const Shape& shape)
      : Elements(address_of(tensor), tensor.dtype(), shape, tensor.shape(), tensor.strides()) {}

  DType dtype() const { return dtype_; }

  /// The same layout, starting at another address.
  void move_to(void* first) { first_ = static_cast<std::byte*>(first); }

  /// Whether all elements are evenly spaced, `stride()` apart.
  bool is_one_run() const { return rank_ == 1; }

  /// The distance between neighbours within a run, in elements.
  std::int64_t stride() const { return strides_[0]; }

  /// An element, and the number of elements from it to the end of its run.
  struct Run {
    std::byte* first;
    std::int64_t length;
  };
  Run run_at(std::int64_t position) const {
    if (rank_ == 1) return {first_ + position * strides_[0] * size_, sizes_[0] - position};
    return locate(position);
  }

  /// Rows that follow each other at an even distance in bytes.
  struct EvenRows {
    std::byte* first;
    std::int64_t pitch;
    std::int64_t count;
  };
  /// The evenly spaced rows of `length` elements from `position` on. `length` must divide the
  /// length of a run.
  EvenRows rows_at(std::int64_t position, std::int64_t length) const;

  /// If the elements are one run that is broadcast over and over, that run's length. Otherwise 0.
  std::int64_t period() const { return rank_ == 2 && strides_[1] == 0 ? sizes_[0] : 0; }

  /// The block's own memory if it is contiguous and of the dtype `as`, and otherwise null.
  void* direct(std::int64_t position, std::int64_t count, DType as) const {
    if (as != dtype_ || strides_[0] != 1) return nullptr;
    const Run run = run_at(position);
    return run.length >= count ? run.first : nullptr;
  }

  void read(std::int64_t position, std::int64_t count, void* to, DType as) const;
  void write(std::int64_t position, std::int64_t count, const void* from, DType as) const;

  /// The block in place if possible, and otherwise read into `buffer`.
  template <class T>
  const T* view(std::int64_t position, std::int64_t count, T* buffer) const {
    if (const void* own = direct(position, count, dtype_of<T>)) return static_cast<const T*>(own);
    read(position, count, buffer, dtype_of<T>);
    return buffer;
  }

 private:
  Elements(void* first, DType dtype, const Shape& shape, const Shape& own_shape,
           const Shape& strides);

  Run locate(std::int64_t position) const;
  template <class Visit>
  void for_runs(std::int64_t position, std::int64_t count, Visit visit) const;
  void gather(std::int64_t position, std::int64_t count, void* to) const;
  void scatter(std::int64_t position, std::int64_t count, const void* from) const;

  std::byte* first_;
  DType dtype_;
  int size_;
  // Adjacent axes are merged where their strides allow, and the innermost comes first.
  int rank_ = 0;
  std::array<std::int64_t, max_rank> sizes_;
  std::array<std::int64_t, max_rank> strides_;
};

}  // namespace weft::cpu
