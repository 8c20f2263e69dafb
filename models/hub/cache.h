// A model's folder in the standard cache, which weft shares with the Python clients:
//
//   models--OWNER--NAME/refs/REVISION           the commit that a branch or tag stood for
//                       blobs/ETAG              the content of a file
//                       snapshots/COMMIT/FILE   a link to that
//                       .no_exist/COMMIT/FILE   says that the commit has no such file
//                       trees/COMMIT.json       lists the commit's files; weft only reads it
//                       .weft.gguf/COMMIT.json  lists the commit's GGUF files
//                       .weft.lock              held by whoever adds a file

#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "hub/client.h"

namespace weft::models::hub {

/// All of its files come from the commit of the first.
class Cache {
 public:
  Cache(const std::string& name, std::string revision);

  const std::filesystem::path& folder() const { return folder_; }
  /// Empty until something is cached, unless the revision is a commit.
  std::string commit() const;
  bool has_snapshot() const;

  std::optional<std::string> find(const std::string& file) const;
  bool is_known_absent(const std::string& file) const;
  /// Whether the cache shows that the model has the file, even if the content is missing.
  bool is_known_present(const std::string& file) const;

  /// Downloads a file that is present, or notes one that is absent. Returns false if another
  /// process has meanwhile settled on a different commit.
  bool add(const Metadata& metadata, const Client& client) const;

  /// All GGUF files of the commit, if they have been noted.
  std::optional<std::vector<std::string>> gguf_list() const;
  void note(const GgufList& list) const;
  /// Those that have been downloaded.
  std::vector<std::string> cached_gguf_files() const;

 private:
  /// `part` is "snapshots" or ".no_exist". Empty if no commit is known.
  std::filesystem::path place_in(const char* part, const std::string& file) const;
  void add_content(const Metadata& metadata, const Client& client, bool is_locked) const;
  void note_commit(const std::string& commit) const;

  std::string revision_;
  std::filesystem::path folder_;
};

}  // namespace weft::models::hub
