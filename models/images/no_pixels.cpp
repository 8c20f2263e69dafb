// Takes the place of pixels.cpp in a build without stb.

#include "fail.h"
#include "images/pixels.h"

namespace weft::models {

Tensor decode_pixels(std::string_view /*file*/, const std::string& path) {
  fail(ErrorKind::unsupported, "'{}' cannot be decoded: weft was built without stb_image.h", path);
}

}  // namespace weft::models
