#pragma once

#include <string_view>

namespace weft::models {

/// What may come before EXIF's own data, which is a TIFF file.
inline constexpr std::string_view exif_prefix("Exif\0\0", 6);

/// EXIF's code for how an image is stored, from 1, upright, to 8. XMP counts only if EXIF has no
/// code. Either may be empty, and damaged data turns nothing, as in image viewers.
int read_orientation(std::string_view exif, std::string_view xmp);

}  // namespace weft::models
