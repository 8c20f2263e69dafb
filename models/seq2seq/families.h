// The families of encoder-decoders: what their checkpoints call each part, and their settings.

#pragma once

#include <cstdint>
#include <string_view>

#include <weft/models/transformer_layer.h>

namespace weft::models::seq2seq {

/// Dotted names within the encoder or the decoder. A part without a name is left out.
struct StackNames {
  std::string_view layers;
  LayerNames layer;
  std::string_view positions = {};
  std::string_view relative_bias = {};
  std::string_view embedding_norm = {};
  std::string_view final_norm = {};
};

struct StackSettings {
  std::int64_t layers = 0;
  LayerSettings layer = {};
  std::int64_t max_length = 0;
  /// The rows of the table of positions before that of the first token.
  std::int64_t position_offset = 0;
  std::int64_t relative_buckets = 0;
  std::int64_t relative_distance = 0;
  double embedding_dropout = 0;
  double final_dropout = 0;
  double layerdrop = 0;  ///< The probability that training skips a layer.
};

struct Settings {
  StackSettings encoder = {};
  StackSettings decoder = {};
  std::int64_t vocabulary = 0;
  /// Unless it is 0, the encoder takes spectrograms with so many bands, and no tokens.
  std::int64_t mel_bands = 0;
  double embedding_scale = 1;
  double output_scale = 1;  ///< It multiplies the decoder's states before the head.
  bool must_have_own_head = false;
  std::int64_t start_token = 0;  ///< The decoder's.
  std::int64_t pad_token = 0;
};

struct Family {
  std::string_view model_type;
  std::string_view class_name;  ///< In transformers.
  /// The start of the names of all but the head. A checkpoint of the bare body lacks it.
  std::string_view prefix;
  std::string_view tokens;
  std::string_view head;
  std::string_view head_bias;  ///< A buffer of [1, vocabulary].
  StackNames encoder;
  StackNames decoder;
  Settings (*read_settings)(const Json& config);
};

/// With the names for the config's kind of feed-forward block.
Family family_of(const Json& config);

}  // namespace weft::models::seq2seq
