#include <weft/tensor.h>

#include <algorithm>

#include "core/dtypes.h"
#include "core/fail.h"
#include "core/layout.h"
#include "core/spare_blocks.h"
#include "core/tensor_impl.h"

namespace weft {
namespace {

void notify_plans(Storage& storage) {
  if (!storage.is_captured.exchange(false)) return;
  if (const auto drop_dead_plans = on_captured_storage_change.load()) drop_dead_plans();
}

/// Whether the op that is running was given this memory. `apply` accounts for what ops write.
bool is_operand(const Tensor& tensor) {
  const Operands* operands = thread_modes.operands;
  const auto shares = [&](const Tensor& each) {
    return each.defined() && each.shares_storage(tensor);
  };
  return operands &&
         (std::ranges::any_of(operands->out, shares) || std::ranges::any_of(operands->in, shares));
}

std::size_t hash_of_bytes(const Storage& storage) {
  const auto* first = reinterpret_cast<const char*>(storage.data);
  return std::hash<std::string_view>()({first, static_cast<std::size_t>(storage.bytes)});
}

}  // namespace

void expose(Storage& storage) {
  if (storage.exposed.load(std::memory_order_relaxed)) return;
  if (storage.was_saved) storage.hash_when_exposed = hash_of_bytes(storage);
  storage.exposed = true;
  notify_plans(storage);
}

void note_replacement(Storage& storage) {
  ++storage.replacements;
  notify_plans(storage);
}

bool was_written_since_exposure(const Storage& storage) {
  return storage.exposed && storage.hash_when_exposed != hash_of_bytes(storage);
}

void detail::destroy(TensorHead* head) noexcept {
  auto* impl = static_cast<TensorImpl*>(head);
  impl->~TensorImpl();
  SpareAllocator<TensorImpl>().deallocate(impl, 1);
}

void detail::fail_undefined() { fail(ErrorKind::argument, "the tensor is undefined"); }

Tensor tensor_on(std::shared_ptr<Storage> storage, const Spec& spec) {
  void* room = SpareAllocator<TensorImpl>().allocate(1);
  return detail::TensorAccess::adopt(::new (room) TensorImpl(std::move(storage), spec));
}

Tensor placeholder(const Spec& spec) {
  auto storage = std::allocate_shared<Storage>(SpareAllocator<Storage>());
  if (__builtin_mul_overflow(extent_of(spec).end, size_of(spec.dtype), &storage->bytes)) {
    fail(ErrorKind::out_of_memory, "out of memory: {} needs more than 2^63 bytes", spec);
  }
  return tensor_on(std::move(storage), spec);
}

[[gnu::flatten]] Tensor allocate_tensor(const Spec& spec) {
  Allocator& allocator = Allocator::of(spec.device);
  Tensor tensor = placeholder(spec);
  Storage& storage = *impl_of(tensor).storage;
  storage.allocation = Allocation(allocator, storage.bytes);
  storage.data = static_cast<std::byte*>(storage.allocation.data());
  return tensor;
}

void refuse_stand_in(const Tensor& tensor) {
  if (!is_stand_in(tensor)) return;
  fail(ErrorKind::dtype,
       "the weight {} is quantized, and holds no floats; read it through nn::Weight, or leave it "
       "out of nn::quantize",
       tensor.spec());
}

void require_data(const Tensor& tensor) {
  if (!has_data(tensor)) {
    refuse_stand_in(tensor);
    fail(ErrorKind::trace, "{} escaped from a trace, and has no data", tensor.spec());
  }
}

void replace_contents(const Tensor& target, const Tensor& source) {
  TensorImpl& impl = impl_of(target);
  const std::shared_ptr<Storage> storage = impl_of(source).storage;
  // A graph that saved `target` must find that it has changed.
  storage->version += impl.storage->version + 1;
  const std::shared_ptr<Storage> left = std::exchange(impl.storage, storage);
  impl.spec = source.spec();
  impl.stands_for = impl_of(source).stands_for;
  note_replacement(*left);
}

bool Tensor::shares_storage(const Tensor& other) const {
  return impl_of(*this).storage == impl_of(other).storage;
}

bool Tensor::requires_grad() const { return impl_of(*this).requires_grad; }

bool Tensor::is_leaf() const { return impl_of(*this).history == nullptr; }

Tensor Tensor::requires_grad_(bool enabled) const {
  const OpScope scope("requires_grad_");
  if (enabled && (!has_gradients(dtype()) || dtype() == DType::f8)) {
    fail(ErrorKind::dtype, "only f16, bf16, f32, f64 and c64 have gradients, got {}", spec());
  }
  if (enabled) refuse_stand_in(*this);
  if (!enabled && !is_leaf()) {
    fail(ErrorKind::autograd, "the result of a recorded op stays tracked; use detach()");
  }
  impl_of(*this).requires_grad = enabled;
  return *this;
}

void require_contiguous_memory(const Tensor& x) {
  if (x.is_contiguous()) return;
  fail(ErrorKind::shape,
       "{} with the strides {} is not contiguous. Call contiguous(), list it in an op's "
       "Traits::contiguous, or ask for its strided address and follow the strides",
       x.spec(), x.strides());
}

void* Tensor::data_ptr() const {
  require_contiguous_memory(*this);
  return first_element(true);
}

const void* Tensor::const_data_ptr() const {
  require_contiguous_memory(*this);
  return first_element(false);
}

void* Tensor::first_element(bool writable) const {
  const TensorImpl& impl = impl_of(*this);
  if (!impl.storage->data) {
    refuse_stand_in(*this);
    fail(ErrorKind::trace, "{} comes from a trace and has no data", spec());
  }
  if (!device().is_cpu()) {
    fail(ErrorKind::device, "the memory of a tensor on {} cannot be reached from the CPU",
         device());
  }
  std::byte* const first = first_byte(*this);
  if (writable && !is_operand(*this)) expose(*impl.storage);
  return first;
}

void Tensor::require_dtype(DType dtype) const {
  if (dtype != this->dtype()) {
    fail(ErrorKind::dtype, "cannot access the elements of {} as {}", spec(), dtype);
  }
}

}  // namespace weft
