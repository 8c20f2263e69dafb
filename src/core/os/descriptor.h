// What the sources of this folder share about open files and failed calls.

#pragma once

#include <string>
#include <string_view>

namespace weft::os {

/// Owns a file descriptor, which is negative if opening failed.
class Descriptor {
 public:
  /// `flags` and `mode` are those of open(). A program that the process executes does not get it.
  Descriptor(const std::string& path, int flags, unsigned mode = 0666);
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor();

  bool is_open() const { return number_ >= 0; }
  int number() const { return number_; }
  /// Whether the path leads to this very file.
  bool is_at(const std::string& path) const;

 private:
  int number_;
};

/// Reports the failed system call that set `errno`. `action` is a verb: "read", "write".
[[noreturn]] void fail_system(std::string_view action, const std::string& path);

/// The system would stop reading a path at a zero byte, and so open another file.
void require_valid_path(const std::string& path);

/// `mode` is the one that stat() gave.
void require_regular_file(std::string_view action, const std::string& path, unsigned mode);

}  // namespace weft::os
