// The tensors that a decoder has, with their names and shapes in folders and in GGUF files.

#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "networks/transformer/settings.h"

namespace weft::models::transformer {

/// How a tensor is used, which decides whether it may be stored in fewer bits.
enum class Use : std::uint8_t {
  plain,   ///< It may not: a norm's weight, a bias or a router.
  table,   ///< Its rows are looked up.
  matrix,  ///< It is multiplied by. With experts it has an axis for those first.
};

struct TensorEntry {
  std::string name() const { return module + (is_bias ? ".bias" : ".weight"); }
  std::string gguf_name() const { return gguf_module + (is_bias ? ".bias" : ".weight"); }
  /// Whether its first axis holds features that the rotary embedding turns.
  bool is_turned() const { return part == Part::query || part == Part::key; }
  bool is_norm_weight() const { return shape.size() == 1 && !is_bias; }

  Part part;
  std::optional<std::int64_t> layer;
  std::string module;  ///< As in transformers.
  std::string gguf_module;
  Use use;
  Shape shape;                 ///< A matrix is [out, in].
  bool is_transposed = false;  ///< Whether transformers has it as [in, out].
  bool is_bias = false;
};

/// In transformers' order, in which a bias follows its weight.
std::vector<TensorEntry> list_tensors(const Settings& settings);

// The tensors in which GGUF files keep a rope's divisors.
inline constexpr const char* gguf_divisors = "rope_freqs.weight";
inline constexpr const char* gguf_short_divisors = "rope_factors_short.weight";
inline constexpr const char* gguf_long_divisors = "rope_factors_long.weight";

using Shapes = std::map<std::string, Shape>;

/// Reports all tensors that are missing, unexpected or misshapen. `settings` names what asks for
/// the `wanted` ones.
void require_fit(const Shapes& stored, const Shapes& wanted, std::string_view model,
                 std::string_view settings);

}  // namespace weft::models::transformer
