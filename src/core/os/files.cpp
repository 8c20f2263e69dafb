#include "core/os/files.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include <weft/os.h>

#include "core/os/descriptor.h"

namespace weft::os {
namespace {

// Without O_NONBLOCK, opening a named pipe would wait for a writer.
constexpr int flags_for_reading = O_RDONLY | O_NONBLOCK;

/// Throws unless the file is open and regular.
std::size_t regular_file_size(const Descriptor& file, const std::string& path) {
  struct stat status = {};
  if (!file.is_open() || ::fstat(file.number(), &status) != 0) fail_system("read", path);
  require_regular_file("read", path, status.st_mode);
  return static_cast<std::size_t>(status.st_size);
}

/// Fewer bytes if the file ends sooner, and nothing if reading fails.
std::optional<std::string> read_up_to(const Descriptor& file, std::size_t bytes) {
  std::string content(bytes, '\0');
  std::size_t filled = 0;
  while (filled < bytes) {
    const ssize_t count = ::read(file.number(), content.data() + filled, bytes - filled);
    if (count == 0) break;
    if (count > 0) {
      filled += static_cast<std::size_t>(count);
    } else if (errno != EINTR) {
      return {};
    }
  }
  content.resize(filled);
  return content;
}

}  // namespace

std::string read_file(const std::string& path, std::uint64_t max_bytes) {
  require_valid_path(path);
  const Descriptor file(path, flags_for_reading);
  std::optional<std::string> content =
      read_up_to(file, std::min<std::uint64_t>(regular_file_size(file, path), max_bytes));
  if (!content) fail_system("read", path);
  return std::move(*content);
}

std::optional<std::string> read_own_file(const std::string& path, std::int64_t max_bytes) {
  const Descriptor file(path, flags_for_reading);
  struct stat status = {};
  if (!file.is_open() || ::fstat(file.number(), &status) != 0 || !S_ISREG(status.st_mode) ||
      status.st_uid != ::geteuid() || status.st_size > max_bytes) {
    return {};
  }
  return read_up_to(file, static_cast<std::size_t>(status.st_size));
}

bool is_readable(const std::string& path) { return ::access(path.c_str(), R_OK) == 0; }

bool is_writable(const std::string& path) { return ::access(path.c_str(), W_OK) == 0; }

bool is_terminal(std::FILE* stream) { return ::isatty(::fileno(stream)) != 0; }

void make_private_folders(const std::string& path) {
  for (std::size_t slash = 0; slash != std::string::npos;) {
    slash = path.find('/', slash + 1);
    ::mkdir(path.substr(0, slash).c_str(), 0700);
  }
}

FileLock::FileLock(const std::string& path) {
  require_valid_path(path);
  file_ = std::make_unique<Descriptor>(path, O_WRONLY | O_CREAT);
  if (!file_->is_open()) fail_system("write", path);
  while (::flock(file_->number(), LOCK_EX) != 0) {
    if (errno != EINTR) fail_system("write", path);
  }
}

// Closing would not be enough, since a child of fork() may share the descriptor.
FileLock::~FileLock() { ::flock(file_->number(), LOCK_UN); }

FolderLock::FolderLock(const std::string& path) : folder_(path, O_RDONLY | O_DIRECTORY) {
  while (::flock(folder_.number(), LOCK_EX) != 0 && errno == EINTR) {
  }
}

FolderLock::~FolderLock() { ::flock(folder_.number(), LOCK_UN); }

void FolderLock::flush() const { ::fsync(folder_.number()); }

}  // namespace weft::os
