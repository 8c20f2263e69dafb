#include "plan/constant.h"

#include <algorithm>
#include <list>
#include <unordered_map>

#include "core/fail.h"
#include "core/fork.h"
#include "core/layout.h"
#include "core/tensor_arena.h"
#include "dispatch/execute.h"
#include "plan/interned.h"

namespace weft::plan {
namespace {

/// The key under which a constant is shared. Captured buffers appear in it by address, which is
/// safe because a live constant keeps them alive, so their addresses cannot be reused.
std::string recipe_of(const std::vector<Step>& steps, const Tensor& result) {
  BufferMap<std::size_t> made;
  Signature signature;
  signature.add(steps.size());
  for (const Step& step : steps) {
    step.add_to(signature);
    for (const Tensor& input : step.in) {
      const std::size_t* number = made.find(buffer_of(input));
      number ? signature.add(true, *number) : signature.add(false, buffer_of(input));
    }
    for (const Tensor& output : step.out) made.try_emplace(buffer_of(output), made.size());
  }
  signature.add(made[buffer_of(result)]);
  return signature.take();
}

}  // namespace

std::shared_ptr<Constant> Constant::shared(std::vector<Step> steps, const Tensor& result) {
  auto& constants = made_once([] { return Interned<Constant>(); });
  return constants.find_or_add(
      recipe_of(steps, result),
      [&] { return std::shared_ptr<Constant>(new Constant(std::move(steps), result)); },
      [](const Constant& known) { return !known.is_kept(); });
}

Constant::Constant(std::vector<Step> steps, Tensor result)
    : steps_(std::move(steps)),
      result_(std::move(result)),
      storage_(impl_of(placeholder(result_.spec())).storage) {
  Buffers known;
  for (const Step& step : steps_) {
    for (const Tensor& input : step.in) {
      if (input.defined() && known.insert(buffer_of(input))) sources_.push_back(buffer_of(input));
    }
    for (const Tensor& output : step.out) known.insert(buffer_of(output));
  }
}

std::uint64_t Constant::source_version() const {
  std::uint64_t sum = 1;
  for (const Buffer source : sources_) sum += source->version.load(std::memory_order_relaxed);
  return sum;
}

void Constant::allocate_together(const std::vector<std::shared_ptr<Constant>>& constants) {
  // Smaller ones come from `malloc`, and fewer would not fill huge pages.
  constexpr std::int64_t least_bytes = 64 << 10;
  constexpr std::int64_t least_total = 4 << 20;
  std::vector<Constant*> chosen;
  std::vector<Spec> specs;
  std::int64_t total = 0;
  for (const std::shared_ptr<Constant>& constant : constants) {
    const std::int64_t bytes = constant->storage_->bytes;
    if (constant->computed_version_ != 0 || bytes < least_bytes) continue;
    if (!constant->result_.device().is_cpu()) continue;
    chosen.push_back(constant.get());
    specs.emplace_back(DType::u8, Shape{bytes});
    total += bytes;
  }
  if (total < least_total) return;
  const std::vector<Tensor> memory = allocate_in_arena(specs);
  for (std::size_t i = 0; i < chosen.size(); ++i) {
    const std::lock_guard lock(chosen[i]->mutex_);
    const NoFork no_fork;
    Storage& storage = *chosen[i]->storage_;
    if (storage.data) continue;
    storage.data = first_byte(memory[i]);
    storage.owner = impl_of(memory[i]).storage;
  }
}

void Constant::refresh() {
  const std::uint64_t version = source_version();
  if (computed_version_ == version) return;
  const std::lock_guard lock(mutex_);
  if (computed_version_ == version) return;
  compute();
  computed_version_ = version;
}

bool Constant::is_stale(const Buffers& stale) const {
  return computed_version_ != source_version() ||
         std::ranges::any_of(sources_, [&](Buffer source) { return stale.contains(source); });
}

void Constant::compute() const {
  if (!storage_->data) {
    Allocation allocation(Allocator::of(result_.device()), storage_->bytes);
    const NoFork no_fork;
    storage_->allocation = std::move(allocation);
    storage_->data = static_cast<std::byte*>(storage_->allocation.data());
  }
  std::unordered_map<Buffer, std::shared_ptr<Storage>> made = {{buffer_of(result_), storage_}};
  std::list<UnpinnedRead> reads;
  const auto with_data = [&](Tensors operands) {
    for (Tensor& operand : operands) {
      if (!operand.defined()) continue;
      if (buffer_of(operand)->is_evictable)
        operand = tensor_on(reads.emplace_back(impl_of(operand).storage).memory(), operand.spec());
      if (has_data(operand)) continue;
      std::shared_ptr<Storage>& storage = made[buffer_of(operand)];
      if (!storage) storage = impl_of(allocate_tensor(operand.spec())).storage;
      operand = tensor_on(storage, operand.spec());
    }
    return operands;
  };
  for (const Step& step : steps_) {
    const OpScope scope(step.caller);
    execute(*step.op, with_data(step.in), with_data(step.out));
  }
  ++storage_->version;
  if (steps_.size() == 1 && steps_[0].op->traits().lossless && !reads.empty())
    replace_source(reads.front());
}

void Constant::replace_source(const UnpinnedRead& source) const {
  const Step& packing = steps_[0];
  const Spec& spec = packing.in[0].spec();
  const bool is_whole =
      is_dense(spec) && spec.numel() * size_of(spec.dtype) == source.memory()->bytes;
  if (packing.in.size() != 1 || !is_whole) return;
  source.allow_eviction([op = packing.op, packed = tensor_on(storage_, result_.spec()),
                         spec](const std::shared_ptr<Storage>& memory) {
    tensor_on(memory, spec).copy_(op->unpacked(packed, spec));
  });
}

}  // namespace weft::plan
