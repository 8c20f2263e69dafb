#pragma once

#include <string>
#include <string_view>

#include <weft/tensor.h>

namespace weft::models {

/// The content of a JPEG or PNG file as u8 [height, width, 3], as it is stored. `path` is for
/// errors.
Tensor decode_pixels(std::string_view file, const std::string& path);

}  // namespace weft::models
