// Finding which of many tensors share memory, without comparing each pair. As in `may_overlap`, a
// tensor counts as all the bytes from its first element to its last.

#pragma once

#include <cstdint>
#include <map>

#include <weft/tensor.h>

namespace weft::plan {

/// For each tensor, the position of the first one in its group.
using OverlapGroups = SmallVector<std::size_t, 8>;

enum class Overlap : std::uint8_t {
  within_storages,
  across_storages,  ///< Also between storages that borrow the same memory.
};

/// Groups the tensors that overlap, directly or by way of others. An absent or empty one is alone.
OverlapGroups overlap_groups(const Tensors& tensors, Overlap kind);

/// The memory of some tensors that have data.
class AddressRanges {
 public:
  void add(const Tensor& tensor);
  bool overlaps(const Tensor& tensor) const;

 private:
  std::map<std::int64_t, std::int64_t> ends_;  // By their starts. The ranges are disjoint.
};

}  // namespace weft::plan
