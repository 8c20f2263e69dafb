#include "core/allocator.h"

#include <pthread.h>
#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <new>

#include "core/arithmetic.h"
#include "core/fail.h"

namespace weft {
namespace {

#if defined(__SANITIZE_ADDRESS__)
constexpr bool address_sanitizer = true;
#elif defined(__has_feature)
constexpr bool address_sanitizer = __has_feature(address_sanitizer);
#else
constexpr bool address_sanitizer = false;
#endif

constexpr std::int64_t largest_small = std::int64_t{64} << 10;
constexpr std::int64_t largest_request = std::int64_t{1} << 60;
constexpr std::int64_t huge_page = std::int64_t{2} << 20;
// The cache may always hold this much, and otherwise as much as was ever live.
constexpr std::int64_t least_cache_limit = std::int64_t{64} << 20;

int step_log2(std::int64_t bytes) {
  return static_cast<int>(std::bit_width(static_cast<std::uint64_t>(bytes - 1))) - 4;
}

std::int64_t block_size(std::int64_t bytes) {
  return bytes <= largest_small ? bytes : round_up(bytes, std::int64_t{1} << step_log2(bytes));
}

int size_class(std::int64_t size) {
  const int step = step_log2(size);
  return 8 * step + static_cast<int>(size >> step) - 9;
}

// aligned_alloc bypasses malloc's per-thread cache, so small blocks are aligned by hand, with the
// distance in the byte before them. AddressSanitizer needs exact bounds instead.
void* allocate_small(std::int64_t size) {
  if constexpr (address_sanitizer) {
    void* block = nullptr;
    return posix_memalign(&block, Allocator::alignment, size) == 0 ? block : nullptr;
  }
  auto* start = static_cast<std::uint8_t*>(std::malloc(size + Allocator::alignment));
  if (!start) return nullptr;
  const auto distance =
      Allocator::alignment - reinterpret_cast<std::uintptr_t>(start) % Allocator::alignment;
  start[distance - 1] = static_cast<std::uint8_t>(distance);
  return start + distance;
}

void release_small(void* block) {
  auto* bytes = static_cast<std::uint8_t*>(block);
  std::free(address_sanitizer ? bytes : bytes - bytes[-1]);
}

/// Blocks of a huge page or more start on one, which saves TLB misses where the system agrees.
void* map_pages(std::int64_t size) {
  const std::int64_t slack = size >= huge_page ? huge_page : 0;
  void* mapped =
      mmap(nullptr, size + slack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) return nullptr;
  if (slack == 0) return mapped;
  const auto before =
      static_cast<std::int64_t>(-reinterpret_cast<std::uintptr_t>(mapped) % huge_page);
  std::byte* block = static_cast<std::byte*>(mapped) + before;
  if (before > 0) munmap(mapped, before);
  munmap(block + size, slack - before);
#ifdef MADV_HUGEPAGE
  madvise(block, size, MADV_HUGEPAGE);
#endif
  return block;
}

}  // namespace

/// The list of cached blocks runs through the blocks themselves.
struct Allocator::FreeBlock {
  FreeBlock* next;
  std::int64_t size;
};

Allocator::Allocator() {
  // A child of fork() must not inherit the lock from a thread that it does not have.
  const auto unlock = [] { of({}).mutex_.unlock(); };
  pthread_atfork([] { of({}).mutex_.lock(); }, unlock, unlock);
}

Allocator& Allocator::of(Device device) {
  if (!device.is_cpu()) return of_gpu(device);
  // Never destroyed, since static tensors may be freed at any point of the program's exit.
  static auto* const host = new Allocator;
  return *host;
}

void* Allocator::allocate(std::int64_t bytes) {
  if (bytes < 0 || bytes > largest_request) {
    fail(ErrorKind::out_of_memory, "out of memory: cannot allocate {} bytes", bytes);
  }
  if (pool_) return allocate_from_pool(bytes);
  const std::int64_t size = block_size(bytes);
  const std::int64_t live = live_.fetch_add(size, std::memory_order_relaxed) + size;
  const std::int64_t budget = budget_.load(std::memory_order_relaxed);
  void* block = nullptr;
  if (live <= budget) block = size <= largest_small ? allocate_small(size) : allocate_large(size);
  if (!block) {
    live_ -= size;
    fail(ErrorKind::out_of_memory, "out of memory: cannot allocate {} bytes with {} in use{}",
         bytes, live - size, live > budget ? fmt::format(" and a budget of {}", budget) : "");
  }
  allocations_.fetch_add(1, std::memory_order_relaxed);
  std::int64_t peak = peak_.load(std::memory_order_relaxed);
  while (peak < live && !peak_.compare_exchange_weak(peak, live, std::memory_order_relaxed)) {
  }
  return block;
}

void* Allocator::allocate_large(std::int64_t size) {
  const std::lock_guard lock(mutex_);
  if (FreeBlock*& first = free_lists_[size_class(size)]) {
    cached_ -= size;
    return std::exchange(first, first->next);
  }
  shrink_cache(std::min(std::max(peak_.load(), least_cache_limit), budget_ - live_));
  if (void* block = map_pages(size)) return block;
  shrink_cache(0);
  return map_pages(size);
}

void Allocator::release(void* block, std::int64_t bytes) noexcept {
  if (pool_) {
    live_ -= pool_->block_size(bytes);
    return pool_->put(block, pool_->block_size(bytes));
  }
  const std::int64_t size = block_size(bytes);
  live_.fetch_sub(size, std::memory_order_relaxed);
  if (size <= largest_small) return release_small(block);
  const std::lock_guard lock(mutex_);
  FreeBlock*& first = free_lists_[size_class(size)];
  first = new (block) FreeBlock{first, size};
  cached_ += size;
}

void Allocator::shrink_cache(std::int64_t limit) {
  for (int index = class_count - 1; index >= 0 && cached_ > limit; --index) {
    FreeBlock*& first = free_lists_[index];
    while (first && cached_ > limit) {
      FreeBlock* block = std::exchange(first, first->next);
      cached_ -= block->size;
      munmap(block, block->size);
    }
  }
}

void* Allocator::allocate_from_pool(std::int64_t bytes) {
  const std::int64_t size = pool_->block_size(bytes);
  const std::int64_t live = live_ += size;
  const std::int64_t budget = budget_;
  try {
    const std::int64_t limit = std::min(std::max(peak_.load(), least_cache_limit), budget - live);
    void* block = live <= budget ? pool_->take(size, limit) : nullptr;
    if (!block) {
      fail(ErrorKind::out_of_memory,
           "out of memory on the device: cannot allocate {} bytes with {} in use{}", bytes,
           live - size, live > budget ? fmt::format(" and a budget of {}", budget) : "");
    }
    ++allocations_;
    std::int64_t peak = peak_;
    while (peak < live && !peak_.compare_exchange_weak(peak, live)) {
    }
    return block;
  } catch (...) {
    live_ -= size;
    throw;
  }
}

memory::Statistics Allocator::statistics() const {
  if (pool_) return {live_, peak_, pool_->cached_bytes(), allocations_};
  const std::lock_guard lock(mutex_);
  return {.live_bytes = live_,
          .peak_bytes = peak_,
          .cached_bytes = cached_,
          .allocations = allocations_};
}

void Allocator::trim() {
  if (pool_) return pool_->shrink(0);
  const std::lock_guard lock(mutex_);
  shrink_cache(0);
}

void Allocator::set_budget(std::int64_t bytes) {
  budget_ = bytes;
  if (pool_) return pool_->shrink(bytes - live_);
  const std::lock_guard lock(mutex_);
  shrink_cache(bytes - live_);
}

namespace memory {

Statistics statistics(Device device) { return Allocator::of(device).statistics(); }
void reset_peak(Device device) { Allocator::of(device).reset_peak(); }
void trim(Device device) { Allocator::of(device).trim(); }

void set_budget(std::optional<std::int64_t> bytes, Device device) {
  if (bytes && *bytes < 0) fail(ErrorKind::argument, "set_budget: {} bytes is negative", *bytes);
  Allocator::of(device).set_budget(bytes.value_or(std::numeric_limits<std::int64_t>::max()));
}

}  // namespace memory
}  // namespace weft
