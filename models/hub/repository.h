// Decides when a model's file is taken from the cache, fetched from the Hub, or counted as absent.
//
// A cache that others filled may have no record of the files that a model lacks. So when the Hub
// can't be asked, a file without a record counts as absent. That is safe because the optional files
// are fetched before the weights: a download that was interrupted lacks those, and does not load.

#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include <weft/models/source.h>

#include "hub/cache.h"
#include "hub/client.h"

namespace weft::models::hub {

/// The files that hold a model's weights or list their shards, in the order of preference.
constexpr std::array<const char*, 4> weight_files = {
    "model.safetensors", "model.safetensors.index.json", "pytorch_model.bin",
    "pytorch_model.bin.index.json"};

/// The shards that one of `weight_files` lists, if it is an index.
std::set<std::string> shards_of(const std::string& path);

/// Whether it has the form `name` or `owner/name`.
bool is_model_name(std::string_view name);

enum class Lookup : std::uint8_t {
  cache_only,
  optional,  ///< A failure of the Hub may count as the file's absence.
  required,  ///< A failure of the Hub is an error.
};

class Repository {
 public:
  Repository(const std::string& name, const SourceOptions& options);

  /// Asks the Hub only about a file of which the cache has no record.
  std::optional<std::string> find(const std::string& file, Lookup lookup) const;

  /// Asks the Hub only once for a commit. Where it is not asked, or a failure may pass for the
  /// files' absence, they are those in the cache.
  std::vector<std::string> gguf_files(Lookup lookup) const;

 private:
  bool has_weights() const;
  /// `lookup` is not `cache_only`.
  void fetch(const std::string& file, Lookup lookup) const;
  void fetch_optional_files_for(const std::string& file) const;
  /// About the cached commit, if there is one.
  Metadata ask(const std::string& file, bool is_patient) const;
  GgufList list(bool is_patient) const;
  std::string describe_lost_commit() const;

  std::string name_;
  std::string revision_;
  Cache cache_;
  Client client_;
};

}  // namespace weft::models::hub
