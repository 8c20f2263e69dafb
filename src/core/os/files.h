#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "core/os/descriptor.h"

namespace weft::os {

/// Waits for an advisory lock on a folder, and holds it. Where the folder cannot be opened or has
/// no locks, it does nothing.
class FolderLock {
 public:
  explicit FolderLock(const std::string& path);
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;
  ~FolderLock();

  /// Waits until the folder's entries have reached the disk.
  void flush() const;

 private:
  Descriptor folder_;
};

/// The content of a regular file that belongs to this user and has at most `max_bytes`. Anything
/// else gives nothing, and so does a failure.
std::optional<std::string> read_own_file(const std::string& path, std::int64_t max_bytes);

/// Whether the file or folder exists, and the user may read it.
bool is_readable(const std::string& path);

/// Makes a folder and its missing parents, which only this user may enter. It ignores failures.
void make_private_folders(const std::string& path);

}  // namespace weft::os
