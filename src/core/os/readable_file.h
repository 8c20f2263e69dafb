#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "core/os/descriptor.h"

namespace weft::os {

/// An open regular file, which any number of threads may read.
class ReadableFile {
 public:
  explicit ReadableFile(const std::string& path);

  std::uint64_t size() const { return size_; }

  /// Fills `to` from `offset` on. It throws if the file has been written to since it was opened, so
  /// all reads together see one content.
  void read(std::uint64_t offset, std::span<std::byte> to) const;

  /// All of it, copy-on-write, for as long as the result has an owner. Null for an empty file.
  std::shared_ptr<void> map() const;

  /// Takes a read lease: until the result is destroyed, whoever opens the file for writing waits,
  /// for up to the system's limit. Null if the system gives none. It must not outlive this.
  std::shared_ptr<void> lease() const;

  /// Whether its path now leads to another file, or to none.
  bool is_replaced() const { return !file_.is_at(path_); }

 private:
  std::string path_;
  Descriptor file_;
  std::uint64_t size_ = 0;
  std::uint64_t written_at_ = 0;  // In nanoseconds.
};

}  // namespace weft::os
