// What the decoder of JPEG and PNG files passes over.

#pragma once

#include <string_view>

namespace weft::models {

struct Container {
  bool is_whole = false;  ///< Its end is there.
  int orientation = 1;    ///< EXIF's code, from 1 to 8.
};

inline constexpr std::string_view jpeg_signature = "\xff\xd8\xff";
inline constexpr std::string_view png_signature = "\x89PNG\r\n\x1a\n";

/// Takes a file that starts with one of the signatures.
Container read_container(std::string_view file);

}  // namespace weft::models
