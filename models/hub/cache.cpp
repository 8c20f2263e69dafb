#include "hub/cache.h"

#include <fmt/format.h>

#include <fstream>
#include <limits>
#include <random>
#include <string_view>
#include <system_error>
#include <utility>

#include <weft/error.h>
#include <weft/os.h>

#include <weft/models/json.h>
#include "hub/checksum.h"
#include "hub/environment.h"
#include "hub/gguf_choice.h"
#include "reading/file.h"

namespace weft::models::hub {
namespace {

namespace fs = std::filesystem;

/// How the name of a download under way ends. The Python clients' own end only in ".incomplete".
constexpr std::string_view download_suffix = "weft.incomplete";

/// The path, once its folder exists.
std::string with_folder_made(const fs::path& path) {
  fs::create_directories(path.parent_path());
  return path.string();
}

/// Random, since processes in different containers may have the same number.
std::string unused_name(std::string_view suffix) {
  std::random_device random;
  return fmt::format("{:08x}{:08x}.{}", random(), random(), suffix);
}

bool is_commit(std::string_view revision) {
  return revision.size() == 40 &&
         revision.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

/// Some file systems have no links. There the blob itself moves.
void link_blob(const fs::path& blob, const fs::path& place) {
  fs::create_directories(place.parent_path());
  if (fs::exists(place)) return;
  fs::remove(place);  // It may be a broken link.
  std::error_code error;
  fs::create_symlink(blob.lexically_relative(place.parent_path()), place, error);
  if (error && error != std::errc::file_exists) fs::rename(blob, place);
}

}  // namespace

Cache::Cache(const std::string& name, std::string revision) : revision_(std::move(revision)) {
  std::string flat = name;
  if (const std::size_t slash = flat.find('/'); slash != std::string::npos)
    flat.replace(slash, 1, "--");
  folder_ = fs::path(cache_folder()) / ("models--" + flat);
}

std::string Cache::commit() const {
  if (is_commit(revision_)) return revision_;
  const fs::path reference = folder_ / "refs" / revision_;
  std::string text = fs::exists(reference) ? read_file(reference, 1 << 10) : "";
  text.erase(text.find_last_not_of(" \r\n") + 1);
  return is_plain(text) ? text : "";
}

bool Cache::has_snapshot() const { return fs::exists(place_in("snapshots", "")); }

std::optional<std::string> Cache::find(const std::string& file) const {
  const fs::path place = place_in("snapshots", file);
  if (!fs::exists(place)) return {};
  return place;
}

bool Cache::is_known_absent(const std::string& file) const {
  return fs::exists(place_in(".no_exist", file));
}

bool Cache::is_known_present(const std::string& file) const {
  if (fs::exists(fs::symlink_status(place_in("snapshots", file)))) return true;
  const fs::path listing = folder_ / "trees" / (commit() + ".json");
  try {
    return fs::exists(listing) && Json::read(listing)["files"][file];
  } catch (const Error&) {
    return false;  // The listing is optional, and its format is the Python clients' to change.
  }
}

bool Cache::add(const Metadata& metadata, const Client& client) const {
  // The lock is in the model's folder, which may be all that containers share. It only saves
  // downloading a file twice, so a file system without locks does no harm.
  std::optional<os::FileLock> lock;
  try {
    std::error_code ignored;
    fs::create_directories(folder_, ignored);
    lock.emplace(folder_ / ".weft.lock");
  } catch (const Error&) {
    lock.reset();
  }
  if (const std::string known = commit(); !known.empty() && known != metadata.commit) return false;

  if (metadata.state == Metadata::State::present) {
    if (!find(metadata.file)) add_content(metadata, client, lock.has_value());
  } else {
    // A read-only cache goes without the note.
    const fs::path marker = folder_ / ".no_exist" / metadata.commit / metadata.file;
    std::error_code ignored;
    fs::create_directories(marker.parent_path(), ignored);
    if (!std::ofstream(marker)) return true;
  }
  note_commit(metadata.commit);
  return commit() == metadata.commit;
}

std::optional<std::vector<std::string>> Cache::gguf_list() const {
  const fs::path place = folder_ / ".weft.gguf" / (commit() + ".json");
  if (!fs::exists(place)) return {};
  try {
    std::vector<std::string> files;
    for (const Json& file : Json::read(place).items()) files.push_back(file.text());
    std::erase_if(files, [](const std::string& file) { return !is_gguf_name(file); });
    return files;
  } catch (const Error&) {
    return {};  // The Hub is asked again, and its answer replaces the damaged note.
  }
}

void Cache::note(const GgufList& list) const {
  json::Array files;
  files.reserve(list.files.size());
  for (const std::string& file : list.files) files.emplace_back(file);
  try {
    os::AtomicFile file(with_folder_made(folder_ / ".weft.gguf" / (list.commit + ".json")),
                        {.respect_existing = false});
    file.write(json::Value(std::move(files)).dump());
    file.commit();
  } catch (const std::runtime_error&) {
    return;  // A read-only cache goes without the note.
  }
}

std::vector<std::string> Cache::cached_gguf_files() const {
  return gguf_files_in(place_in("snapshots", ""), std::numeric_limits<int>::max());
}

fs::path Cache::place_in(const char* part, const std::string& file) const {
  const std::string known = commit();
  return known.empty() ? fs::path() : folder_ / part / known / file;
}

void Cache::add_content(const Metadata& metadata, const Client& client, bool is_locked) const {
  const fs::path blob = with_folder_made(folder_ / "blobs" / metadata.etag);
  if (is_locked) {
    // No other download is under way, so these are left from processes that were killed.
    std::error_code ignored;
    for (const fs::directory_entry& entry : fs::directory_iterator(blob.parent_path())) {
      if (entry.path().string().ends_with(download_suffix)) fs::remove(entry.path(), ignored);
    }
  }
  if (!fits_etag(blob, metadata.etag))
    client.download(metadata, blob.parent_path() / unused_name(download_suffix), blob);
  link_blob(blob, folder_ / "snapshots" / metadata.commit / metadata.file);
}

void Cache::note_commit(const std::string& commit) const {
  if (!this->commit().empty()) return;
  // The Python clients take any file in refs/ for a revision, so the temporary one is elsewhere.
  const std::string temporary = with_folder_made(folder_ / "blobs" / unused_name("incomplete"));
  os::AtomicFile reference(with_folder_made(folder_ / "refs" / revision_),
                           {.temporary = temporary, .respect_existing = false});
  reference.write(commit);
  reference.commit();
}

}  // namespace weft::models::hub
