// The models that tests/models/make_data.py wrote.

#pragma once

#include <nlohmann/json.hpp>

#include <weft/io/files.h>

#include "support/scratch_folder.h"

namespace weft::test {

inline std::string tiny(const std::string& name) { return WEFT_TINY_MODELS "/" + name; }

inline nlohmann::json read_json(const std::string& path) {
  return nlohmann::json::parse(std::ifstream(path));
}

/// What Hugging Face's libraries gave.
inline Tensor expected(const std::string& name) {
  return load(tiny("expected.safetensors")).at(name);
}

/// A copy of a model. `patches` has, for each of some JSON files, the members to replace.
class PatchedModel : public ScratchFolder {
 public:
  explicit PatchedModel(const std::string& name,
                        const nlohmann::json& patches = nlohmann::json::object()) {
    std::filesystem::copy(tiny(name), path(), std::filesystem::copy_options::recursive);
    for (const auto& [file, patch] : patches.items()) {
      nlohmann::json content = patch;
      if (std::filesystem::exists(*this / file)) (content = read_json(*this / file)).update(patch);
      std::filesystem::create_directories(std::filesystem::path(*this / file).parent_path());
      write(file, content.dump());
    }
  }
};

}  // namespace weft::test
