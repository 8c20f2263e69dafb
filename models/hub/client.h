// Requests to the Hub about one model, repeated while the failure may pass.

#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include <weft/models/source.h>

#include "hub/http.h"

namespace weft::models::hub {

/// Whether it can be one step of a path, and needs no escaping in a URL.
bool is_plain(std::string_view word);

/// What the Hub says of a file.
struct Metadata {
  enum class State : std::uint8_t { present, absent, no_revision, failed };

  State state = State::failed;
  std::string file = {};
  std::string revision = {};
  /// Empty for an absent file unless the answer is surely the Hub's own, and not a proxy's.
  std::string commit = {};
  std::string etag = {};
  std::int64_t size = 0;     ///< 0 if it is unknown.
  std::string failure = {};  ///< The message for the user, if it is neither present nor absent.
};

/// What the Hub says of a revision.
struct GgufList {
  std::string commit = {};
  std::vector<std::string> files = {};  ///< Its GGUF files.
  bool is_unknown_revision = false;
  std::string failure = {};  ///< The message for the user, if no list came.
};

class Client {
 public:
  Client(std::string name, SourceOptions options);

  /// Unless it `is_patient`, it makes one short attempt.
  Metadata ask(const std::string& revision, const std::string& file, bool is_patient) const;
  GgufList list(const std::string& revision, bool is_patient) const;

  /// The bytes go to `temporary`, which becomes `blob` once it is whole and has the right hash.
  void download(const Metadata& metadata, const std::filesystem::path& temporary,
                const std::filesystem::path& blob) const;

 private:
  http::Request request_for(const std::string& revision, const std::string& file) const;
  std::string describe_failure(const http::Request& request, const http::Response& response,
                               const std::string& file) const;

  std::string name_;
  SourceOptions options_;
};

}  // namespace weft::models::hub
