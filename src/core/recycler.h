#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "core/fork.h"

namespace weft {

/// Keeps the CPU memory that kernels take for themselves, so that the same work asks the allocator
/// for nothing the next time. Threads may share it. `Modes::recycler` is the one in use.
class Recycler : public std::enable_shared_from_this<Recycler> {
 public:
  struct Block {
    void* data;
    std::int64_t bytes;
  };

  Recycler() = default;
  Recycler(const Recycler&) = delete;
  Recycler& operator=(const Recycler&) = delete;
  ~Recycler();

  Block take(std::int64_t bytes);
  void put(Block block) noexcept;
  /// Makes sure that it holds `count` free blocks of at least `bytes`.
  void reserve(std::int64_t count, std::int64_t bytes);

 private:
  /// A new block. The lock is held on entry, and not afterwards.
  Block allocate(std::unique_lock<Mutex>& lock, std::int64_t bytes);

  Mutex mutex_;
  std::vector<Block> free_;  // By rising size.
  std::size_t block_count_ = 0;
};

}  // namespace weft
