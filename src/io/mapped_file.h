#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include <weft/tensor.h>

namespace weft {

/// A whole file in memory, copy-on-write. The mapping lasts as long as any tensor on it.
class MappedFile {
 public:
  explicit MappedFile(const std::string& path);

  std::string_view content() const { return {static_cast<const char*>(memory_.get()), size_}; }

  /// The contiguous tensor that starts at `offset`, which the caller has checked to lie inside the
  /// file. It is a copy if that place is not aligned for its dtype.
  Tensor tensor_at(std::int64_t offset, const Spec& spec) const;

 private:
  std::shared_ptr<void> memory_;
  std::size_t size_ = 0;
};

}  // namespace weft
