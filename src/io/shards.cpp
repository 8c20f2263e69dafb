#include "io/shards.h"

#include <weft/json.h>

#include <weft/os.h>
#include "core/arithmetic.h"
#include "io/damage.h"
#include "io/listing.h"
#include "io/safetensors_file.h"

namespace weft::shards {
namespace {

/// Takes the JSON parser's events, which keeps the order and builds no tree.
struct IndexReader final : json::Handler {
  void start_object() override {
    if (depth == 1 && in_map) {
      has_map = true;
    } else {
      other_value();
    }
    ++depth;
  }
  void start_array() override {
    other_value();
    ++depth;
  }
  void end_object() override { --depth; }
  void end_array() override { --depth; }

  void key(std::string_view text) override {
    if (depth == 1) in_map = text == "weight_map";
    name = text;
  }
  void string(std::string_view file) override {
    if (depth != 2 || !in_map) return other_value();
    if (file.empty() || file.find_first_of(std::string_view("/\\\0", 3)) != std::string::npos) {
      refuse("it names the shard {:.200?}, which is not a file beside it", file);
    }
    entries.emplace_back(name, file);
  }
  void scalar(json::Value&&) override { other_value(); }

  void other_value() const {
    if (in_map) refuse("its weight_map is not an object of file names");
  }

  std::vector<std::pair<std::string, std::string>> entries;
  std::string name;
  int depth = 0;
  bool in_map = false;
  bool has_map = false;
};

}  // namespace

std::vector<std::pair<std::string, std::string>> read_index(std::string_view json) {
  if (json.size() > max_header_bytes) {
    refuse("it is JSON of {} bytes, and the limit for an index is {}", json.size(),
           max_header_bytes);
  }
  IndexReader reader;
  if (const auto fault = json::scan(json, reader)) refuse("it {}", *fault);
  if (!reader.has_map) refuse("it is JSON without a weight_map, and so no index of shards");
  return std::move(reader.entries);
}

void save(const std::string& path, const StateDict& tensors, const FileOptions& options) {
  if (options.max_shard_bytes < 1) {
    fail(ErrorKind::argument, "expected a positive max_shard_bytes, got {}",
         options.max_shard_bytes);
  }
  std::vector<StateDict> parts;
  std::int64_t total = 0;
  std::int64_t room = 0;
  for (const auto& [name, tensor] : tensors) {
    const std::int64_t bytes = checked_mul(tensor.numel(), size_of(tensor.dtype()));
    if (parts.empty() || bytes > room) {
      parts.emplace_back();
      room = options.max_shard_bytes;
    }
    parts.back()[name] = tensor;
    room -= bytes;
    total = checked_add(total, bytes);
  }

  // The old shards stay whole until all the new ones have been written.
  const std::string stem = path.substr(0, path.size() - suffix.size());
  std::vector<std::unique_ptr<os::AtomicFile>> files;
  std::string map;
  for (const StateDict& part : parts) {
    const std::string shard =
        fmt::format("{}-{:05}-of-{:05}.safetensors", stem, files.size() + 1, parts.size());
    files.push_back(safetensors::write_uncommitted(shard, part, options.metadata));
    for (const auto& entry : part) {
      map += fmt::format("{}\n    {}: {}", map.empty() ? "" : ",",
                         safetensors::json_string(entry.first),
                         safetensors::json_string(shard.substr(shard.rfind('/') + 1)));
    }
  }
  files.push_back(std::make_unique<os::AtomicFile>(path));
  files.back()->write(
      fmt::format("{{\n  \"metadata\": {{\"total_size\": {}}},\n  \"weight_map\": {{{}\n  }}\n}}\n",
                  total, map));
  for (const std::unique_ptr<os::AtomicFile>& file : files) file->commit();
}

}  // namespace weft::shards
