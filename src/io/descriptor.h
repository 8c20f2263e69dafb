#pragma once

#include <unistd.h>

#include <cerrno>
#include <string>
#include <string_view>
#include <system_error>

#include "core/fail.h"

namespace weft {

/// Owns a file descriptor, which is negative if opening failed.
class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() {
    if (is_open()) ::close(number_);
  }

  bool is_open() const { return number_ >= 0; }
  int number() const { return number_; }

 private:
  int number_;
};

/// Reports the failed system call that set `errno`. `action` is a verb: "read", "write".
[[noreturn]] inline void fail_system(std::string_view action, const std::string& path) {
  const int code = errno;
  fail(ErrorKind::io, "cannot {} '{}': {}", action, path, std::generic_category().message(code));
}

/// The system would stop reading a path at a zero byte, and so open another file.
inline void require_valid_path(const std::string& path) {
  if (path.empty()) fail(ErrorKind::io, "the path is empty");
  if (path.find('\0') != std::string::npos) {
    fail(ErrorKind::io, "the path that starts with '{}' holds a zero byte", path.c_str());
  }
}

}  // namespace weft
