// The weights of a GGUF file, which stay in the formats and layouts that they were read in.

#include <algorithm>
#include <cmath>

#include <weft/ops/elementwise.h>

#include "fail.h"
#include "networks/transformer/checkpoint.h"

namespace weft::models::transformer {
namespace {

/// Ollama keeps a model's image encoder and its projector in the same file as the decoder.
bool is_vision_tensor(std::string_view name) {
  return name.starts_with("v.") || name.starts_with("mm.");
}

}  // namespace

Checkpoint read_gguf_checkpoint(const Source& source, Settings settings) {
  Shapes stored;
  bool is_narrow = false;
  for (const gguf::TensorInfo& tensor : source.gguf_header()->tensors) {
    if (is_vision_tensor(tensor.name)) continue;
    stored[tensor.name] = tensor.shape;
    is_narrow = is_narrow || tensor.format != "f32";
  }
  Shapes wanted;
  for (const TensorEntry& entry : list_tensors(settings)) wanted[entry.gguf_name()] = entry.shape;
  std::map<std::string, std::vector<float>*> divisors;
  RopeSettings& rope = settings.rope;
  if (rope.features > 0 && stored.contains(gguf_divisors)) {
    divisors = {{gguf_divisors, &rope.divisors}};
  } else if (rope.features > 0 &&
             (stored.contains(gguf_short_divisors) || stored.contains(gguf_long_divisors))) {
    divisors = {{gguf_short_divisors, &rope.divisors}, {gguf_long_divisors, &rope.long_divisors}};
  }
  for (const auto& entry : divisors) wanted[entry.first] = {rope.features / 2};
  require_fit(stored, wanted, source.name(), "metadata");

  const auto weights = std::make_shared<std::map<std::string, QuantizedTensor>>();
  for (gguf::NamedWeight& each : source.gguf_weights()) {
    if (wanted.contains(each.name)) weights->emplace(std::move(each.name), std::move(each.weight));
  }
  const auto take = [weights, model = source.name()](const std::string& name, const Shape& shape) {
    const auto node = weights->extract(name);
    // The header was read before the tensors.
    if (!node || node.mapped().shape() != shape)
      fail(ErrorKind::io, "'{}' has changed while it was being read", model);
    return node.mapped();
  };
  for (const auto& [name, values] : divisors) {
    *values = dequantize(take(name, wanted[name])).to_vector<float>();
    if (std::ranges::all_of(*values, [](float x) { return x > 0 && std::isfinite(x); })) continue;
    fail(ErrorKind::format, "'{}': {} should hold positive, finite numbers", source.name(), name);
  }

  const auto take_entry = [take,
                           adds_one = settings.family->norms_add_one](const TensorEntry& entry) {
    const QuantizedTensor value = take(entry.gguf_name(), entry.shape);
    return adds_one && entry.is_norm_weight() ? QuantizedTensor(dequantize(value) - 1) : value;
  };
  return {std::move(settings), take_entry, is_narrow};
}

}  // namespace weft::models::transformer
