#include "cpu/elements.h"

#include <algorithm>
#include <cstring>

#include "cpu/convert.h"

namespace weft::cpu {
namespace {

constexpr std::int64_t staging_count = 512;
// Below this length a loop beats a call of memcpy.
constexpr std::int64_t short_run = 8;

template <class Word>
void copy_run(std::byte* to, std::int64_t to_stride, const std::byte* from,
              std::int64_t from_stride, std::int64_t count) {
  constexpr auto size = static_cast<std::int64_t>(sizeof(Word));
  if (to_stride == 1 && from_stride == 1 && count > short_run) {
    std::memcpy(to, from, count * size);
  } else if (to_stride == 1 && from_stride == 0) {
    Word word;
    std::memcpy(&word, from, size);
#pragma GCC unroll 4
    for (std::int64_t i = 0; i < count; ++i) std::memcpy(to + i * size, &word, size);
  } else {
    for (std::int64_t i = 0; i < count; ++i) {
      std::memcpy(to + i * to_stride * size, from + i * from_stride * size, size);
    }
  }
}

auto run_copier(int size) {
  if (size == 4) return copy_run<std::uint32_t>;
  if (size == 8) return copy_run<std::uint64_t>;
  return size == 2 ? copy_run<std::uint16_t> : copy_run<std::uint8_t>;
}

}  // namespace

Elements::Elements(void* first, DType dtype, const Shape& shape, const Shape& own_shape,
                   const Shape& strides)
    : first_(static_cast<std::byte*>(first)), dtype_(dtype), size_(size_of(dtype)) {
  sizes_[0] = strides_[0] = 1;
  auto own = static_cast<int>(own_shape.size()) - 1;
  for (auto axis = static_cast<int>(shape.size()) - 1; axis >= 0; --axis, --own) {
    if (shape[axis] == 1) continue;
    const std::int64_t stride = own >= 0 && own_shape[own] != 1 ? strides[own] : 0;
    if (rank_ > 0 && stride == strides_[rank_ - 1] * sizes_[rank_ - 1]) {
      sizes_[rank_ - 1] *= shape[axis];
    } else {
      sizes_[rank_] = shape[axis];
      strides_[rank_++] = stride;
    }
  }
  rank_ = std::max(rank_, 1);
}

Elements::Run Elements::locate(std::int64_t position) const {
  const std::int64_t length = sizes_[0] - position % sizes_[0];
  std::int64_t offset = 0;
  for (int axis = 0; axis + 1 < rank_; ++axis) {
    offset += position % sizes_[axis] * strides_[axis];
    position /= sizes_[axis];
  }
  return {first_ + (offset + position * strides_[rank_ - 1]) * size_, length};
}

/// Calls `visit(first element, elements done before, length)` for each run of the block.
template <class Visit>
void Elements::for_each_run(std::int64_t position, std::int64_t count, Visit visit) const {
  std::array<std::int64_t, max_rank> index{};
  std::int64_t offset = 0;
  for (int axis = 0; axis < rank_; ++axis) {
    index[axis] = position % sizes_[axis];
    position /= sizes_[axis];
    offset += index[axis] * strides_[axis];
  }
  for (std::int64_t done = 0; done < count;) {
    const std::int64_t length = std::min(count - done, sizes_[0] - index[0]);
    visit(first_ + offset * size_, done, length);
    done += length;
    offset -= index[0] * strides_[0];
    index[0] = 0;
    for (int axis = 1; axis < rank_; ++axis) {
      offset += strides_[axis];
      if (++index[axis] < sizes_[axis]) break;
      offset -= sizes_[axis] * strides_[axis];
      index[axis] = 0;
    }
  }
}

void Elements::gather(std::int64_t position, std::int64_t count, void* to) const {
  const auto copy = run_copier(size_);
  for_each_run(position, count, [&](std::byte* run, std::int64_t done, std::int64_t length) {
    copy(static_cast<std::byte*>(to) + done * size_, 1, run, strides_[0], length);
  });
}

void Elements::scatter(std::int64_t position, std::int64_t count, const void* from) const {
  const auto copy = run_copier(size_);
  for_each_run(position, count, [&](std::byte* run, std::int64_t done, std::int64_t length) {
    copy(run, strides_[0], static_cast<const std::byte*>(from) + done * size_, 1, length);
  });
}

void Elements::read(std::int64_t position, std::int64_t count, void* to, DType as) const {
  if (count == 0) return;
  if (const void* own = direct(position, count, dtype_)) return convert(to, as, own, dtype_, count);
  if (as == dtype_) return gather(position, count, to);
  alignas(64) std::byte staged[staging_count * sizeof(double)];
  for (std::int64_t done = 0; done < count; done += staging_count) {
    const std::int64_t part = std::min(staging_count, count - done);
    gather(position + done, part, staged);
    convert(static_cast<std::byte*>(to) + done * size_of(as), as, staged, dtype_, part);
  }
}

void Elements::write(std::int64_t position, std::int64_t count, const void* from, DType as) const {
  if (count == 0) return;
  if (void* own = direct(position, count, dtype_)) return convert(own, dtype_, from, as, count);
  if (as == dtype_) return scatter(position, count, from);
  alignas(64) std::byte staged[staging_count * sizeof(double)];
  for (std::int64_t done = 0; done < count; done += staging_count) {
    const std::int64_t part = std::min(staging_count, count - done);
    convert(staged, dtype_, static_cast<const std::byte*>(from) + done * size_of(as), as, part);
    scatter(position + done, part, staged);
  }
}

}  // namespace weft::cpu
