#include "plan/overlap.h"

#include <algorithm>
#include <iterator>
#include <numeric>

#include "core/layout.h"
#include "core/tensor_impl.h"

namespace weft::plan {
namespace {

/// For a placeholder, they count from the start of its storage.
Extent addresses_of(const Tensor& tensor) {
  const auto base = reinterpret_cast<std::intptr_t>(impl_of(tensor).storage->data);
  const Extent extent = extent_of(tensor.spec());
  const int size = size_of(tensor.dtype());
  return {base + extent.first * size, base + extent.end * size};
}

}  // namespace

OverlapGroups overlap_groups(const Tensors& tensors, Overlap kind) {
  OverlapGroups groups(tensors.size());
  std::iota(groups.begin(), groups.end(), 0);
  if (tensors.size() < 2) return groups;

  struct Range {
    std::uintptr_t space;  // Only ranges of one space can overlap.
    Extent bytes;
    std::size_t position;
  };
  SmallVector<Range, 8> ranges;
  ranges.reserve(tensors.size());
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    if (!tensors[i].defined() || tensors[i].numel() == 0) continue;
    const bool is_global = kind == Overlap::across_storages && has_data(tensors[i]);
    const auto storage = reinterpret_cast<std::uintptr_t>(impl_of(tensors[i]).storage.get());
    ranges.push_back({is_global ? 0 : storage, addresses_of(tensors[i]), i});
  }
  std::ranges::sort(ranges, {},
                    [](const Range& range) { return std::pair(range.space, range.bytes.first); });

  for (const Range* first = ranges.begin(); first != ranges.end();) {
    std::int64_t reach = first->bytes.end;
    std::size_t group = first->position;
    const Range* next = first + 1;
    for (; next != ranges.end() && next->space == first->space && next->bytes.first < reach;
         ++next) {
      reach = std::max(reach, next->bytes.end);
      group = std::min(group, next->position);
    }
    for (; first != next; ++first) groups[first->position] = group;
  }
  return groups;
}

void AddressRanges::add(const Tensor& tensor) {
  auto [start, end] = addresses_of(tensor);
  if (start == end) return;
  const auto after = ends_.upper_bound(end);
  while (after != ends_.begin() && std::prev(after)->second >= start) {
    const auto touching = std::prev(after);
    start = std::min(start, touching->first);
    end = std::max(end, touching->second);
    ends_.erase(touching);
  }
  ends_[start] = end;
}

bool AddressRanges::overlaps(const Tensor& tensor) const {
  const auto [start, end] = addresses_of(tensor);
  const auto after = ends_.lower_bound(end);
  return start < end && after != ends_.begin() && std::prev(after)->second > start;
}

}  // namespace weft::plan
