#include "nn/module_load.h"

#include <algorithm>

#include <weft/grad_mode.h>

#include "core/fail.h"
#include "cpu/quantized/layout.h"
#include "nn/loading.h"
#include "nn/parameter_forms.h"

namespace weft::nn {
namespace {

Shape shape_of_blocks(const Tensor& parameter, bool transposed) {
  return transposed ? with_matrices_transposed(parameter.shape()) : parameter.shape();
}

}  // namespace

std::string ModuleLoad::Slot::key(const NamedTensor& use) const {
  return format ? name_of_blocks(use.name, format->name()) : use.name;
}

ModuleLoad::ModuleLoad(const Module& module, const StateDict& source, const LoadOptions& options)
    : source_(source), assign_(options.assign) {
  NamedTensors all = detail::ModuleAccess::tensors(module);
  std::erase_if(all, [](const NamedTensor& item) { return !item.options.persistent; });
  for (NamedTensors& uses : grouped_by_ties(all)) {
    const Slot& slot = slots_.emplace_back(slot_for(std::move(uses)));
    for (const NamedTensor& use : slot.uses) targets_[slot.key(use)] = slot.target;
  }
}

std::optional<BlockFormat> ModuleLoad::format_in_source(const NamedTensor& use) const {
  const auto has = [&](std::string_view format) {
    return source_.contains(name_of_blocks(use.name, format));
  };
  // A user's format is known only to a weight that has it.
  const Blocks* blocks = blocks_of(use.tensor);
  if (blocks && has(blocks->weight.format().name())) return blocks->weight.format();
  if (!use.weight) return {};
  for (const cpu::BlockLayout& layout : cpu::block_layouts) {
    if (has(layout.name)) return BlockFormat::named(layout.name);
  }
  return {};
}

ModuleLoad::Slot ModuleLoad::slot_for(NamedTensors uses) const {
  Slot slot = {std::move(uses)};
  const Tensor& tensor = slot.uses[0].tensor;
  const Blocks* blocks = blocks_of(tensor);
  const auto with_elements = std::ranges::find_if(
      slot.uses, [&](const NamedTensor& use) { return source_.contains(use.name); });
  if (with_elements != slot.uses.end()) {
    const Tensor& value = source_.at(with_elements->name);
    const bool is_widened = is_narrow(tensor) && value.defined() && value.dtype() != tensor.dtype();
    slot.target = blocks || is_widened
                      ? placeholder(Spec(Weight(tensor).dtype(), tensor.shape(), tensor.device()))
                      : tensor;
    return slot;
  }

  for (const NamedTensor& use : slot.uses) {
    if (slot.format) break;
    slot.format = format_in_source(use);
    slot.transposed = blocks ? blocks->transposed : use.weight && use.weight->transposed;
  }
  if (!slot.format && blocks) slot.format = blocks->weight.format();
  slot.target = tensor;
  if (slot.format) {
    Shape shape = shape_of_blocks(tensor, slot.transposed);
    if (shape.back() % slot.format->block_size() != 0) {
      fail(ErrorKind::shape, "'{}' has rows of {} elements, so it cannot take blocks of {}",
           slot.uses[0].name, shape.back(), slot.format->name());
    }
    shape.back() = shape.back() / slot.format->block_size() * slot.format->block_bytes();
    slot.target = placeholder(Spec(DType::u8, shape, tensor.device()));
  }
  return slot;
}

Tensor ModuleLoad::replacement(const Slot& slot, const std::string& key, Tensor value) const {
  const Tensor& tensor = slot.uses[0].tensor;
  const DType dtype = Weight(tensor).dtype();
  const Shape shape = shape_of_blocks(tensor, slot.transposed);
  if (slot.format && !assign_) value = QuantizedTensor(*slot.format, shape, value).packed().data();
  if (!assign_ && value.shares_storage(source_.at(key))) value = value.clone();
  if (slot.format) {
    return parameter_from({QuantizedTensor(*slot.format, shape, value), slot.transposed}, dtype);
  }
  const bool stays_narrow = !is_plain(tensor) && size_of(value.dtype()) == 2;
  return stays_narrow ? standing_for(value, dtype) : value;
}

void ModuleLoad::prepare(const StateDict& values) {
  const NoGrad no_grad;
  for (const Slot& slot : slots_) {
    const auto given = std::ranges::find_if(
        slot.uses, [&](const NamedTensor& use) { return values.contains(slot.key(use)); });
    if (given == slot.uses.end()) continue;
    const std::string key = slot.key(*given);
    if (!assign_ && slot.target.is_same(given->tensor)) {
      copies_[key] = values.at(key);
      continue;
    }
    require_replaceable();
    const Tensor value = replacement(slot, key, values.at(key));
    for (const NamedTensor& use : slot.uses) replacements_.emplace_back(use.tensor, value);
  }
}

void ModuleLoad::commit() const {
  commit_load(targets_, copies_);
  for (const auto& [tensor, value] : replacements_) replace_parameter(tensor, value);
}

}  // namespace weft::nn
