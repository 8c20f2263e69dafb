#include "io/shards.h"

#include <nlohmann/json.hpp>

#include "core/arithmetic.h"
#include "io/atomic_file.h"
#include "io/damage.h"
#include "io/listing.h"
#include "io/safetensors_file.h"

namespace weft::shards {
namespace {

using Json = nlohmann::json;

/// Takes the JSON parser's events, which keeps the order and builds no tree.
struct IndexReader {
  bool start_object(std::size_t) {
    if (depth == 1 && in_map) return has_map = descend();
    return other_value() && descend();
  }
  bool start_array(std::size_t) { return other_value() && descend(); }
  bool end_object() { return --depth >= 0; }
  bool end_array() { return --depth >= 0; }

  bool key(std::string& text) {
    if (depth == 1) in_map = text == "weight_map";
    name = text;
    return true;
  }
  bool string(std::string& file) {
    if (depth != 2 || !in_map) return other_value();
    if (file.empty() || file.find_first_of(std::string_view("/\\\0", 3)) != std::string::npos) {
      refuse("it names the shard {:.200?}, which is not a file beside it", file);
    }
    entries.emplace_back(name, file);
    return true;
  }
  bool null() const { return other_value(); }
  bool boolean(bool) const { return other_value(); }
  bool number_unsigned(std::uint64_t) const { return other_value(); }
  bool number_integer(std::int64_t) const { return other_value(); }
  bool number_float(double, const std::string&) const { return other_value(); }
  bool binary(Json::binary_t&) const { return other_value(); }
  static bool parse_error(std::size_t position, const std::string&, const Json::exception&) {
    refuse("it is not valid JSON, near byte {}", position);
  }

  bool descend() {
    if (++depth > max_nesting) refuse("it nests more than {} levels deep", max_nesting);
    return true;
  }
  bool other_value() const {
    if (in_map) refuse("its weight_map is not an object of file names");
    return true;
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
  Json::sax_parse(json.begin(), json.end(), &reader);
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
  std::vector<std::unique_ptr<AtomicFile>> files;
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
  files.push_back(std::make_unique<AtomicFile>(path));
  files.back()->write(
      fmt::format("{{\n  \"metadata\": {{\"total_size\": {}}},\n  \"weight_map\": {{{}\n  }}\n}}\n",
                  total, map));
  for (const std::unique_ptr<AtomicFile>& file : files) file->commit();
}

}  // namespace weft::shards
