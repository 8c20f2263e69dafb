#pragma once

#include <string>

#include <weft/tensor.h>

#pragma GCC visibility push(default)

namespace weft::models {

/// A JPEG or PNG file as u8 [height, width, 3], turned upright as its EXIF data says. Grey gives
/// three equal channels, and alpha is dropped.
Tensor read_image(const std::string& path);

}  // namespace weft::models

#pragma GCC visibility pop
