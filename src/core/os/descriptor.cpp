#include "core/os/descriptor.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "core/fail.h"

namespace weft::os {

Descriptor::Descriptor(const std::string& path, int flags, unsigned mode)
    : number_(::open(path.c_str(), flags | O_CLOEXEC, mode)) {}

Descriptor::~Descriptor() {
  if (is_open()) ::close(number_);
}

bool Descriptor::is_at(const std::string& path) const {
  struct stat named = {};
  struct stat own = {};
  return ::stat(path.c_str(), &named) == 0 && ::fstat(number_, &own) == 0 &&
         named.st_dev == own.st_dev && named.st_ino == own.st_ino;
}

void fail_system(std::string_view action, const std::string& path) {
  const int code = errno;
  fail(ErrorKind::io, "cannot {} '{}': {}", action, path, std::generic_category().message(code));
}

void require_valid_path(const std::string& path) {
  if (path.empty()) fail(ErrorKind::io, "the path is empty");
  if (path.find('\0') != std::string::npos) {
    fail(ErrorKind::io, "the path that starts with '{}' holds a zero byte", path.c_str());
  }
}

void require_regular_file(std::string_view action, const std::string& path, unsigned mode) {
  if (S_ISREG(mode)) return;
  fail(ErrorKind::io, "cannot {} '{}': it is {}", action, path,
       S_ISDIR(mode) ? "a folder" : "not a regular file");
}

}  // namespace weft::os
