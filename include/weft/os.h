#pragma once

#include <cstdint>
#include <cstdio>
#include <memory>
#include <string>
#include <string_view>

#pragma GCC visibility push(default)

// What programs around weft need from the operating system, and the standard library lacks.
// Failures throw an `Error` of kind `io` that names the file.

namespace weft::os {

class Descriptor;

/// It differs between a child of fork() and its parent.
std::int64_t process_id();

/// The number of the user who runs the process.
std::int64_t user_id();

bool is_terminal(std::FILE* stream);

/// Whether the file or folder exists, and the user may write to it.
bool is_writable(const std::string& path);

/// The content of a regular file, cut off after `max_bytes`.
std::string read_file(const std::string& path, std::uint64_t max_bytes);

/// Holds an advisory lock on a file, which excludes other threads as well as other processes.
class FileLock {
 public:
  /// Creates the file if need be, and waits for the lock.
  explicit FileLock(const std::string& path);
  FileLock(const FileLock&) = delete;
  FileLock& operator=(const FileLock&) = delete;
  ~FileLock();

 private:
  std::unique_ptr<Descriptor> file_;
};

struct AtomicFileOptions {
  /// The temporary file's path, which no other writer may be using. A leftover there is replaced.
  /// By default it is an unused name in the final file's folder, and if the process is killed, the
  /// next writer of the same file removes it.
  std::string temporary = {};
  /// Acts as a plain write would: follows symbolic links, keeps the old file's permissions, and
  /// refuses devices and pipes. Otherwise whatever has the name is replaced.
  bool respect_existing = true;
  /// Only its owner may read a new file.
  bool is_private = false;
  /// `commit` waits for the disk, so that the file survives a power cut.
  bool is_durable = true;
};

/// Writes a file that appears whole or not at all. The bytes go to a temporary file, which `commit`
/// renames. Whoever has the old file open or mapped keeps the old content.
class AtomicFile {
 public:
  explicit AtomicFile(const std::string& path, const AtomicFileOptions& options = {});
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  /// Removes the temporary file, unless it was committed.
  ~AtomicFile();

  void write(std::string_view bytes);
  void commit();

 private:
  std::string name_;  // For messages: the temporary file if the caller chose it, or else the path.
  std::string target_;
  std::string temporary_;
  bool is_durable_;
  std::unique_ptr<Descriptor> file_;
};

}  // namespace weft::os

#pragma GCC visibility pop
