#include "hub/cache.h"

#include <algorithm>
#include <cstdlib>

#include <weft/os.h>

#include "fail.h"
#include "hub/environment.h"
#include "reading/file.h"

namespace weft::models::hub {
namespace {

namespace fs = std::filesystem;

/// The path, once its folder exists.
std::string with_folder_made(const fs::path& path) {
  fs::create_directories(path.parent_path());
  return path.string();
}

/// A model's files are written under its lock, and so can share one temporary file. What a killed
/// download leaves there is then replaced by the next.
os::AtomicFile start_writing(const fs::path& model, const fs::path& path) {
  return os::AtomicFile(
      with_folder_made(path),
      {.temporary = with_folder_made(model / "blobs/weft.incomplete"), .respect_existing = false});
}

/// Whether it can be one step of a path, and needs no escaping in a URL.
bool is_plain(std::string_view word) {
  return !word.empty() && word.size() <= 128 && word[0] != '.' && http::escape(word, "._-") == word;
}

bool is_commit(std::string_view revision) {
  return revision.size() == 40 &&
         revision.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

/// Without an entity tag's marks. One that could be no file's name counts as absent.
std::string header(const http::Response& response, const std::string& name) {
  const auto found = response.headers.find(name);
  std::string value = found == response.headers.end() ? "" : found->second;
  if (value.starts_with("W/")) value.erase(0, 2);
  std::erase(value, '"');
  return is_plain(value) ? value : "";
}

/// Some file systems have no links. There the blob itself moves.
void link(const fs::path& blob, const fs::path& place) {
  fs::create_directories(place.parent_path());
  fs::remove(place);
  std::error_code error;
  fs::create_symlink(blob.lexically_relative(place.parent_path()), place, error);
  if (error) fs::rename(blob, place);
}

}  // namespace

bool is_model_name(std::string_view name) {
  const std::size_t slash = name.find('/');
  return is_plain(name.substr(0, slash)) && is_plain(name.substr(slash + 1)) &&
         name.find("--") == std::string_view::npos && name.find("..") == std::string_view::npos;
}

CachedModel::CachedModel(std::string name, SourceOptions options)
    : name_(std::move(name)), options_(std::move(options)) {
  std::string flat = name_;
  if (const std::size_t slash = flat.find('/'); slash != std::string::npos)
    flat.replace(slash, 1, "--");
  folder_ = fs::path(cache_folder()) / ("models--" + flat);
}

std::optional<std::string> CachedModel::find(const std::string& file) const {
  try {
    if (!knows_of(file) && !is_offline()) fetch(file);
    const std::string commit = known_commit();
    const fs::path place = folder_ / "snapshots" / commit / file;
    if (commit.empty() || !fs::exists(place)) return {};
    return place;
  } catch (const fs::filesystem_error& error) {
    fail(ErrorKind::io, "cannot use the cache of models at '{}': {}", error.path1().string(),
         error.code().message());
  }
}

std::string CachedModel::known_commit() const {
  if (is_commit(options_.revision)) return options_.revision;
  const fs::path reference = folder_ / "refs" / options_.revision;
  std::string commit = fs::exists(reference) ? read_file(reference, 1 << 10) : "";
  commit.erase(commit.find_last_not_of(" \r\n") + 1);
  return is_plain(commit) ? commit : "";
}

bool CachedModel::knows_of(const std::string& file) const {
  const std::string commit = known_commit();
  return !commit.empty() && (fs::exists(folder_ / "snapshots" / commit / file) ||
                             fs::exists(folder_ / ".no_exist" / commit / file));
}

void CachedModel::fetch(const std::string& file) const {
  const fs::path lock_path = folder_.parent_path() / ".locks" / folder_.filename() / "weft.lock";
  const os::FileLock lock(with_folder_made(lock_path));
  if (knows_of(file) || fetch_at(options_.revision, file) || fetch_at(known_commit(), file)) return;
  fail(ErrorKind::io, "{} no longer has the cached version of '{}'; delete '{}' to get the new one",
       endpoint(), name_, folder_.string());
}

bool CachedModel::fetch_at(const std::string& revision, const std::string& file) const {
  const http::Request request = {
      fmt::format("{}/{}/resolve/{}/{}", endpoint(), name_, http::escape(revision, "._-"),
                  http::escape(file, "._-/")),
      token(),
      patience_seconds(),
      {"content-length", "etag", "x-error-code", "x-linked-etag", "x-linked-size",
       "x-repo-commit"}};
  // For a large file the Hub sends what is needed with a redirect to where that is stored.
  const http::Response facts = http::head(request, "x-linked-etag");
  const std::string known = known_commit();
  const std::string commit = header(facts, "x-repo-commit");
  const std::string code = header(facts, "x-error-code");
  if (code == "RevisionNotFound" && known.empty())
    fail(ErrorKind::io, "'{}' has no revision '{}'", name_, revision);
  if (code == "RevisionNotFound" || (!known.empty() && !commit.empty() && commit != known))
    return false;

  if (facts.status == 404 && code != "RepoNotFound") {
    if (!commit.empty()) note_commit(commit);
    if (!known_commit().empty()) {
      const fs::path marker = folder_ / ".no_exist" / known_commit() / file;
      os::AtomicFile(with_folder_made(marker), {.is_durable = false}).commit();
    }
    return true;
  }
  if (facts.status >= 400) fail_with(facts.status, file);
  const std::string tag =
      header(facts, facts.headers.contains("x-linked-etag") ? "x-linked-etag" : "etag");
  if (commit.empty() || tag.empty()) {
    fail(ErrorKind::io, "{} names no commit or ETag, and so is no Hugging Face Hub", request.url);
  }
  const fs::path blob = folder_ / "blobs" / tag;
  if (!fs::exists(blob)) download(request, facts, file, blob);
  link(blob, folder_ / "snapshots" / commit / file);
  note_commit(commit);
  return true;
}

void CachedModel::download(const http::Request& request, const http::Response& facts,
                           const std::string& file, const fs::path& blob) const {
  const bool has_length = facts.status == 200 && !facts.headers.contains("x-linked-size");
  Download progress{
      file, 0,
      std::strtoll(header(facts, has_length ? "content-length" : "x-linked-size").c_str(), nullptr,
                   10)};
  os::AtomicFile partial = start_writing(folder_, blob);
  const http::Response response = http::get(request, [&](std::string_view bytes) {
    partial.write(bytes);
    progress.bytes += std::ssize(bytes);
    if (options_.progress) options_.progress(progress);
  });
  if (response.status != 200) fail_with(response.status, file);
  if (progress.total_bytes > 0 && progress.bytes != progress.total_bytes) {
    fail(ErrorKind::io, "cannot fetch {}: it has {} bytes, and {} came", request.url,
         progress.total_bytes, progress.bytes);
  }
  if (const std::string commit = header(response, "x-repo-commit");
      !commit.empty() && commit != header(facts, "x-repo-commit")) {
    fail(ErrorKind::io, "{} changed while it was fetched; try again", request.url);
  }
  partial.commit();
  if (options_.progress) options_.progress({file, progress.bytes, progress.bytes, true});
}

void CachedModel::fail_with(long status, const std::string& file) const {
  if (status == 401 || status == 403 || status == 404) {
    fail(ErrorKind::io,
         "'{}' is no folder, and {} answers {} for its {}; check the name, and HF_TOKEN if the "
         "model is gated or private",
         name_, endpoint(), status, file);
  }
  fail(ErrorKind::io, "cannot fetch {} of '{}': {} answers {}", file, name_, endpoint(), status);
}

void CachedModel::note_commit(const std::string& commit) const {
  if (!known_commit().empty()) return;
  os::AtomicFile reference = start_writing(folder_, folder_ / "refs" / options_.revision);
  reference.write(commit);
  reference.commit();
}

}  // namespace weft::models::hub
