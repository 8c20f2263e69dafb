#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace weft::models {

/// A whole regular file, of at most `max_bytes`.
std::string read_file(const std::string& path, std::uintmax_t max_bytes);

/// What has taken the place of a file that cannot be parsed, such as "an HTML page", or nothing.
std::string_view impostor_in(std::string_view content);

}  // namespace weft::models
