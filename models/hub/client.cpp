#include "hub/client.h"

#include <algorithm>
#include <charconv>
#include <chrono>
#include <memory>
#include <thread>
#include <utility>

#include <weft/os.h>

#include <weft/models/json.h>
#include "fail.h"
#include "hub/checksum.h"
#include "hub/environment.h"
#include "hub/gguf_choice.h"

namespace weft::models::hub {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t max_list_bytes = 20'000'000;

/// Without an entity tag's marks. One that could be no file's name counts as absent.
std::string plain_header(const http::Response& response, const std::string& name) {
  std::string value = response.header(name);
  if (value.starts_with("W/")) value.erase(0, 2);
  std::erase(value, '"');
  return is_plain(value) ? value : "";
}

/// The number that follows the first `mark` in the text, or else 0.
std::int64_t number_after(std::string_view mark, std::string_view text) {
  std::int64_t number = 0;
  if (const std::size_t place = text.find(mark); place != std::string_view::npos)
    std::from_chars(text.data() + place + mark.size(), text.data() + text.size(), number);
  return std::max<std::int64_t>(number, 0);
}

/// Exponential backoff between the tries of a request.
class Backoff {
 public:
  explicit Backoff(std::chrono::milliseconds first_wait) : first_wait_(first_wait) {}

  /// Waits for the next try, or returns false if there is to be none.
  bool wait_after(const http::Response& response) {
    std::chrono::seconds asked = std::max(response.retry_after, std::chrono::seconds(0));
    // As in `RateLimit: "resolvers";r=0;t=55`, where no request remains for 55 seconds.
    if (const std::string limit = response.header("ratelimit");
        response.status == 429 && number_after("r=", limit) == 0) {
      asked = std::max(asked, std::chrono::seconds(number_after("t=", limit)));
    }
    if (retries_ == max_retries || asked > longest_wait) return false;
    const int factor = 1 << std::min(retries_++, 3);
    std::this_thread::sleep_for(std::max<std::chrono::milliseconds>(first_wait_ * factor, asked));
    return true;
  }

  void reset() { retries_ = 0; }

 private:
  static constexpr int max_retries = 5;
  /// The Hub counts requests over five minutes.
  static constexpr std::chrono::seconds longest_wait{300};

  std::chrono::milliseconds first_wait_;
  int retries_ = 0;
};

/// A file that arrives over one connection or several.
class PartialFile {
 public:
  PartialFile(const Metadata& metadata, const fs::path& temporary, const fs::path& blob)
      : progress_{metadata.file, 0, metadata.size}, temporary_(temporary), blob_(blob) {
    clear();
  }

  const Download& progress() const { return progress_; }
  /// Whether the size is known, and reached.
  bool is_full() const {
    return progress_.total_bytes > 0 && progress_.bytes == progress_.total_bytes;
  }

  void clear() {
    file_.reset();
    file_ = std::make_unique<os::AtomicFile>(
        blob_, os::AtomicFileOptions{.temporary = temporary_, .respect_existing = false});
    progress_.bytes = 0;
  }

  /// Prepares for the answer's body, and returns whether that can be appended.
  bool accept(const http::Response& response) {
    // A server may ignore the range that was asked for, and send the whole file.
    const std::string range = response.status == 206 ? response.header("content-range") : "";
    const std::int64_t first = number_after("bytes ", range);
    if (first != progress_.bytes) clear();
    if (progress_.total_bytes == 0) progress_.total_bytes = number_after("/", range);
    return first == progress_.bytes;
  }

  /// Returns false, and starts afresh, if the file would outgrow its size.
  bool append(std::string_view bytes) {
    if (progress_.total_bytes > 0 && std::ssize(bytes) > progress_.total_bytes - progress_.bytes) {
      clear();
      return false;
    }
    file_->write(bytes);
    progress_.bytes += std::ssize(bytes);
    return true;
  }

  void commit() { file_->commit(); }

 private:
  Download progress_;
  std::string temporary_;
  std::string blob_;
  std::unique_ptr<os::AtomicFile> file_;
};

}  // namespace

