#pragma once

#include <vector>

#include "reading/json.h"

namespace weft::models {

/// The rotary embedding that a config asks for, with its scaling for longer texts.
struct Rope {
  /// `trained_length` is the config's max_position_embeddings.
  Rope(const Json& config, std::int64_t head_features, std::int64_t trained_length);

  std::vector<float> frequencies;
  double score_scale = 1;  ///< A further factor on the scores of attention.
  std::int64_t context;
};

}  // namespace weft::models
