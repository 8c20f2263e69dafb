#pragma once

#include <atomic>
#include <cstdint>
#include <limits>
#include <optional>
#include <utility>

#include <weft/memory.h>

#include "core/block_cache.h"
#include "core/fork.h"
#include "core/modes.h"
#include "core/recycler.h"

namespace weft {

/// The caching allocator of one device.
///
/// Small blocks come from `malloc`, whose caches are per thread, so a small op takes no lock. Large
/// ones are rounded to one of eight sizes per power of two, mapped from the system, and kept when
/// freed: a training loop asks for the same sizes at each step, and fresh pages cost a fault each.
/// When the cache is too large, the blocks that were freed longest ago go back to the system.
class Allocator {
 public:
  static constexpr std::int64_t alignment = 64;
  static constexpr std::int64_t no_budget = std::numeric_limits<std::int64_t>::max();

  /// Where a GPU's blocks come from, and where they are cached. Their addresses are the device's.
  class Pool {
   public:
    virtual std::int64_t block_size(std::int64_t bytes) const = 0;
    /// Null if memory has run out. Before the pool grows, it shrinks to `cache_limit`.
    virtual void* take(std::int64_t size, std::int64_t cache_limit) = 0;
    virtual void put(void* block, std::int64_t size) noexcept = 0;
    virtual std::int64_t cached_bytes() = 0;
    virtual void shrink(std::int64_t limit) = 0;

   protected:
    ~Pool() = default;
  };

  explicit Allocator(Pool& pool) : pool_(&pool) {}

  /// Fails if the device is absent.
  static Allocator& of(Device device);

  bool is_of_cpu() const { return pool_ == nullptr; }

  /// At least `bytes` of aligned memory, or an out-of-memory error once no cached block and no idle
  /// plan is left to free. Plans are freed only if the caller holds no `Mutex`.
  void* allocate(std::int64_t bytes);
  /// `bytes` is what `allocate` was given.
  void release(void* block, std::int64_t bytes) noexcept;

  memory::Statistics statistics() const;
  void reset_peak() { peak_ = live_.load(); }
  void trim();
  void set_budget(std::int64_t bytes);

 private:
  Allocator() = default;
  std::int64_t block_size(std::int64_t bytes) const;
  std::int64_t cache_limit() const;
  /// The live bytes with `size` added, or nothing if the budget refuses.
  std::optional<std::int64_t> count_as_live(std::int64_t size);
  /// Null if the budget or the system refuses, even with an empty cache.
  void* try_allocate(std::int64_t bytes);
  void* take_block(std::int64_t size);
  /// For a large block, or a small one that `malloc` has just refused.
  void* take_from_cache_or_system(std::int64_t size);
  void* allocate_under_pressure(std::int64_t bytes);
  void shrink_cache(std::int64_t limit);

  /// The GPU layer defines it.
  static Allocator& of_gpu(Device device);

  Pool* const pool_ = nullptr;  // Null for the CPU.
  std::atomic<std::int64_t> live_ = 0;
  std::atomic<std::int64_t> peak_ = 0;
  std::atomic<std::int64_t> allocations_ = 0;
  std::atomic<std::int64_t> budget_ = no_budget;

  mutable Mutex mutex_;  // Guards the cache.
  BlockCache cache_;
};

/// Owns one block of an allocator.
class Allocation {
 public:
  Allocation() = default;
  Allocation(Allocator& allocator, std::int64_t bytes) : allocator_(&allocator), bytes_(bytes) {
    if (Recycler* recycler = thread_modes.recycler; recycler && allocator.is_of_cpu()) {
      take_from(*recycler);
    } else {
      data_ = allocator.allocate(bytes);
    }
  }
  Allocation(Allocation&& other) noexcept
      : allocator_(other.allocator_),
        recycler_(std::move(other.recycler_)),
        data_(std::exchange(other.data_, nullptr)),
        bytes_(other.bytes_) {}
  Allocation& operator=(Allocation other) noexcept {
    std::swap(allocator_, other.allocator_);
    std::swap(recycler_, other.recycler_);
    std::swap(data_, other.data_);
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~Allocation() {
    if (!data_) return;
    recycler_ ? recycler_->put({data_, bytes_}) : allocator_->release(data_, bytes_);
  }

  void* data() const { return data_; }

 private:
  void take_from(Recycler& recycler);

  Allocator* allocator_ = nullptr;
  std::shared_ptr<Recycler> recycler_;  // Where the block goes back to, if not to the allocator.
  void* data_ = nullptr;
  std::int64_t bytes_ = 0;
};

}  // namespace weft
