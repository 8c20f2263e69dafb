#include "gpu/memory_pool.h"

#include <algorithm>
#include <bit>

#include "core/arithmetic.h"

namespace weft::gpu {
namespace {

constexpr std::int64_t smallest_block = 256;
// Sizes are powers of two up to here, and then come in eight steps per power of two.
constexpr std::int64_t largest_coarse_block = std::int64_t{64} << 10;
constexpr std::int64_t slab_bytes = std::int64_t{4} << 20;
constexpr std::int64_t most_blocks_per_slab = 1024;

}  // namespace

std::int64_t MemoryPool::block_size(std::int64_t bytes) {
  const auto power = static_cast<std::int64_t>(
      std::bit_ceil(static_cast<std::uint64_t>(std::max(bytes, smallest_block))));
  return power <= largest_coarse_block ? power : round_up(bytes, power / 16);
}

Address MemoryPool::take(std::int64_t size, std::int64_t cache_limit) {
  reclaim();
  std::vector<Address>& blocks = free_[size];
  if (blocks.empty()) replenish(size, cache_limit);
  if (blocks.empty()) return 0;
  const Address block = blocks.back();
  blocks.pop_back();
  ++slab_of(block).blocks_in_use;
  taken_bytes_ += size;
  return block;
}

void MemoryPool::put(Address block, std::int64_t size) {
  pending_frees_.push_back({block, size, queue_.last()});
  pending_bytes_ += size;
  taken_bytes_ -= size;
}

void MemoryPool::shrink(std::int64_t limit) {
  if (cached_bytes() <= limit) return;
  if (!pending_frees_.empty()) queue_.wait(pending_frees_.back().ticket);
  reclaim();
  release_unused(limit);
}

MemoryPool::Slab& MemoryPool::slab_of(Address block) {
  return std::prev(slabs_.upper_bound(block))->second;
}

void MemoryPool::replenish(std::int64_t size, std::int64_t cache_limit) {
  const std::vector<Address>& blocks = free_[size];
  queue_.poll();
  reclaim();
  // Without this wait, a host that runs far ahead of the device would fill its memory with blocks
  // whose frees are pending.
  while (blocks.empty() && !pending_frees_.empty() && pending_bytes_ > cache_limit / 2) {
    queue_.wait(pending_frees_.front().ticket);
    reclaim();
  }
  if (!blocks.empty()) return;

  release_unused(cache_limit);
  const std::int64_t count = std::clamp<std::int64_t>(slab_bytes / size, 1, most_blocks_per_slab);
  if (add_slab(size, count)) return;
  shrink(0);
  if (blocks.empty() && !add_slab(size, count) && count > 1) add_slab(size, 1);
}

bool MemoryPool::add_slab(std::int64_t size, std::int64_t count) {
  const auto buffer = driver_.allocate(size * count, Driver::Memory::device);
  if (!buffer) return false;
  slabs_.emplace(buffer->address, Slab{*buffer, size, size * count});
  reserved_bytes_ += size * count;
  std::vector<Address>& blocks = free_[size];
  for (std::int64_t i = count - 1; i >= 0; --i) blocks.push_back(buffer->address + i * size);
  return true;
}

void MemoryPool::reclaim() {
  while (!pending_frees_.empty() && pending_frees_.front().ticket <= queue_.finished()) {
    const auto [block, size, ticket] = pending_frees_.front();
    free_[size].push_back(block);
    pending_frees_.pop_front();
    pending_bytes_ -= size;
    Slab& slab = slab_of(block);
    --slab.blocks_in_use;
    slab.last_use = ticket;
  }
}

void MemoryPool::release_unused(std::int64_t limit) {
  std::vector<std::pair<Ticket, Address>> unused;
  std::int64_t bytes = 0;
  for (const auto& [address, slab] : slabs_) {
    if (slab.blocks_in_use > 0) continue;
    unused.emplace_back(slab.last_use, address);
    bytes += slab.bytes;
  }
  std::sort(unused.begin(), unused.end());
  for (auto oldest = unused.begin(); oldest != unused.end() && bytes > limit; ++oldest) {
    const Slab slab = slabs_.extract(oldest->second).mapped();
    std::erase_if(free_[slab.block_size], [&](Address block) {
      return block >= slab.buffer.address && block < slab.buffer.address + slab.bytes;
    });
    driver_.release(slab.buffer);
    reserved_bytes_ -= slab.bytes;
    bytes -= slab.bytes;
  }
}

}  // namespace weft::gpu
