#pragma once

#include <string>
#include <string_view>

#include "io/descriptor.h"

namespace weft {

/// Writes a file that appears whole or not at all. The bytes go to a temporary file in the same
/// folder, which `commit` renames. Whoever has the old file open or mapped keeps the old content.
class AtomicFile {
 public:
  explicit AtomicFile(std::string path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  /// Removes the temporary file, unless it was committed.
  ~AtomicFile();

  void write(std::string_view bytes);
  void commit();

 private:
  int create_temporary();

  std::string path_;    // As the user gave it, for messages.
  std::string target_;  // With symbolic links followed.
  std::string temporary_;
  Descriptor file_;
};

}  // namespace weft
