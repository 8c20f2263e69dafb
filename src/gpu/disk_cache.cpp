#include "gpu/disk_cache.h"

#include <algorithm>
#include <atomic>
#include <charconv>
#include <cstdlib>
#include <filesystem>
#include <random>
#include <system_error>
#include <vector>

#include <weft/os.h>

#include "core/fail.h"
#include "core/os/files.h"

namespace weft::gpu {
namespace {

constexpr std::int64_t default_limit = std::int64_t{256} << 20;
constexpr std::size_t digits = 16;  // Of a number in a file's name or header.
constexpr std::string_view suffix = ".kernel";

/// FNV-1a, in hexadecimal.
std::string hash(std::string_view bytes) {
  std::uint64_t state = 0xcbf29ce484222325;
  for (const char byte : bytes) state = (state ^ static_cast<unsigned char>(byte)) * 0x100000001b3;
  return fmt::format("{:016x}", state);
}

std::string framed(std::string_view key) { return fmt::format("{:016x}{}", key.size(), key); }

std::string_view variable(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

std::string folder_from_environment() {
  const std::string_view chosen = variable("WEFT_CACHE_DIR");
  if (!chosen.empty()) return std::string(chosen == "off" ? "" : chosen);
  const std::string_view caches = variable("XDG_CACHE_HOME");
  if (caches.starts_with('/')) return fmt::format("{}/weft", caches);
  const std::string_view home = variable("HOME");
  return home.starts_with('/') ? fmt::format("{}/.cache/weft", home) : "";
}

std::int64_t limit_from_environment() {
  const std::string_view text = variable("WEFT_CACHE_BYTES");
  std::int64_t limit = 0;
  const auto [end, status] = std::from_chars(text.data(), text.data() + text.size(), limit);
  const bool valid = status == std::errc() && end == text.data() + text.size() && limit >= 0;
  return valid ? limit : default_limit;
}

struct Entry {
  std::string path;
  std::int64_t bytes;
  std::filesystem::file_time_type last_use;
};

/// Includes the temporary files of writers, which may have been killed.
std::vector<Entry> entries_in(const std::string& folder) {
  std::vector<Entry> entries;
  std::error_code error;
  for (std::filesystem::directory_iterator item(folder, error), end; item != end;
       item.increment(error)) {
    const std::string name = item->path().filename().string();
    if (name.find_first_not_of("0123456789abcdef") != digits) continue;
    if (!name.substr(digits).starts_with(suffix)) continue;
    if (item->is_symlink(error)) continue;
    const auto bytes = static_cast<std::int64_t>(item->file_size(error));
    if (error) continue;  // It is no regular file, or another process has just removed it.
    const std::filesystem::file_time_type last_use = item->last_write_time(error);
    if (!error) entries.push_back({fmt::format("{}/{}", folder, name), bytes, last_use});
  }
  return entries;
}

std::int64_t total_bytes(const std::vector<Entry>& entries) {
  std::int64_t bytes = 0;
  for (const Entry& entry : entries) bytes += entry.bytes;
  return bytes;
}

}  // namespace

DiskCache DiskCache::from_environment() {
  return {folder_from_environment(), limit_from_environment()};
}

std::string DiskCache::path_of(std::string_view key) const {
  return fmt::format("{}/{}{}", folder_, hash(key), suffix);
}

std::optional<std::string> DiskCache::read(std::string_view key) const {
  if (folder_.empty()) return {};
  const std::string path = path_of(key);
  // Another user's file must not become our code.
  const std::string content = os::read_own_file(path, std::min(limit_, default_limit)).value_or("");
  const std::string_view body = std::string_view(content).substr(std::min(digits, content.size()));
  const std::string head = framed(key);
  if (!body.starts_with(head) || !content.starts_with(hash(body))) return {};
  std::error_code ignored;
  std::filesystem::last_write_time(path, std::filesystem::file_time_type::clock::now(), ignored);
  return std::string(body.substr(head.size()));
}

void DiskCache::write(std::string_view key, std::string_view value) const {
  if (folder_.empty()) return;
  std::string content = framed(key).append(value);
  content.insert(0, hash(content));
  const auto bytes = static_cast<std::int64_t>(content.size());
  if (bytes > limit_) return;

  // Listing the folder is slow, so each time it is done, room is made for many entries.
  static constinit std::atomic<std::int64_t> room = 0;
  const std::int64_t reserve = std::max(bytes, limit_ / 16);
  const std::int64_t left = room -= bytes;
  if (left < 0 || left > reserve) {
    shrink(limit_ - reserve);
    room = reserve - bytes;
  }

  os::make_private_folders(folder_);
  const std::string path = path_of(key);
  try {
    // The temporary file is named like an entry, so that it is evicted if this process is killed.
    os::AtomicFile file(path, {.temporary = fmt::format("{}.{:08x}", path, std::random_device()()),
                               .respect_existing = false,
                               .is_private = true,
                               .is_durable = false});
    file.write(content);
    file.commit();
  } catch (const std::runtime_error&) {  // NOLINT(bugprone-empty-catch): the next read is a miss
  }
}

void DiskCache::shrink(std::int64_t bytes) const {
  std::vector<Entry> entries = entries_in(folder_);
  std::sort(entries.begin(), entries.end(),
            [](const Entry& a, const Entry& b) { return a.last_use < b.last_use; });
  std::int64_t excess = total_bytes(entries) - bytes;
  for (auto oldest = entries.begin(); oldest != entries.end() && excess > 0; ++oldest) {
    std::error_code ignored;
    std::filesystem::remove(oldest->path, ignored);
    excess -= oldest->bytes;
  }
}

kernel_cache::Info DiskCache::info() const {
  const std::vector<Entry> entries = entries_in(folder_);
  return {.folder = folder_,
          .entries = std::ssize(entries),
          .bytes = total_bytes(entries),
          .limit = limit_};
}

void DiskCache::clear() const {
  for (const Entry& entry : entries_in(folder_)) {
    std::error_code error;
    std::filesystem::remove(entry.path, error);
    if (error) fail(ErrorKind::io, "cannot remove '{}': {}", entry.path, error.message());
  }
}

}  // namespace weft::gpu
