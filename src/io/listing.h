#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include <weft/io/files.h>

namespace weft {

/// For headers, indexes and pickles. It is the limit of the safetensors format.
inline constexpr std::uint64_t max_header_bytes = 100'000'000;
/// For pickles. JSON has `json::max_depth`.
inline constexpr int max_nesting = 64;

/// The name of a tensor that is all that a file holds.
inline constexpr const char* unnamed_tensor = "tensor";

/// What a file of any format holds, before its data has been read.
struct Listing {
  struct Entry {
    std::string name;
    Spec spec;
    std::function<Tensor()> read;  ///< It may throw `Damage`.
  };

  std::string_view format;
  std::vector<Entry> entries = {};
  Metadata metadata = {};
  std::vector<FileContents::Skipped> skipped = {};
};

/// A contiguous spec. Throws `Damage` if its bytes or strides overflow.
Spec checked_spec(std::string_view name, DType dtype, const Shape& shape);

}  // namespace weft
