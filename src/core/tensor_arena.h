#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include <weft/tensor.h>

namespace weft {

struct Storage;

/// Uninitialized tensors of these contiguous CPU specs, in one allocation, so that small ones lie
/// on huge pages too. Each has a storage of its own. A huge page goes back to the system when the
/// last tensor on it is freed, though the allocator counts the whole block until all are.
std::vector<Tensor> allocate_in_arena(const std::vector<Spec>& specs);

/// The values of a tensor that is still being loaded. Any access to its memory waits for them.
struct PendingValues {
  /// Reads whole slices of the first axis, from the byte `begin` on, around the tensor's memory. It
  /// must not outlive the tensor.
  using Reader = std::function<void(std::int64_t begin, std::span<std::byte> to)>;

  /// Returns once they are in the tensor's memory.
  std::function<void()> wait;
  /// Gives an empty one if they are there already.
  std::function<Reader()> reader;
};

/// For a tensor from `allocate_in_arena` that no other thread knows yet.
void make_pending(const Tensor& tensor, PendingValues values);

/// Empty unless the values are still pending, and `tensor` views them as it did in `make_pending`.
PendingValues::Reader pending_reader(const Tensor& tensor);

// Eviction keeps a weight in memory once. As long as only constant folding has read it, no pointer
// to its memory can be in use, so its pages may go back to the system once a plan has a packed
// copy. Any other access pins it for good, and first restores its values from that copy.

/// For a tensor from `allocate_in_arena` that has its values, and that no other thread knows yet.
void make_evictable(const Tensor& tensor);

/// Reads a storage without pinning it.
class UnpinnedRead {
 public:
  /// Writes the storage's values to the memory that it is given.
  using Restore = std::function<void(const std::shared_ptr<Storage>& memory)>;

  /// The storage must have been made evictable, though it may since have been pinned.
  explicit UnpinnedRead(std::shared_ptr<Storage> storage);
  UnpinnedRead(const UnpinnedRead&) = delete;
  UnpinnedRead& operator=(const UnpinnedRead&) = delete;
  /// Evicts the storage, if it can be restored.
  ~UnpinnedRead();

  /// Another storage on the same memory, which must not be used after this is destroyed.
  const std::shared_ptr<Storage>& memory() const { return memory_; }
  void allow_eviction(Restore restore) const;

 private:
  std::shared_ptr<Storage> storage_;
  std::shared_ptr<Storage> memory_;
};

}  // namespace weft
