#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <cstdio>
#include <functional>

#include <weft/os.h>

#include "core/fail.h"
#include "core/os/descriptor.h"

namespace weft::os {
namespace {

/// With its last slash, so that a name can follow.
std::string folder_of(const std::string& path) {
  const std::size_t slash = path.rfind('/');
  return slash == std::string::npos ? "./" : path.substr(0, slash + 1);
}

/// A rename would replace a link, or a device, where the user means to write through it.
std::string file_to_replace(const std::string& path) {
  struct stat status = {};
  if (::stat(path.c_str(), &status) == 0) {
    require_regular_file("write", path, status.st_mode);
  } else if (errno != ENOENT) {
    fail_system("write", path);
  }
  constexpr int max_links = 40;
  std::string target = path;
  std::array<char, PATH_MAX> text = {};
  for (int followed = 0; followed < max_links; ++followed) {
    const ssize_t length = ::readlink(target.c_str(), text.data(), text.size());
    if (length <= 0) break;
    target = text[0] == '/' ? "" : folder_of(target);
    target.append(text.data(), static_cast<std::size_t>(length));
  }
  return target;
}

// The writers of one file take numbered temporary names, each the lowest that is free, and hold a
// lock on their temporary file. So a later writer finds what a killed one left without listing the
// folder, and knows it by the missing lock.

std::string temporary_beside(const std::string& target, int number) {
  const std::string name = target.substr(target.rfind('/') + 1);
  return fmt::format("{}weft-{:x}-{}.partial", folder_of(target), std::hash<std::string>()(name),
                     number);
}

/// Returns whether there was such a file, abandoned or not.
bool remove_if_abandoned(const std::string& temporary) {
  // NFS locks only files that are open for writing.
  const int access = is_writable(temporary) ? O_WRONLY : O_RDONLY;
  const Descriptor file(temporary, access | O_NOFOLLOW | O_NONBLOCK);
  if (!file.is_open()) return false;
  if (::flock(file.number(), LOCK_EX | LOCK_NB) == 0 && file.is_at(temporary))
    ::unlink(temporary.c_str());
  return true;
}

void remove_abandoned_temporaries(const std::string& target) {
  constexpr int longest_gap = 8;  // Writers that finished leave gaps among the numbers.
  for (int number = 0, gap = 0; gap < longest_gap; ++number)
    gap = remove_if_abandoned(temporary_beside(target, number)) ? 0 : gap + 1;
}

/// False if another writer took the new file for abandoned before it could be locked.
bool claim(const Descriptor& file, const std::string& temporary) {
  const bool is_contested = ::flock(file.number(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
  return !is_contested && file.is_at(temporary);
}

}  // namespace

AtomicFile::AtomicFile(const std::string& path, const AtomicFileOptions& options)
    : name_(options.temporary.empty() ? path : options.temporary), is_durable_(options.is_durable) {
  require_valid_path(path);
  target_ = options.respect_existing ? file_to_replace(path) : path;
  const bool is_chosen = !options.temporary.empty();
  if (is_chosen) {
    require_valid_path(options.temporary);
    ::unlink(options.temporary.c_str());
  } else {
    remove_abandoned_temporaries(target_);
  }
  for (int number = 0;; ++number) {
    temporary_ = is_chosen ? options.temporary : temporary_beside(target_, number);
    file_ = std::make_unique<Descriptor>(temporary_, O_WRONLY | O_CREAT | O_EXCL,
                                         options.is_private ? 0600 : 0666);
    if (!file_->is_open() && (is_chosen || errno != EEXIST)) fail_system("write", name_);
    if (file_->is_open() && (is_chosen || claim(*file_, temporary_))) break;
  }

  // A private file stays private. Some file systems have no permissions, so this may fail.
  struct stat old = {};
  if (options.respect_existing && ::stat(target_.c_str(), &old) == 0) {
    ::fchmod(file_->number(), old.st_mode & 0777);
  }
}

AtomicFile::~AtomicFile() {
  if (file_->is_at(temporary_)) ::unlink(temporary_.c_str());
}

void AtomicFile::write(std::string_view bytes) {
  constexpr std::size_t largest_write = std::size_t{1} << 30;  // Some systems refuse 2 GiB.
  while (!bytes.empty()) {
    const ssize_t written =
        ::write(file_->number(), bytes.data(), std::min(bytes.size(), largest_write));
    if (written >= 0) {
      bytes.remove_prefix(static_cast<std::size_t>(written));
    } else if (errno != EINTR) {
      fail_system("write", name_);
    }
  }
}

void AtomicFile::commit() {
  // The data must reach the disk before the name does, or a power cut could leave an empty file.
  if (is_durable_ && ::fsync(file_->number()) != 0) fail_system("write", name_);
  // Where locks do not reach from one machine to another, the name may have gone to another writer.
  if (!file_->is_at(temporary_))
    fail(ErrorKind::io, "cannot write '{}': its temporary file was removed meanwhile", name_);
  if (std::rename(temporary_.c_str(), target_.c_str()) != 0) fail_system("write", name_);
  temporary_.clear();
  ::flock(file_->number(), LOCK_UN);
  if (!is_durable_) return;
  const Descriptor folder(folder_of(target_), O_RDONLY);
  if (folder.is_open()) ::fsync(folder.number());
}

}  // namespace weft::os
