#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include <weft/kernel_cache.h>

namespace weft::gpu {

/// A key-value cache in a folder, which threads and processes may share. Any I/O error counts as a
/// miss.
///
/// An entry is a file named after its key's hash. It holds a checksum, the key's length, the whole
/// key and the value, so neither damage nor a collision can give a wrong value.
class DiskCache {
 public:
  /// With an empty `folder`, it keeps nothing.
  DiskCache(std::string folder, std::int64_t limit) : folder_(std::move(folder)), limit_(limit) {}
  static DiskCache from_environment();

  std::optional<std::string> read(std::string_view key) const;
  /// Evicts the least recently used entries to make room.
  void write(std::string_view key, std::string_view value) const;

  kernel_cache::Info info() const;
  void clear() const;

 private:
  std::string path_of(std::string_view key) const;
  void shrink(std::int64_t bytes) const;

  std::string folder_;
  std::int64_t limit_;
};

}  // namespace weft::gpu
