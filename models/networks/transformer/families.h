// The families of decoders. All run on one layer, and differ only in what this table says.

#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>

#include <weft/models/json.h>

namespace weft::models::transformer {

/// What a module with a weight does in the network.
enum class Part : std::uint8_t {
  tokens,
  positions,
  final_norm,
  head,
  // The others are in each layer.
  attention_norm,
  query,
  key,
  value,
  query_key_value,
  query_norm,
  key_norm,
  attention_output,
  after_attention_norm,
  mlp_norm,
  router,
  gate,
  up,
  gate_up,
  down,
  after_mlp_norm,
};

struct NamedPart {
  Part part;
  std::string_view name;  ///< In transformers, within a layer.
};

/// What transformers calls the modules around the layers.
struct OuterNames {
  std::string_view body = "model";
  std::string_view tokens = "embed_tokens";
  std::string_view positions = {};  ///< Without this table, positions are rotary.
  std::string_view layers = "layers";
  std::string_view norm = "norm";
};

/// Which projections have a bias.
struct Biases {
  bool attention_input = false;
  bool attention_output = false;
  bool mlp = false;
};

struct Family {
  std::string_view model_type;    ///< In config.json.
  std::string_view architecture;  ///< In GGUF files.
  OuterNames names = {};
  /// The parts that a layer has, in transformers' order, as groups that families share.
  std::array<std::span<const NamedPart>, 4> layer;
  /// JSON with each key of config.json that the family reads, and transformers' default for it.
  std::string_view config;
  /// Those that it has whatever its config says.
  Biases biases = {};

  /// Its norms subtract the mean and have a bias. Otherwise they are RMS norms.
  bool has_layer_norms = false;
  /// Its norms multiply by one plus their weight. GGUF files hold that sum.
  bool norms_add_one = false;
  /// Embeddings are multiplied by the square root of the width.
  bool scales_embeddings = false;
  /// Transformers stores the matrices of its layers as [in, out].
  bool is_transposed = false;
  /// GGUF files order the rows of queries and keys so that rotary pairs are neighbours.
  bool is_interleaved_in_gguf = false;
  /// Its model with this many layers scales queries as if a head had width / heads features. GGUF
  /// has no key for that.
  std::int64_t layers_with_other_scale = 0;

  Json defaults() const;
  bool has(Part part) const;
  bool is_rotary() const { return names.positions.empty(); }
};

/// Of those that share an architecture, GGUF files get the first.
std::span<const Family> all_families();

}  // namespace weft::models::transformer
