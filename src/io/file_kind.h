#pragma once

#include <cstddef>
#include <string_view>

namespace weft {

/// So much of a file's start is enough to tell its kind.
inline constexpr std::size_t telling_bytes = 512;

/// What a file that is not the expected one seems to be, to follow "it is": "a zip archive".
/// Empty if its first bytes say nothing.
std::string_view guess_file_kind(std::string_view content);

}  // namespace weft
