// A folder and a GGUF file, as two sources of the same settings and weights.

#pragma once

#include <functional>

#include "networks/transformer/tensors.h"

namespace weft::models::transformer {

/// Its tensors' names and shapes were checked against its settings before any of them was read.
struct Checkpoint {
  Settings settings;
  /// Hands over one of `list_tensors(settings)` in its entry's shape, and forgets it. The values
  /// are those of transformers, except for the order that `Settings::is_interleaved` tells of.
  std::function<QuantizedTensor(const TensorEntry&)> take;
  /// Whether it is a GGUF file that has tensors of other formats than f32.
  bool is_narrow_gguf = false;
};

enum class Reading : std::uint8_t { as_the_source_says, mapped };

/// `settings` are those of its config.json.
Checkpoint read_folder_checkpoint(const Source& source, Settings settings,
                                  Reading reading = Reading::as_the_source_says);

/// `settings` are those of its metadata.
Checkpoint read_gguf_checkpoint(const Source& source, Settings settings);

}  // namespace weft::models::transformer
