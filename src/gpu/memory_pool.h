#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <vector>

#include "gpu/queue.h"

namespace weft::gpu {

/// Divides a device's buffers into blocks for tensors, and keeps freed blocks for reuse.
///
/// A buffer is a slab of equal blocks: many small ones, or one large one. A free is deferred: the
/// block is reused only after the commands queued before the free have finished. It is not thread
/// safe.
class MemoryPool {
 public:
  MemoryPool(Driver& driver, Queue& queue) : driver_(driver), queue_(queue) {}

  static std::int64_t block_size(std::int64_t bytes);

  /// A block of a size that `block_size` gave, or 0 if memory has run out. Before it allocates a
  /// slab, it evicts unused ones down to `cache_limit` bytes.
  Address take(std::int64_t size, std::int64_t cache_limit);
  void put(Address block, std::int64_t size);

  std::int64_t cached_bytes() const { return reserved_bytes_ - taken_bytes_; }
  /// Waits for the pending frees, and then evicts unused slabs, oldest first, until at most `limit`
  /// bytes of them are left.
  void shrink(std::int64_t limit);

 private:
  struct Slab {
    Driver::Buffer buffer;
    std::int64_t block_size;
    std::int64_t bytes;
    std::int64_t blocks_in_use = 0;  // Including pending frees.
    Ticket last_use = 0;
  };
  struct PendingFree {
    Address block;
    std::int64_t size;
    Ticket ticket;
  };

  Slab& slab_of(Address block);
  void replenish(std::int64_t size, std::int64_t cache_limit);
  bool add_slab(std::int64_t size, std::int64_t count);
  void reclaim();
  void release_unused(std::int64_t limit);

  Driver& driver_;
  Queue& queue_;
  std::map<Address, Slab> slabs_;
  std::map<std::int64_t, std::vector<Address>> free_;  // By size.
  std::deque<PendingFree> pending_frees_;
  std::int64_t reserved_bytes_ = 0;
  std::int64_t taken_bytes_ = 0;
  std::int64_t pending_bytes_ = 0;
};

}  // namespace weft::gpu
