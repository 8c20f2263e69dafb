#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include <weft/io/safetensors.h>

// A safetensors file is the header's length in 8 little-endian bytes, the header, and the data:
//
//   {"__metadata__": {"key": "value"},
//    "name": {"dtype": "F32", "shape": [2, 3], "data_offsets": [0, 24]}}

namespace weft::safetensors {

/// The format's own limit.
inline constexpr std::uint64_t max_header_bytes = 100'000'000;
/// The format needs three levels. Fields that we do not know may nest further.
inline constexpr int max_nesting = 64;

struct Record {
  std::string name;
  Spec spec;
  std::int64_t begin = 0;  ///< In bytes, from the start of the data.
  std::int64_t end = 0;
};

struct Header {
  std::vector<Record> records;
  Metadata metadata;
};

/// What is wrong with a file, for a caller that knows its name.
class Damage : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Throws `Damage` unless the records are well formed and cover `data_bytes` exactly once.
Header parse_header(std::string_view json, std::int64_t data_bytes);

/// The JSON text, padded so that the data starts at a multiple of 8 bytes.
std::string print_header(const Header& header);

}  // namespace weft::safetensors
