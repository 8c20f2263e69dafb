#include <weft/nn/quantize.h>

#include <algorithm>

#include <weft/memory.h>

#include "core/fail.h"
#include "nn/named_tensors.h"
#include "nn/parameter_forms.h"

namespace weft::nn {
namespace {

bool is_to_be_quantized(const NamedTensors& uses, const QuantizeOptions& options) {
  const NamedTensor& first = uses[0];
  const auto reads_like_first = [&](const NamedTensor& use) {
    return use.weight && use.weight->transposed == first.weight->transposed;
  };
  const auto is_table = [](const NamedTensor& use) { return use.weight->is_table; };
  const auto passes = [&](const NamedTensor& use) { return options.filter(use.name); };
  return !is_stand_in(first.tensor) && std::ranges::all_of(uses, reads_like_first) &&
         (options.embeddings || !std::ranges::all_of(uses, is_table)) &&
         (!options.filter || std::ranges::all_of(uses, passes));
}

/// Returns whether it changed the weight.
bool quantize_in_place(const NamedTensor& item, const BlockFormat& format) {
  const std::string label = fmt::format("quantize '{}'", item.name);
  const OpScope scope(label);
  const Tensor floats = item.tensor.detach();
  const QuantizedTensor rounded =
      weft::quantize(item.weight->transposed ? floats.transpose(-1, -2) : floats, format);
  // The last fallback is f16, which would round a 16-bit weight again and save nothing.
  const DType stored = rounded.data().dtype();
  if (is_floating_point(stored) && size_of(stored) >= size_of(floats.dtype())) return false;
  Weight(item.tensor, *item.weight).assign(rounded);
  return true;
}

}  // namespace

std::vector<std::string> quantize(const Module& module, const BlockFormat& format,
                                  const QuantizeOptions& options) {
  require_replaceable();
  std::vector<NamedTensors> chosen = grouped_by_ties(detail::ModuleAccess::tensors(module));
  std::erase_if(chosen, [&](const auto& uses) { return !is_to_be_quantized(uses, options); });
  std::vector<std::string> changed;
  for (const NamedTensors& uses : chosen) {
    if (!quantize_in_place(uses[0], format)) continue;
    for (const NamedTensor& use : uses) changed.push_back(use.name);
    // Nothing will ask for the floats' memory again, so the allocator's cache should not keep it.
    memory::trim(uses[0].tensor.device());
  }
  return changed;
}

}  // namespace weft::nn
