#include "gpu/disk_cache.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <charconv>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <memory>
#include <system_error>
#include <vector>

#include "core/fail.h"

namespace weft::gpu {
namespace {

constexpr std::int64_t default_limit = std::int64_t{256} << 20;
constexpr std::size_t digits = 16;  // Of a number in a file's name or header.
constexpr std::string_view suffix = ".kernel";

struct CloseFile {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
struct CloseFolder {
  void operator()(DIR* folder) const { closedir(folder); }
};
using File = std::unique_ptr<std::FILE, CloseFile>;

File adopt(int descriptor, const char* mode) {
  if (descriptor < 0) return nullptr;
  File file(fdopen(descriptor, mode));
  if (!file) close(descriptor);
  return file;
}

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

void make_folders(const std::string& path) {
  for (std::size_t slash = 0; slash != std::string::npos;) {
    slash = path.find('/', slash + 1);
    mkdir(path.substr(0, slash).c_str(), 0700);
  }
}

struct Entry {
  std::string path;
  std::int64_t bytes;
  std::time_t last_use;
};

/// Includes the temporary files of writers, which may have been killed.
std::vector<Entry> entries_in(const std::string& folder) {
  std::vector<Entry> entries;
  const std::unique_ptr<DIR, CloseFolder> listing(opendir(folder.c_str()));
  if (!listing) return entries;
  while (const dirent* item = readdir(listing.get())) {
    const std::string_view name = item->d_name;
    if (name.find_first_not_of("0123456789abcdef") != digits) continue;
    if (!name.substr(digits).starts_with(suffix)) continue;
    std::string path = fmt::format("{}/{}", folder, name);
    struct stat status = {};
    if (lstat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) continue;
    entries.push_back({std::move(path), status.st_size, status.st_mtime});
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
  // Opening a pipe of that name must not block, and another user's file must not become our code.
  const File file = adopt(open(path_of(key).c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC), "rb");
  struct stat status = {};
  if (!file || fstat(fileno(file.get()), &status) != 0 || !S_ISREG(status.st_mode) ||
      status.st_uid != geteuid() || status.st_size > std::min(limit_, default_limit)) {
    return {};
  }
  std::string content(status.st_size, '\0');
  content.resize(std::fread(content.data(), 1, content.size(), file.get()));
  const std::string_view body = std::string_view(content).substr(std::min(digits, content.size()));
  const std::string head = framed(key);
  if (!body.starts_with(head) || !content.starts_with(hash(body))) return {};
  futimens(fileno(file.get()), nullptr);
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

  make_folders(folder_);
  const std::string path = path_of(key);
  std::string temporary = path + ".XXXXXX";
  const int descriptor = mkostemp(temporary.data(), O_CLOEXEC);
  if (descriptor < 0) return;
  const File file = adopt(descriptor, "wb");
  const bool written = file && std::fwrite(content.data(), content.size(), 1, file.get()) == 1 &&
                       std::fflush(file.get()) == 0;
  if (!written || std::rename(temporary.c_str(), path.c_str()) != 0) unlink(temporary.c_str());
}

void DiskCache::shrink(std::int64_t bytes) const {
  std::vector<Entry> entries = entries_in(folder_);
  std::sort(entries.begin(), entries.end(),
            [](const Entry& a, const Entry& b) { return a.last_use < b.last_use; });
  std::int64_t excess = total_bytes(entries) - bytes;
  for (auto oldest = entries.begin(); oldest != entries.end() && excess > 0; ++oldest) {
    unlink(oldest->path.c_str());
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
    if (unlink(entry.path.c_str()) == 0 || errno == ENOENT) continue;
    fail(ErrorKind::io, "cannot remove '{}': {}", entry.path,
         std::generic_category().message(errno));
  }
}

}  // namespace weft::gpu
