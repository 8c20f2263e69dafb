#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>

#include <weft/tensor.h>

#include "core/allocator.h"
#include "core/hook_slot.h"

namespace weft {

/// One recorded call of an op. Core only holds it; dispatch defines it.
struct Node;

/// The memory that a tensor and its views share.
struct Storage {
  Storage() noexcept {}  // NOLINT(modernize-use-equals-default): make_shared would zero it first

  /// Null while tracing, where tensors have no data.
  std::byte* data = nullptr;
  std::int64_t bytes = 0;
  /// Counts changes in place, so that backward can refuse a saved tensor that has changed.
  std::atomic<std::uint64_t> version = 0;
  /// Counts the tensors that have left it for other memory, so that plans can follow them.
  std::atomic<std::uint32_t> replacements = 0;
  /// Whether the user can write the memory without weft's knowledge. See `expose`.
  std::atomic<bool> exposed = false;
  /// Whether a plan may rest on the two members above.
  std::atomic<bool> is_captured = false;
  /// Whether its memory may lack its values until `pin` is called. See `core/tensor_arena.h`.
  std::atomic<bool> is_evictable = false;
  /// Whether an autograd node has ever saved it.
  std::atomic<bool> was_saved = false;
  /// If so, the hash of its bytes when it was exposed. Backward finds outside writes by this.
  std::atomic<std::size_t> hash_when_exposed = 0;
  Allocation allocation;        // For memory that weft allocated.
  std::shared_ptr<void> owner;  // For borrowed memory, and see `is_stand_in`.
};

/// Called when a storage with `is_captured` is exposed or replaced, so that the plans which can
/// never run again let go of their memory.
inline constinit std::atomic<void (*)()> on_captured_storage_change = nullptr;

/// Notes that the user has a way to write this memory at any time. Plans then read it anew in each
/// call, and keep no folded or packed copy.
void expose(Storage& storage);

/// Makes an evictable storage an ordinary one.
void pin(Storage& storage);
/// Notes that a tensor has left this storage for another, which ends the plans that captured it.
void note_replacement(Storage& storage);

/// Whether a storage that was saved for backward, and exposed after that, has since been written.
bool was_written_since_exposure(const Storage& storage);

struct TensorImpl : detail::TensorHead {
  TensorImpl(std::shared_ptr<Storage> memory, const Spec& layout)
      : TensorHead{.spec = layout}, storage(std::move(memory)) {}

  std::shared_ptr<Storage> storage;
  /// The call that made this tensor, and which of its outputs this is. Null for a leaf.
  std::shared_ptr<Node> history;
  int output = 0;
  bool requires_grad = false;
  /// For a module's weight that is stored in one dtype and computes in another, the latter.
  std::optional<DType> stands_for;
  /// On the gradient of a leaf. Those of any other tensor are in its history.
  HookSlot hooks;
};

struct detail::TensorAccess {
  static TensorImpl& impl(const Tensor& tensor) {
    if (!tensor.head_) fail_undefined();
    return *static_cast<TensorImpl*>(tensor.head_);
  }
  static Tensor adopt(TensorImpl* impl) {
    Tensor tensor;
    tensor.head_ = impl;
    return tensor;
  }
};

inline TensorImpl& impl_of(const Tensor& tensor) { return detail::TensorAccess::impl(tensor); }

/// `strided_data()` without its checks, for a CPU tensor that has data.
inline std::byte* first_byte(const Tensor& tensor) {
  const TensorImpl& impl = impl_of(tensor);
  if (impl.storage->is_evictable) [[unlikely]]
    pin(*impl.storage);
  return impl.storage->data + impl.spec.offset * size_of(impl.spec.dtype);
}

/// `strided_data()` for the library's own code, which keeps no pointer and so exposes nothing.
inline void* address_of(const Tensor& tensor) {
  return const_cast<void*>(tensor.strided_data<const void>());
}

/// The same for a known dtype.
template <class T>
T* elements_of(const Tensor& tensor) {
  return const_cast<T*>(tensor.strided_data<const T>());
}

/// An untracked tensor that sees `storage` through `spec`.
Tensor tensor_on(std::shared_ptr<Storage> storage, const Spec& spec);

/// A tensor in new, uninitialized storage. It is not an op, so it has data even while tracing.
Tensor allocate_tensor(const Spec& spec);

/// A tensor without data.
Tensor placeholder(const Spec& spec);

inline bool has_data(const Tensor& tensor) { return impl_of(tensor).storage->data != nullptr; }

/// Whether it is a module's quantized weight. That has no data, and its storage owns the blocks.
inline bool is_stand_in(const Tensor& tensor) {
  return !has_data(tensor) && impl_of(tensor).storage->owner != nullptr;
}

void refuse_stand_in(const Tensor& tensor);

/// Throws for a stand-in, and for a tensor that has escaped from a trace.
void require_data(const Tensor& tensor);

/// Gives `target` the storage, dtype, layout and device of `source`. Every handle to `target` sees
/// the change, and it stays the same tensor, so gradients and optimizers still know it.
void replace_contents(const Tensor& target, const Tensor& source);

}  // namespace weft
