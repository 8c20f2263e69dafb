#include "core/recycler.h"

#include <algorithm>

#include "core/allocator.h"

namespace weft {
namespace {

bool is_smaller(const Recycler::Block& block, std::int64_t bytes) { return block.bytes < bytes; }

}  // namespace

Recycler::~Recycler() {
  for (const Block& block : free_) Allocator::of({}).release(block.data, block.bytes);
}

Recycler::Block Recycler::take(std::int64_t bytes) {
  std::unique_lock lock(mutex_);
  const auto fitting = std::lower_bound(free_.begin(), free_.end(), bytes, is_smaller);
  if (fitting != free_.end()) {
    const Block block = *fitting;
    free_.erase(fitting);
    return block;
  }
  // Growing a block instead of adding one keeps no more of them than were ever in use at once.
  if (!free_.empty()) {
    Allocator::of({}).release(free_.back().data, free_.back().bytes);
    free_.pop_back();
    --block_count_;
  }
  return allocate(lock, bytes);
}

Recycler::Block Recycler::allocate(std::unique_lock<Mutex>& lock, std::int64_t bytes) {
  free_.reserve(block_count_ + 1);  // So that `put` cannot fail.
  ++block_count_;
  lock.unlock();  // The allocator may have to free plans.
  try {
    return {Allocator::of({}).allocate(bytes), bytes};
  } catch (...) {
    lock.lock();
    --block_count_;
    throw;
  }
}

void Recycler::reserve(std::int64_t count, std::int64_t bytes) {
  while (true) {
    std::unique_lock lock(mutex_);
    const auto fitting = std::lower_bound(free_.begin(), free_.end(), bytes, is_smaller);
    if (free_.end() - fitting >= count) return;
    put(allocate(lock, bytes));
  }
}

void Recycler::put(Block block) noexcept {
  const std::lock_guard lock(mutex_);
  free_.insert(std::lower_bound(free_.begin(), free_.end(), block.bytes, is_smaller), block);
}

void Allocation::take_from(Recycler& recycler) {
  const Recycler::Block block = recycler.take(bytes_);
  recycler_ = recycler.shared_from_this();
  data_ = block.data;
  bytes_ = block.bytes;
}

}  // namespace weft
