#include "io/shards.h"

#include <weft/json.h>

#include "io/damage.h"
#include "io/listing.h"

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

  Index entries;
  std::string name;
  int depth = 0;
  bool in_map = false;
  bool has_map = false;
};

void require_index_size(std::uint64_t bytes) {
  if (bytes > max_header_bytes)
    refuse("it is JSON of {} bytes, and the limit for an index is {}", bytes, max_header_bytes);
}

}  // namespace

Index read_index(std::string_view json) {
  require_index_size(json.size());
  IndexReader reader;
  if (const auto fault = json::scan(json, reader)) refuse("it {}", *fault);
  if (!reader.has_map) refuse("it is JSON without a weight_map, and so no index of shards");
  return std::move(reader.entries);
}

Index read_index(const InputFile& file) {
  require_index_size(file.size());
  return read_index(file.read(0, file.size()));
}

}  // namespace weft::shards
