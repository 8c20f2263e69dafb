// The families of text encoders. All run on one network, and differ only in what this table says.

#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include <weft/models/transformer_layer.h>

namespace weft::models::text_encoder {

/// What a config says, in the same terms for all families.
struct Settings {
  std::int64_t vocabulary = 0;
  std::int64_t positions = 0;  ///< The rows of their table, or the longest text without one.
  std::int64_t types = 0;
  std::int64_t buckets = 0;  ///< Of the relative position bias.
  std::optional<std::int64_t> padding_id = {};
  /// Positions count from one past `padding_id` and pass over the padding, as in RoBERTa.
  bool skips_padding = false;
  double embedding_dropout = 0;
  std::vector<LayerSettings> layers = {};

  // The heads.

  Activation head_activation = nullptr;
  bool head_has_bias = true;     ///< In its dense layer. The last layer always has one.
  bool head_takes_mean = false;  ///< A text's state is the mean of its tokens', and not the first.
  double text_dropout = 0;
  double token_dropout = 0;
  double span_dropout = 0;

  std::int64_t width() const { return layers[0].width; }
  std::int64_t first_position() const { return skips_padding ? *padding_id + 1 : 0; }
  std::int64_t max_length() const { return positions - first_position(); }
};

/// What transformers calls the modules around the layers, within the body. One without a name is
/// left out.
struct BodyNames {
  std::string_view tokens = "embeddings.word_embeddings";
  std::string_view positions = "embeddings.position_embeddings";
  std::string_view types = {};
  std::string_view embedding_norm = "embeddings.LayerNorm";
  std::string_view layers = "encoder.layer";
  std::string_view relative_bias = {};
  std::string_view final_norm = {};
};

/// A head is `output(dropout(norm(activation(dense(x)))))`, without the parts that have no name.
struct HeadNames {
  std::string_view dense = {};
  std::string_view norm = {};
  std::string_view output = "classifier";
  bool drops_input = false;  ///< Its dropout applies to `x` too.
};

struct Family {
  std::string_view model_type;  ///< In config.json.
  std::string_view class_name;  ///< The start of its classes' names in transformers.
  std::string_view body;        ///< The name of the body in a model with a head.
  Settings (*read)(const Json& config);
  BodyNames names = {};
  LayerNames layer = {};
  /// Its first layer has no norm before attention, since the embeddings have just had one.
  bool skips_first_norm = false;
  HeadNames text_head = {};
  HeadNames token_head = {};
  HeadNames span_head = {.output = "qa_outputs"};
};

/// Null if there is none.
const Family* find_family(std::string_view model_type);

std::vector<std::string_view> all_model_types();

}  // namespace weft::models::text_encoder
