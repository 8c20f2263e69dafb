// A model's folder in the standard cache, which weft shares with the Python clients:
//
//   models--OWNER--NAME/refs/REVISION           the commit that a branch or tag stood for
//                       blobs/ETAG              the content of a file
//                       snapshots/COMMIT/FILE   a link to that
//                       .no_exist/COMMIT/FILE   says that the commit has no such file

#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include <weft/models/source.h>

#include "hub/http.h"

namespace weft::models::hub {

/// Whether it has the form `name` or `owner/name`.
bool is_model_name(std::string_view name);

class CachedModel {
 public:
  CachedModel(std::string name, SourceOptions options);

  /// Asks the Hub only about a file of which the cache knows nothing. All files come from the
  /// commit of the first.
  std::optional<std::string> find(const std::string& file) const;

 private:
  std::string known_commit() const;
  bool knows_of(const std::string& file) const;
  void fetch(const std::string& file) const;
  /// Returns false if the revision has moved on from the known commit.
  bool fetch_at(const std::string& revision, const std::string& file) const;
  void download(const http::Request& request, const http::Response& facts, const std::string& file,
                const std::filesystem::path& blob) const;
  [[noreturn]] void fail_with(long status, const std::string& file) const;
  void note_commit(const std::string& commit) const;

  std::string name_;
  SourceOptions options_;
  std::filesystem::path folder_;
};

}  // namespace weft::models::hub
