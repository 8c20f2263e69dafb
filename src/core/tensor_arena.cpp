#include "core/tensor_arena.h"

#include <memory>
#include <mutex>
#include <span>

#include "core/arithmetic.h"
#include "core/fork.h"
#include "core/os/pages.h"
#include "core/tensor_impl.h"

namespace weft {
namespace {

/// A block that counts the tensors on each of its huge pages. It gives back only whole ones, since
/// a hole would make the system split the rest into small pages.
class TensorArena {
 public:
  explicit TensorArena(std::int64_t bytes)
      : allocation_(Allocator::of({}), bytes),
        bytes_(bytes),
        lead_(static_cast<std::int64_t>(reinterpret_cast<std::uintptr_t>(data()) %
                                        os::huge_page_bytes)),
        users_(page_of(bytes) + 1) {}

  std::byte* data() const { return static_cast<std::byte*>(allocation_.data()); }

  void claim(std::int64_t begin, std::int64_t end) {
    const std::lock_guard lock(mutex_);
    for (std::int64_t page = page_of(begin); page <= page_of(end - 1); ++page) ++users_[page];
  }

  void release(std::int64_t begin, std::int64_t end) {
    const std::lock_guard lock(mutex_);
    for (std::int64_t page = page_of(begin); page <= page_of(end - 1); ++page) {
      const std::int64_t start = page * os::huge_page_bytes - lead_;
      if (--users_[page] == 0 && start >= 0 && start + os::huge_page_bytes <= bytes_)
        os::discard_pages({data() + start, std::size_t{os::huge_page_bytes}});
    }
  }

 private:
  std::int64_t page_of(std::int64_t offset) const { return (lead_ + offset) / os::huge_page_bytes; }

  Allocation allocation_;
  std::int64_t bytes_;
  std::int64_t lead_;  // The bytes of the first page that come before the block.
  Mutex mutex_;        // So that no page is claimed while it is being given back.
  std::vector<std::int32_t> users_;
};

/// One tensor's range of an arena. It is the `owner` of that tensor's storage.
struct ArenaRange {
  ArenaRange(std::shared_ptr<TensorArena> whole, std::int64_t first, std::int64_t last)
      : arena(std::move(whole)), begin(first), end(last) {
    set_claimed(true);
  }
  ArenaRange(const ArenaRange&) = delete;
  ArenaRange& operator=(const ArenaRange&) = delete;
  ~ArenaRange() { set_claimed(false); }

  static ArenaRange& of(const Storage& storage) {
    return *static_cast<ArenaRange*>(storage.owner.get());
  }

  void set_claimed(bool claims) {
    if (std::exchange(is_claimed, claims) == claims) return;
    claims ? arena->claim(begin, end) : arena->release(begin, end);
  }

  std::shared_ptr<Storage> memory() const {
    auto storage = std::make_shared<Storage>();
    storage->data = arena->data() + begin;
    storage->bytes = end - begin;
    return storage;
  }

  void ensure_values() {
    if (pending.wait) pending.wait();
    pending.wait = nullptr;
    if (has_values) return;
    set_claimed(true);
    restore(memory());
    has_values = true;
  }

  std::shared_ptr<TensorArena> arena;
  std::int64_t begin;
  std::int64_t end;
  LongMutex mutex;  // Guards the rest.
  bool is_claimed = false;
  bool has_values = true;
  int readers = 0;
  UnpinnedRead::Restore restore;
  PendingValues pending;
  Spec pending_spec;
};

/// Locks a range. Its ops then run outside any trace, and cannot be cancelled.
class RangeLock {
 public:
  explicit RangeLock(ArenaRange& range)
      : modes_(thread_modes, {.grad_enabled = false, .thread_limit = thread_modes.thread_limit}),
        lock_(range.mutex) {}

 private:
  Override<Modes> modes_;
  std::lock_guard<LongMutex> lock_;
};

}  // namespace

std::vector<Tensor> allocate_in_arena(const std::vector<Spec>& specs) {
  const auto bytes_of = [](const Spec& spec) { return spec.numel() * size_of(spec.dtype); };
  std::int64_t total = 0;
  for (const Spec& spec : specs)
    total = checked_add(total, round_up(bytes_of(spec), Allocator::alignment));
  const auto arena = std::make_shared<TensorArena>(total);

  std::vector<Tensor> tensors;
  tensors.reserve(specs.size());
  std::int64_t begin = 0;
  for (const Spec& spec : specs) {
    const std::int64_t end = begin + bytes_of(spec);
    if (end == begin) {
      tensors.push_back(allocate_tensor(spec));
      continue;
    }
    const auto range = std::make_shared<ArenaRange>(arena, begin, end);
    std::shared_ptr<Storage> storage = range->memory();
    storage->owner = range;
    tensors.push_back(tensor_on(std::move(storage), spec));
    begin = round_up(end, Allocator::alignment);
  }
  return tensors;
}

void make_pending(const Tensor& tensor, PendingValues values) {
  if (tensor.numel() == 0) return;
  ArenaRange& range = ArenaRange::of(*impl_of(tensor).storage);
  range.pending = std::move(values);
  range.pending_spec = tensor.spec();
  make_evictable(tensor);
}

PendingValues::Reader pending_reader(const Tensor& tensor) {
  const Storage& storage = *impl_of(tensor).storage;
  if (!storage.is_evictable) return {};
  ArenaRange& range = ArenaRange::of(storage);
  const RangeLock lock(range);
  if (!range.pending.wait || tensor.spec() != range.pending_spec) return {};
  return range.pending.reader();
}

void make_evictable(const Tensor& tensor) {
  if (tensor.numel() > 0) impl_of(tensor).storage->is_evictable = true;
}

void pin(Storage& storage) {
  ArenaRange& range = ArenaRange::of(storage);
  const RangeLock lock(range);
  range.ensure_values();
  range.restore = nullptr;
  storage.is_evictable = false;
}

UnpinnedRead::UnpinnedRead(std::shared_ptr<Storage> storage)
    : storage_(std::move(storage)), memory_(ArenaRange::of(*storage_).memory()) {
  ArenaRange& range = ArenaRange::of(*storage_);
  const RangeLock lock(range);
  range.ensure_values();
  ++range.readers;
}

UnpinnedRead::~UnpinnedRead() {
  ArenaRange& range = ArenaRange::of(*storage_);
  const RangeLock lock(range);
  if (--range.readers > 0 || !range.restore) return;
  range.has_values = false;
  range.set_claimed(false);
}

void UnpinnedRead::allow_eviction(Restore restore) const {
  ArenaRange& range = ArenaRange::of(*storage_);
  const RangeLock lock(range);
  if (storage_->is_evictable) range.restore = std::move(restore);
}

}  // namespace weft
