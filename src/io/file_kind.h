#pragma once

#include <string_view>

namespace weft {

/// What a file that is not the expected one seems to be, to follow "it is": "a zip archive".
/// Empty if its first bytes say nothing.
std::string_view guess_file_kind(std::string_view content);

}  // namespace weft
