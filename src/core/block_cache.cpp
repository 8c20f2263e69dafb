#include "core/block_cache.h"

#include <bit>
#include <new>

#include "core/arithmetic.h"

namespace weft {
namespace {

int step_log2(std::int64_t bytes) {
  return static_cast<int>(std::bit_width(static_cast<std::uint64_t>(bytes - 1))) - 4;
}

int size_class(std::int64_t size) {
  const int step = step_log2(size);
  return 8 * step + static_cast<int>(size >> step) - 9;
}

}  // namespace

struct BlockCache::Links {
  Header* newer = nullptr;
  Header* older = nullptr;
};

struct BlockCache::Header {
  std::int64_t size = 0;
  Links among_all = {};
  Links among_its_size = {};
};

void BlockCache::List::push(Header* block, Links Header::* links) {
  (block->*links).older = newest;
  (newest ? (newest->*links).newer : oldest) = block;
  newest = block;
}

void BlockCache::List::remove(Header* block, Links Header::* links) {
  const auto [newer, older] = block->*links;
  (newer ? (newer->*links).older : newest) = older;
  (older ? (older->*links).newer : oldest) = newer;
}

std::int64_t BlockCache::round_size(std::int64_t bytes) {
  return round_up(bytes, std::int64_t{1} << step_log2(bytes));
}

void BlockCache::put(void* block, std::int64_t size) noexcept {
  static_assert(sizeof(Header) <= header_bytes);
  auto* header = new (block) Header{.size = size};
  all_.push(header, &Header::among_all);
  by_size_[size_class(size)].push(header, &Header::among_its_size);
  bytes_ += size;
}

void* BlockCache::take(std::int64_t size) {
  Header* block = by_size_[size_class(size)].newest;
  if (block) remove(block);
  return block;
}

std::span<std::byte> BlockCache::take_oldest() {
  Header* block = all_.oldest;
  remove(block);
  return {reinterpret_cast<std::byte*>(block), static_cast<std::size_t>(block->size)};
}

void BlockCache::remove(Header* block) {
  all_.remove(block, &Header::among_all);
  by_size_[size_class(block->size)].remove(block, &Header::among_its_size);
  bytes_ -= block->size;
}

}  // namespace weft