bool is_plain(std::string_view word) {
  return !word.empty() && word.size() <= 128 && word[0] != '.' && http::escape(word, "._-") == word;
}

Client::Client(std::string name, SourceOptions options)
    : name_(std::move(name)), options_(std::move(options)) {}

Metadata Client::ask(const std::string& revision, const std::string& file, bool is_patient) const {
  http::Request request = request_for(revision, file);
  if (!is_patient) request.patience_seconds = short_patience_seconds();
  // For a large file the Hub sends what is needed with a redirect to where that is stored.
  const auto attempt = [&] { return http::head(request, "x-linked-etag"); };
  http::Response response = attempt();
  Backoff backoff(options_.retry_wait);
  while (is_patient && response.is_transient && backoff.wait_after(response)) response = attempt();

  Metadata metadata;
  metadata.file = file;
  metadata.revision = revision;
  const std::string code = response.header("x-error-code");
  const std::string commit = plain_header(response, "x-repo-commit");
  const std::string etag =
      plain_header(response, response.headers.contains("x-linked-etag") ? "x-linked-etag" : "etag");
  if (code == "RevisionNotFound") {
    metadata.state = Metadata::State::no_revision;
    metadata.failure = fmt::format("'{}' has no revision '{}'", name_, revision);
  } else if (response.error.empty() && response.status == 404 && code != "RepoNotFound") {
    metadata.state = Metadata::State::absent;
    if (code == "EntryNotFound") metadata.commit = commit;
  } else if (!response.error.empty() || response.status >= 400) {
    metadata.failure = describe_failure(request, response, file);
  } else if (commit.empty() || etag.empty()) {
    metadata.failure =
        fmt::format("{} names no commit or ETag, and so is no Hugging Face Hub", request.url);
  } else {
    metadata.state = Metadata::State::present;
    metadata.commit = commit;
    metadata.etag = etag;
    const bool has_length = response.status == 200 && !response.headers.contains("x-linked-size") &&
                            !response.headers.contains("content-encoding");
    metadata.size =
        number_after("", response.header(has_length ? "content-length" : "x-linked-size"));
  }
  return metadata;
}

GgufList Client::list(const std::string& revision, bool is_patient) const {
  http::Request request = request_for(revision, "");
  request.url =
      fmt::format("{}/api/models/{}/revision/{}", endpoint(), name_, http::escape(revision, "._-"));
  if (!is_patient) request.patience_seconds = short_patience_seconds();
  std::string body;
  const auto take = [&](std::string_view bytes) {
    return body.append(bytes).size() <= max_list_bytes;
  };
  const auto attempt = [&] {
    body.clear();
    return http::get(request, {[](const http::Response&) { return true; }, take});
  };
  http::Response response = attempt();
  Backoff backoff(options_.retry_wait);
  while (is_patient && response.is_transient && backoff.wait_after(response)) response = attempt();

  GgufList answer;
  if (response.header("x-error-code") == "RevisionNotFound") {
    answer.is_unknown_revision = true;
    answer.failure = fmt::format("'{}' has no revision '{}'", name_, revision);
  } else if (!response.error.empty() || response.status != 200) {
    answer.failure = describe_failure(request, response, "list of files");
  } else if (body.size() > max_list_bytes) {
    answer.failure = fmt::format("{} has more than {} bytes", request.url, max_list_bytes);
  } else {
    try {
      const Json model = Json::parse(body, request.url);
      if (!is_plain(model["sha"].text())) model["sha"].refuse("and should be a commit");
      for (const Json& sibling : model["siblings"].items()) {
        if (std::string file = sibling["rfilename"].text(); is_gguf_name(file))
          answer.files.push_back(std::move(file));
      }
      answer.commit = model["sha"].text();
    } catch (const Error& error) {
      answer.failure = fmt::format("cannot list the files of '{}': {}", name_, error.what());
    }
  }
  return answer;
}

