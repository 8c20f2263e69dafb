#include "dispatch/exposed_copy.h"

#include <algorithm>
#include <cstring>
#include <memory>
#include <span>
#include <unordered_map>

#include "core/layout.h"
#include "core/tensor_impl.h"

namespace weft {
namespace {

using ExposedBytes = std::span<const std::byte>;

std::shared_ptr<Storage> storage_with(ExposedBytes bytes) {
  const Tensor copy = allocate_tensor({DType::u8, {std::ssize(bytes)}});
  std::memcpy(first_byte(copy), bytes.data(), bytes.size());
  return impl_of(copy).storage;
}

/// Whether this thread's `LiveCopies` is gone, as it is when static objects are destroyed.
constinit thread_local bool live_copies_ended = false;

/// The copies that autograd graphs still hold, by the address that they were made from. Without
/// it, a recurrent network would keep a copy of an exposed weight for every time step.
class LiveCopies {
 public:
  LiveCopies() = default;
  LiveCopies(const LiveCopies&) = delete;
  LiveCopies& operator=(const LiveCopies&) = delete;
  ~LiveCopies() { live_copies_ended = true; }

  std::shared_ptr<Storage> copy_of(ExposedBytes bytes) {
    if (copies_.size() >= next_sweep_) {
      std::erase_if(copies_, [](const auto& entry) { return entry.second.expired(); });
      next_sweep_ = std::max(2 * copies_.size(), first_sweep);
    }
    std::weak_ptr<Storage>& known = copies_[bytes.data()];
    std::shared_ptr<Storage> copy = known.lock();
    if (!copy || copy->exposed || copy->bytes != std::ssize(bytes) ||
        std::memcmp(copy->data, bytes.data(), bytes.size()) != 0) {
      copy = storage_with(bytes);
      known = copy;
    }
    return copy;
  }

 private:
  static constexpr std::size_t first_sweep = 64;

  std::unordered_map<const std::byte*, std::weak_ptr<Storage>> copies_;
  std::size_t next_sweep_ = first_sweep;
};

std::shared_ptr<Storage> shared_copy_of(ExposedBytes bytes) {
  if (live_copies_ended) return storage_with(bytes);
  thread_local LiveCopies copies;
  return copies.copy_of(bytes);
}

}  // namespace

Tensor private_copy_of(const Tensor& exposed) {
  const std::shared_ptr<Storage>& storage = impl_of(exposed).storage;
  Spec spec = exposed.spec();
  const Extent extent = extent_of(spec);
  // A slice with gaps is smaller than the memory that it spans, and a broadcast view is larger.
  if (spec.numel() == 0 || spec.numel() < extent.end - extent.first) {
    return tensor_on(storage, spec).clone();
  }
  const std::int64_t size = size_of(spec.dtype);
  spec.offset -= extent.first;
  const ExposedBytes bytes(storage->data + extent.first * size, storage->data + extent.end * size);
  return tensor_on(shared_copy_of(bytes), spec);
}

}  // namespace weft
