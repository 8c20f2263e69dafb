#pragma once

#include <cstdint>

#include <weft/tensor.h>

#include "reading/json.h"

namespace weft::models {

/// The rotary embedding that a config asks for, with its scaling for longer texts.
class Rope {
 public:
  /// `trained_length` is the config's max_position_embeddings.
  Rope(const Json& config, std::int64_t head_features, std::int64_t trained_length);

  /// Those for the newest tokens of a text, on the device of its length.
  Tensor frequencies(const Tensor& text_length) const;

  double score_scale = 1;  ///< A further factor on the scores of attention.
  std::int64_t context;

 private:
  // These are no buffers of a module, since they must stay f32 when that is converted.
  Tensor frequencies_;
  Tensor dynamic_powers_;  // Of the stretch, for each pair. Only dynamic scaling has them.
  double factor_ = 1;
  double trained_length_;
};

}  // namespace weft::models
