#include "plan/constant.h"

#include <algorithm>
#include <unordered_map>

#include "core/fail.h"
#include "dispatch/execute.h"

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

struct Registry {
  Mutex mutex;
  std::unordered_map<std::string, std::weak_ptr<Constant>> constants;
  std::size_t size_after_sweep = 0;
};

}  // namespace

std::shared_ptr<Constant> Constant::shared(std::vector<Step> steps, const Tensor& result) {
  Registry& registry = made_once([] { return Registry(); });
  const std::string recipe = recipe_of(steps, result);
  std::shared_ptr<Constant> known;  // It is released outside the lock.
  const std::lock_guard lock(registry.mutex);
  if (registry.constants.size() > 2 * registry.size_after_sweep) {
    std::erase_if(registry.constants, [](const auto& entry) { return entry.second.expired(); });
    registry.size_after_sweep = registry.constants.size();
  }
  std::weak_ptr<Constant>& entry = registry.constants[recipe];
  known = entry.lock();
  if (known && !known->is_kept()) return known;
  std::shared_ptr<Constant> made(new Constant(std::move(steps), result));
  entry = made;
  return made;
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
  const auto with_data = [&](Tensors operands) {
    for (Tensor& operand : operands) {
      if (!operand.defined() || has_data(operand)) continue;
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
}

}  // namespace weft::plan