void Client::download(const Metadata& metadata, const fs::path& temporary,
                      const fs::path& blob) const {
  http::Request request = request_for(metadata.revision, metadata.file);
  PartialFile partial(metadata, temporary, blob);
  std::string objection;  // Why the latest answer's body was turned down.
  const auto start = [&](const http::Response& response) {
    const std::string commit = plain_header(response, "x-repo-commit");
    if (!commit.empty() && commit != metadata.commit) {
      objection = "it changed while it was fetched";
    } else if (!partial.accept(response)) {
      objection = "the server sent another part than was asked for";
    }
    return objection.empty();
  };
  const auto take = [&](std::string_view bytes) {
    if (!partial.append(bytes)) {
      objection = fmt::format("it has {} bytes, and more came", partial.progress().total_bytes);
    } else if (options_.progress) {
      options_.progress(partial.progress());
    }
    return objection.empty();
  };

  Backoff backoff(options_.retry_wait);
  std::int64_t furthest = 0;
  for (bool was_damaged = false;;) {
    objection.clear();
    request.first_byte = partial.progress().bytes;
    const http::Response response = http::get(request, {start, take});
    const Download& progress = partial.progress();
    const bool is_success = response.error.empty() && response.status / 100 == 2;
    if (objection.empty() && (partial.is_full() || (is_success && progress.total_bytes == 0))) {
      if (fits_etag(temporary, metadata.etag)) break;
      if (std::exchange(was_damaged, true)) {
        fail(ErrorKind::io, "cannot fetch {}: what came does not match its checksum {}",
             request.url, metadata.etag);
      }
      partial.clear();
      furthest = 0;
      continue;
    }

    const bool refuses_range = response.status == 416 && request.first_byte > 0;
    if (refuses_range) partial.clear();
    if (!is_success && !refuses_range && !response.is_transient)
      throw Error(ErrorKind::io, describe_failure(request, response, metadata.file));
    if (progress.bytes > furthest) {
      furthest = progress.bytes;
      backoff.reset();
    } else if (!backoff.wait_after(response)) {
      if (!is_success)
        throw Error(ErrorKind::io, describe_failure(request, response, metadata.file));
      if (objection.empty())
        objection =
            fmt::format("it has {} bytes, and {} came", progress.total_bytes, progress.bytes);
      fail(ErrorKind::io, "cannot fetch {}: {}", request.url, objection);
    }
    // The branch has moved on, and the file is still to be had under its commit.
    if (const std::string commit = plain_header(response, "x-repo-commit");
        !commit.empty() && commit != metadata.commit) {
      request = request_for(metadata.commit, metadata.file);
    }
  }
  partial.commit();
  const std::int64_t size = partial.progress().bytes;
  if (options_.progress) options_.progress({metadata.file, size, size, true});
}

http::Request Client::request_for(const std::string& revision, const std::string& file) const {
  http::Request request;
  request.url = fmt::format("{}/{}/resolve/{}/{}", endpoint(), name_, http::escape(revision, "._-"),
                            http::escape(file, "._-/"));
  request.token = token();
  request.patience_seconds = patience_seconds();
  request.wanted_headers = {"content-encoding", "content-length", "content-range", "etag",
                            "ratelimit",        "x-error-code",   "x-linked-etag", "x-linked-size",
                            "x-repo-commit"};
  return request;
}

std::string Client::describe_failure(const http::Request& request, const http::Response& response,
                                     const std::string& file) const {
  if (!response.error.empty())
    return fmt::format("cannot fetch {}: {}", request.url, response.error);
  const long status = response.status;
  if (status != 401 && status != 403 && status != 404)
    return fmt::format("cannot fetch {} of '{}': {} answers {}", file, name_, endpoint(), status);
  const bool is_withheld = !request.token.empty() && !http::is_confidential(request.url);
  return fmt::format(
      "'{}' is no folder, and {} answers {} for its {}; check the name, and HF_TOKEN if the model "
      "is gated or private{}",
      name_, endpoint(), status, file,
      is_withheld ? "; the token was not sent, since HF_ENDPOINT does not use https" : "");
}

}  // namespace weft::models::hub
