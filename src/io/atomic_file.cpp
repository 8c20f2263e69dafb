#include "io/atomic_file.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <climits>
#include <cstdio>
#include <utility>

namespace weft {
namespace {

/// With its last slash, so that a name can follow.
std::string folder_of(const std::string& path) {
  const std::size_t slash = path.rfind('/');
  return slash == std::string::npos ? "./" : path.substr(0, slash + 1);
}

/// A rename would replace a link, or a device, where the user means to write through it.
std::string file_to_replace(const std::string& path) {
  require_valid_path(path);
  struct stat status = {};
  if (::stat(path.c_str(), &status) != 0) {
    if (errno != ENOENT) fail_system("write", path);
  } else if (!S_ISREG(status.st_mode)) {
    fail(ErrorKind::io, "cannot write '{}': it is {}", path,
         S_ISDIR(status.st_mode) ? "a folder" : "not a regular file");
  }
  constexpr int max_links = 40;
  std::string target = path;
  std::array<char, PATH_MAX> link = {};
  for (int followed = 0; followed < max_links; ++followed) {
    const ssize_t length = ::readlink(target.c_str(), link.data(), link.size());
    if (length <= 0) break;
    target = link[0] == '/' ? "" : folder_of(target);
    target.append(link.data(), static_cast<std::size_t>(length));
  }
  return target;
}

}  // namespace

AtomicFile::AtomicFile(std::string path)
    : path_(std::move(path)), target_(file_to_replace(path_)), file_(create_temporary()) {
  // A private file stays private. Some file systems have no permissions, so this may fail.
  struct stat old = {};
  if (::stat(target_.c_str(), &old) == 0) ::fchmod(file_.number(), old.st_mode & 0777);
}

AtomicFile::~AtomicFile() {
  if (!temporary_.empty()) ::unlink(temporary_.c_str());
}

int AtomicFile::create_temporary() {
  static std::atomic<unsigned> counter = 0;
  while (true) {
    temporary_ = fmt::format("{}weft-{}-{}.partial", folder_of(target_), ::getpid(), counter++);
    const int number = ::open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (number >= 0) return number;
    if (errno != EEXIST) fail_system("write", path_);
  }
}

void AtomicFile::write(std::string_view bytes) {
  constexpr std::size_t largest_write = std::size_t{1} << 30;  // Some systems refuse 2 GiB.
  while (!bytes.empty()) {
    const ssize_t written =
        ::write(file_.number(), bytes.data(), std::min(bytes.size(), largest_write));
    if (written >= 0) {
      bytes.remove_prefix(static_cast<std::size_t>(written));
    } else if (errno != EINTR) {
      fail_system("write", path_);
    }
  }
}

void AtomicFile::commit() {
  // The data must reach the disk before the name does, or a power cut could leave an empty file.
  if (::fsync(file_.number()) != 0 || std::rename(temporary_.c_str(), target_.c_str()) != 0) {
    fail_system("write", path_);
  }
  temporary_.clear();
  const Descriptor folder(::open(folder_of(target_).c_str(), O_RDONLY | O_CLOEXEC));
  if (folder.is_open()) ::fsync(folder.number());
}

}  // namespace weft
