#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

namespace weft {

/// Freed blocks of memory, found by size or by age in constant time. It takes no memory of its own,
/// since its lists run through the blocks, and so putting a block in cannot fail.
class BlockCache {
 public:
  /// The cache writes to this many bytes at the start of a block.
  static constexpr std::int64_t header_bytes = 40;

  /// `bytes` rounded up to a size that the cache takes, of which there are eight per power of two.
  static std::int64_t round_size(std::int64_t bytes);

  void put(void* block, std::int64_t size) noexcept;
  /// The block of this size that was put in last, which the CPU's caches may still hold, or null.
  void* take(std::int64_t size);
  /// The block that was put in first. The cache must not be empty.
  std::span<std::byte> take_oldest();

  std::int64_t bytes() const { return bytes_; }

 private:
  struct Header;
  struct Links;
  struct List {
    Header* newest = nullptr;
    Header* oldest = nullptr;

    void push(Header* block, Links Header::* links);
    void remove(Header* block, Links Header::* links);
  };

  void remove(Header* block);

  List all_;
  std::array<List, 8 * 64> by_size_;
  std::int64_t bytes_ = 0;
};

}  // namespace weft
