#pragma once

#include <string>

#include <weft/tensor.h>

#pragma GCC visibility push(default)

namespace weft::models {

/// A JPEG or PNG file as u8 [height, width, 3], turned upright as its EXIF or XMP data says. Grey
/// gives three equal channels, alpha is dropped, and 16 bits are scaled to 8.
Tensor read_image(const std::string& path);

}  // namespace weft::models

#pragma GCC visibility pop
