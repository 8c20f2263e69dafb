// The models that tests/models/make_data.py wrote.

#pragma once

#include <fstream>
#include <iterator>

#include <weft/io/files.h>
#include <weft/json.h>

#include "support/scratch_folder.h"

namespace weft::test {

inline std::string tiny(const std::string& name) { return WEFT_TINY_MODELS "/" + name; }

inline json::Value read_json(const std::string& path) {
  std::ifstream file(path);
  return json::parse(std::string(std::istreambuf_iterator<char>(file), {}), path);
}

/// The text of a JSON file's object, with the members of `patch` in place of its own.
inline std::string patched_json(const std::string& path, const json::Value& patch) {
  json::Object members = read_json(path).as_object();
  for (const auto& [key, member] : patch.as_object()) members[key] = member;
  return json::Value(std::move(members)).dump();
}

inline std::vector<std::int64_t> integers_in(const json::Value& list) {
  std::vector<std::int64_t> integers;
  integers.reserve(list.size());
  for (const json::Value& item : list.as_array()) integers.push_back(item.as_integer());
  return integers;
}

/// What Hugging Face's libraries gave.
inline Tensor expected(const std::string& name) {
  return load(tiny("expected.safetensors")).at(name);
}

/// A copy of a model. `patches` is JSON that has, for some of its files, the members to replace.
class PatchedModel : public ScratchFolder {
 public:
  explicit PatchedModel(const std::string& name, std::string_view patches = "{}") {
    std::filesystem::copy(tiny(name), path(), std::filesystem::copy_options::recursive);
    const json::Value files = json::parse(patches);
    for (const auto& [file, patch] : files.as_object()) {
      const std::string place = *this / file;
      std::filesystem::create_directories(std::filesystem::path(place).parent_path());
      write(file, std::filesystem::exists(place) ? patched_json(place, patch) : patch.dump());
    }
  }
  /// With the members of one file.
  PatchedModel(const std::string& name, const std::string& file, const std::string& patch)
      : PatchedModel(name, '{' + json::quote(file) + ':' + patch + '}') {}
};

}  // namespace weft::test
