#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include <weft/tensor.h>

#include "core/os/files.h"

namespace weft {

/// A whole file in memory, copy-on-write. The mapping lasts as long as any tensor on it.
class MappedFile {
 public:
  explicit MappedFile(const std::string& path) : mapping_(os::map_file(path)) {}

  std::string_view content() const {
    return {static_cast<const char*>(mapping_.memory.get()), mapping_.size};
  }

  /// The contiguous tensor that starts at `offset`, which the caller has checked to lie inside the
  /// file. It is a copy if that place is not aligned for its dtype.
  Tensor tensor_at(std::int64_t offset, const Spec& spec) const;

 private:
  os::FileMapping mapping_;
};

}  // namespace weft
