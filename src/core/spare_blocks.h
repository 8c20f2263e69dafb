#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <new>

#include "core/memory_pressure.h"
#include "core/sanitizer.h"

namespace weft {

/// `malloc` and `free`, but each thread keeps the last few tiny blocks of each size that it freed.
/// A small op's result is three such blocks, for which `malloc` would take a sixth of its time.
class SpareBlocks {
 public:
  static constexpr std::size_t step = 64;
  static constexpr std::size_t size_count = 8;
  static constexpr std::uint8_t most_spares = 16;  ///< Of one size.

  /// Null if memory has run out.
  static void* take(std::size_t bytes) noexcept {
    if (!is_kept(bytes)) return std::malloc(bytes);
    List& list = lists_[(bytes - 1) / step];
    if (!list.first) return std::malloc((bytes + step - 1) / step * step);
    Spare* spare = list.first;
    list = {spare->next, static_cast<std::uint8_t>(list.room + 1)};
    return spare;
  }

  /// `bytes` is what `take` was given, on any thread.
  static void put(void* block, std::size_t bytes) noexcept {
    if (!is_kept(bytes)) return std::free(block);
    List& list = lists_[(bytes - 1) / step];
    if (list.room == 0) return put_without_room(block);
    list = {::new (block) Spare{list.first}, static_cast<std::uint8_t>(list.room - 1)};
  }

 private:
  struct Spare {
    Spare* next;
  };
  /// It has no room before its thread first frees a block, and none once the thread is ending.
  struct List {
    Spare* first;
    std::uint8_t room;
  };

  /// AddressSanitizer has to see each block come and go.
  static constexpr bool is_kept(std::size_t bytes) {
    return !address_sanitizer && bytes - 1 < size_count * step;
  }

  static void put_without_room(void* block) noexcept;

  static constinit inline thread_local List lists_[size_count] = {};
};

/// Throws `std::bad_alloc` if memory has run out.
template <class T>
struct SpareAllocator {
  using value_type = T;

  SpareAllocator() = default;
  template <class Other>
  SpareAllocator(SpareAllocator<Other> /*other*/) {}

  T* allocate(std::size_t count) {
    void* block = SpareBlocks::take(count * sizeof(T));
    if (!block) [[unlikely]] {
      release_unused_memory();
      block = SpareBlocks::take(count * sizeof(T));
      if (!block) throw std::bad_alloc();
    }
    return static_cast<T*>(block);
  }
  void deallocate(T* block, std::size_t count) { SpareBlocks::put(block, count * sizeof(T)); }

  bool operator==(const SpareAllocator&) const = default;
};

}  // namespace weft
