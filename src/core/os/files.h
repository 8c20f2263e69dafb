#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

namespace weft::os {

/// The file is unmapped when the last owner of `memory` goes. An empty file has no memory.
struct FileMapping {
  std::shared_ptr<void> memory;
  std::size_t size = 0;
};

/// Maps a whole regular file, copy-on-write.
FileMapping map_file(const std::string& path);

/// The content of a regular file that belongs to this user and has at most `max_bytes`. Anything
/// else gives nothing, and so does a failure.
std::optional<std::string> read_own_file(const std::string& path, std::int64_t max_bytes);

/// Whether the file or folder exists, and the user may read it.
bool is_readable(const std::string& path);

/// Makes a folder and its missing parents, which only this user may enter. It ignores failures.
void make_private_folders(const std::string& path);

}  // namespace weft::os
