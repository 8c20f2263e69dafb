#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include <weft/io/safetensors.h>

#include "core/os/readable_file.h"

namespace weft {

/// A file of tensors. It stays open for as long as any copy of this, but not for its tensors.
class InputFile {
 public:
  explicit InputFile(const std::string& path, const ReadOptions& options = {});
  /// A file in memory, which must outlive it. Its tensors are copies.
  explicit InputFile(std::span<const std::byte> memory) : memory_(memory) {}

  std::uint64_t size() const { return file_ ? file_->size() : memory_.size(); }
  bool is_in_memory() const { return !file_; }
  bool is_replaced() const { return file_ && file_->is_replaced(); }
  /// See `os::ReadableFile::lease`.
  std::shared_ptr<void> lease() const { return file_ ? file_->lease() : nullptr; }

  /// `count` bytes from `offset` on, or as many as there are.
  std::string read(std::uint64_t offset, std::uint64_t count) const;

  // The callers of the rest have checked that the bytes lie inside the file.

  void read_into(void* to, std::uint64_t offset, std::uint64_t count) const;

  /// Whether `tensor_at` would map such a tensor, and not read it.
  bool maps(std::uint64_t offset, DType dtype) const {
    return mapping_ && offset % size_of(dtype) == 0;
  }

  /// The contiguous tensor that starts at `offset`.
  Tensor tensor_at(std::uint64_t offset, const Spec& spec) const;

 private:
  std::shared_ptr<const os::ReadableFile> file_;
  std::shared_ptr<void> mapping_;
  std::span<const std::byte> memory_;
};

}  // namespace weft
