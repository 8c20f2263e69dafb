#pragma once

#include <vector>

#include <weft/tensor.h>

namespace weft {

/// Uninitialized tensors of these contiguous CPU specs, in one allocation, so that small ones lie
/// on huge pages too. Each has a storage of its own. A huge page goes back to the system when the
/// last tensor on it is freed, though the allocator counts the whole block until all are.
std::vector<Tensor> allocate_in_arena(const std::vector<Spec>& specs);

}  // namespace weft
