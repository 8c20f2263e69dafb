// Fills tensors from a file, at once or on threads that outlive the call.

#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include <weft/tensor.h>

namespace weft {

/// Gives the bytes of one tensor from `begin` on, which are whole slices of its first axis. Several
/// threads may call it at once.
using ReadSlices =
    std::function<void(std::size_t tensor, std::int64_t begin, std::span<std::byte> to)>;

/// Fills new contiguous tensors, on all threads.
void load_now(const std::vector<Tensor>& tensors, ReadSlices read);

/// The same for tensors from `allocate_in_arena`, but it returns at once, and their values are
/// pending (see `core/tensor_arena.h`). `lease` is kept for as long as the file is being read.
void load_in_background(const std::vector<Tensor>& tensors, ReadSlices read,
                        std::shared_ptr<void> lease);

}  // namespace weft
