#include "cpu/copy/elements.h"

#include <algorithm>

#include "cpu/copy/convert.h"
#include "cpu/copy/runs.h"

namespace weft::cpu {
namespace {

constexpr std::int64_t staging_count = 512;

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

Elements::EvenRows Elements::rows_at(std::int64_t position, std::int64_t length) const {
  const Run run = run_at(position);
  if (rank_ == 1 || length < sizes_[0]) {
    return {run.first, length * strides_[0] * size_, run.length / length};
  }
  return {run.first, strides_[1] * size_, sizes_[1] - position / length % sizes_[1]};
}

/// Covers `count` elements from `position` on with groups of evenly spaced runs. For each group it
/// calls `visit(runs, elements before the group, number of runs, length of each)`.
template <class Visit>
void Elements::for_runs(std::int64_t position, std::int64_t count, Visit visit) const {
  if (rank_ == 1) return visit(Runs{run_at(position).first, strides_[0], 0}, 0, 1, count);
  std::array<std::int64_t, max_rank> index{};
  std::int64_t offset = 0;
  for (int axis = 0; axis < rank_; ++axis) {
    index[axis] = position % sizes_[axis];
    position /= sizes_[axis];
    offset += index[axis] * strides_[axis];
  }
  for (std::int64_t done = 0; done < count;) {
    const std::int64_t left = count - done;
    const std::int64_t length = std::min(left, sizes_[0] - index[0]);
    std::int64_t runs = length == sizes_[0] ? sizes_[1] - index[1] : 1;
    if (runs * length > left) runs = left / length;
    visit(Runs{first_ + offset * size_, strides_[0], strides_[1]}, done, runs, length);
    done += runs * length;
    offset += (runs - 1) * strides_[1] - index[0] * strides_[0];
    index[0] = 0;
    index[1] += runs - 1;
    for (int axis = 1; axis < rank_; ++axis) {
      offset += strides_[axis];
      if (++index[axis] < sizes_[axis]) break;
      offset -= sizes_[axis] * strides_[axis];
      index[axis] = 0;
    }
  }
}

void Elements::gather(std::int64_t position, std::int64_t count, void* to) const {
  auto* const packed = static_cast<std::byte*>(to);
  for_runs(position, count,
           [&](const Runs& own, std::int64_t done, std::int64_t runs, std::int64_t length) {
             copy_runs({packed + done * size_, 1, length}, own, runs, length, size_);
           });
}

void Elements::scatter(std::int64_t position, std::int64_t count, const void* from) const {
  auto* const packed = static_cast<std::byte*>(const_cast<void*>(from));
  for_runs(position, count,
           [&](const Runs& own, std::int64_t done, std::int64_t runs, std::int64_t length) {
             copy_runs(own, {packed + done * size_, 1, length}, runs, length, size_);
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
