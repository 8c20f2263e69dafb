// What a decoder computes, whether a config.json or the metadata of a GGUF file said so.

#pragma once

#include <optional>
#include <vector>

#include <weft/io/gguf.h>

#include <weft/models/loading.h>
#include "networks/transformer/families.h"
#include "networks/transformer/rope.h"
#include "reading/gguf_settings.h"

namespace weft::models::transformer {

inline constexpr std::int64_t max_experts = 1 << 12;

struct Settings {
  std::int64_t layers() const { return std::ssize(slides); }

  const Family* family = nullptr;
  std::int64_t vocabulary = 0;
  std::int64_t context = 0;
  std::int64_t width = 0;
  std::int64_t inner = 0;  ///< Of the MLP, or of one expert.
  double eps = 0;
  Activation activation = nullptr;
  Biases biases;
  bool is_tied = false;  ///< Whether the head is the table of tokens.
  double logit_cap = 0;  ///< Logits become cap * tanh(logit / cap), unless it is 0.

  std::int64_t heads = 0;
  std::int64_t shared_heads = 0;  ///< Of keys and values.
  std::int64_t head_features = 0;
  double scale = 1;              ///< Of the scores of attention.
  bool scales_by_layer = false;  ///< They are also divided by the layer's number, from 1 on.
  double score_cap = 0;          ///< As `logit_cap`.
  std::vector<bool> slides;      ///< For each layer, whether it has the window.
  std::int64_t window = 0;       ///< How many tokens each one sees, with itself.

  RopeSettings rope;
  /// Unless it is 0, layers with the window have a plain rotary embedding with this base.
  double sliding_rope_base = 0;
  /// Whether the rows of queries and keys are ordered so that rotary pairs are neighbours.
  bool is_interleaved = false;

  std::int64_t experts = 0;
  std::int64_t chosen_experts = 0;
  bool normalizes_shares = false;  ///< The shares of the chosen experts add up to 1.
};

/// From the config.json of a folder or a Hub name.
Settings read_folder_settings(const Source& source);

/// From a whole file's metadata and its list of tensors. The rope's divisors are tensors, and so
/// they are left empty.
Settings read_gguf_settings(const GgufSettings& file);

/// The reverse. What llama.cpp would compute otherwise or not load is refused, with `model` in the
/// message.
gguf::Metadata gguf_metadata_for(const Settings& settings, std::string_view model);

/// Each `period`th layer sees all tokens, and the others slide. With 0 all slide.
inline std::vector<bool> slides_with_period(std::int64_t layers, std::int64_t period) {
  std::vector<bool> slides(layers, true);
  for (std::int64_t layer = period; period > 0 && layer <= layers; layer += period)
    slides[layer - 1] = false;
  return slides;
}

}  // namespace weft::models::transformer
