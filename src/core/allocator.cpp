#include "core/allocator.h"

#include <algorithm>

#include "core/fail.h"
#include "core/memory_pressure.h"
#include "core/os/pages.h"
#include "core/sanitizer.h"
#include "core/spare_blocks.h"

#ifdef WEFT_ADDRESS_SANITIZER
#include <sanitizer/asan_interface.h>
#endif

namespace weft {
namespace {

constexpr std::int64_t largest_small = std::int64_t{64} << 10;
constexpr std::int64_t largest_request = std::int64_t{1} << 60;
// The cache may always hold this much, and otherwise as much as was ever live.
constexpr std::int64_t least_cache_limit = std::int64_t{64} << 20;

/// Tells AddressSanitizer, if it is there, that only the start of a large block may be touched.
void limit_access([[maybe_unused]] void* block, [[maybe_unused]] std::int64_t usable,
                  [[maybe_unused]] std::int64_t size) {
#ifdef WEFT_ADDRESS_SANITIZER
  __asan_unpoison_memory_region(block, usable);
  __asan_poison_memory_region(static_cast<std::byte*>(block) + usable, size - usable);
#endif
}

// aligned_alloc bypasses malloc's per-thread cache, so small blocks are aligned by hand, with the
// distance in the byte before them. AddressSanitizer needs exact bounds instead.
void* allocate_small(std::int64_t size) {
  if constexpr (address_sanitizer) return os::allocate_aligned(size, Allocator::alignment);
  auto* start = static_cast<std::uint8_t*>(SpareBlocks::take(size + Allocator::alignment));
  if (!start) return nullptr;
  const auto distance =
      Allocator::alignment - reinterpret_cast<std::uintptr_t>(start) % Allocator::alignment;
  start[distance - 1] = static_cast<std::uint8_t>(distance);
  return start + distance;
}

void release_small(void* block, std::int64_t size) {
  if constexpr (address_sanitizer) return os::free_aligned(block);
  auto* bytes = static_cast<std::uint8_t*>(block);
  SpareBlocks::put(bytes - bytes[-1], size + Allocator::alignment);
}

void* map_pages(std::int64_t size) {
  // AddressSanitizer guards the edges of its own blocks only.
  if constexpr (address_sanitizer) return allocate_small(size);
  return os::map_pages(size);
}

void unmap_pages(std::span<std::byte> block) {
  if constexpr (address_sanitizer) return release_small(block.data(), std::ssize(block));
  os::unmap_pages(block);
}

}  // namespace

Allocator& Allocator::of(Device device) {
  if (!device.is_cpu()) return of_gpu(device);
  return made_once([] { return Allocator(); });
}

std::int64_t Allocator::block_size(std::int64_t bytes) const {
  if (pool_) return pool_->block_size(bytes);
  return bytes <= largest_small ? bytes : BlockCache::round_size(bytes);
}

std::int64_t Allocator::cache_limit() const {
  return std::min(std::max(peak_.load(), least_cache_limit), budget_ - live_);
}

// Every op comes here, so the path of a small block is inlined into one function.
[[gnu::flatten]] void* Allocator::allocate(std::int64_t bytes) {
  if (bytes < 0 || bytes > largest_request) {
    fail(ErrorKind::out_of_memory, "out of memory: cannot allocate {} bytes", bytes);
  }
  void* block = try_allocate(bytes);
  return block ? block : allocate_under_pressure(bytes);
}

std::optional<std::int64_t> Allocator::count_as_live(std::int64_t size) {
  const std::int64_t budget = budget_.load(std::memory_order_relaxed);
  if (budget == no_budget) return live_.fetch_add(size, std::memory_order_relaxed) + size;
  // A request that is refused is never counted, or it could make another thread's fail.
  std::int64_t live = live_.load(std::memory_order_relaxed);
  do {
    if (size > budget - live) return {};
  } while (!live_.compare_exchange_weak(live, live + size, std::memory_order_relaxed));
  return live + size;
}

void* Allocator::try_allocate(std::int64_t bytes) {
  const std::int64_t size = block_size(bytes);
  const std::optional<std::int64_t> live = count_as_live(size);
  if (!live) return nullptr;
  void* block = nullptr;
  try {
    block = take_block(size);
  } catch (...) {
    live_ -= size;
    throw;
  }
  if (!block) {
    live_ -= size;
    return nullptr;
  }
  if (!pool_ && size > largest_small) limit_access(block, bytes, size);
  allocations_.fetch_add(1, std::memory_order_relaxed);
  std::int64_t peak = peak_.load(std::memory_order_relaxed);
  while (peak < *live && !peak_.compare_exchange_weak(peak, *live, std::memory_order_relaxed)) {
  }
  return block;
}

void* Allocator::take_block(std::int64_t size) {
  if (pool_) return pool_->take(size, cache_limit());
  void* block = size <= largest_small ? allocate_small(size) : nullptr;
  return block ? block : take_from_cache_or_system(size);
}

[[gnu::noinline]] void* Allocator::take_from_cache_or_system(std::int64_t size) {
  const std::lock_guard lock(mutex_);
  if (size <= largest_small) {
    shrink_cache(0);
    return allocate_small(size);
  }
  if (void* block = cache_.take(size)) return block;
  shrink_cache(cache_limit());
  if (void* block = map_pages(size)) return block;
  shrink_cache(0);
  return map_pages(size);
}

[[gnu::noinline]] void* Allocator::allocate_under_pressure(std::int64_t bytes) {
  // Even if no plan is left, another thread may just have freed one.
  for (bool has_released = true; has_released;) {
    has_released = release_idle_plan(!is_of_cpu());
    if (void* block = try_allocate(bytes)) return block;
  }
  trim();
  const std::int64_t live = live_;
  const std::int64_t budget = budget_;
  fail(ErrorKind::out_of_memory, "out of memory{}: cannot allocate {} bytes with {} in use{}",
       pool_ ? " on the device" : "", bytes, live,
       block_size(bytes) > budget - live ? fmt::format(" and a budget of {}", budget) : "");
}

void Allocator::release(void* block, std::int64_t bytes) noexcept {
  const std::int64_t size = block_size(bytes);
  live_.fetch_sub(size, std::memory_order_relaxed);
  if (pool_) return pool_->put(block, size);
  if (size <= largest_small) return release_small(block, size);
  limit_access(block, BlockCache::header_bytes, size);
  const std::lock_guard lock(mutex_);
  cache_.put(block, size);
}

void Allocator::shrink_cache(std::int64_t limit) {
  // The limit is negative while more is live than the budget allows.
  while (cache_.bytes() > std::max<std::int64_t>(limit, 0)) unmap_pages(cache_.take_oldest());
}

memory::Statistics Allocator::statistics() const {
  if (pool_) return {live_, peak_, pool_->cached_bytes(), allocations_};
  const std::lock_guard lock(mutex_);
  return {.live_bytes = live_,
          .peak_bytes = peak_,
          .cached_bytes = cache_.bytes(),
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
  Allocator::of(device).set_budget(bytes.value_or(Allocator::no_budget));
}

}  // namespace memory
}  // namespace weft
