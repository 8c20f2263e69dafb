// The index of a checkpoint that is cut into several files:
//
//   {"metadata": {"total_size": 24}, "weight_map": {"name": "model-00001-of-00002.safetensors"}}

#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <weft/io/files.h>

#include "io/input_file.h"

namespace weft::shards {

inline constexpr std::string_view suffix = ".safetensors.index.json";

/// The name of each tensor, and of the file beside the index that holds it.
using Index = std::vector<std::pair<std::string, std::string>>;

// These two throw `Damage`.
Index read_index(std::string_view json);
Index read_index(const InputFile& file);

/// Writes the shards and their index, whose path ends in `suffix`. At every moment the index names
/// a whole set, and a shard is never changed while the index names it.
void save(const std::string& path, const StateDict& tensors, const FileOptions& options);

}  // namespace weft::shards
