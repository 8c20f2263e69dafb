#include <weft/models/image.h>

#include <weft/ops/rearrange.h>

#include "fail.h"
#include "images/container.h"
#include "images/pixels.h"
#include "reading/file.h"

namespace weft::models {

Tensor read_image(const std::string& path) {
  const std::string file = read_file(path, 1 << 30);
  if (!file.starts_with(jpeg_signature) && !file.starts_with(png_signature)) {
    const std::string_view impostor = impostor_in(file);
    fail(ErrorKind::format, "'{}' is {}", path,
         impostor.empty() ? "neither a JPEG nor a PNG image" : impostor);
  }
  const auto [is_whole, orientation] = read_container(file);
  if (!is_whole) fail(ErrorKind::format, "'{}' is cut off", path);

  // Codes 5 to 8 trade rows for columns. Then both fours go: as it is, mirrored, both, upside down.
  Tensor image = decode_pixels(file, path);
  if (orientation > 4) image = image.transpose(0, 1);
  const int turn = (orientation - 1) % 4;
  if (turn == 1 || turn == 2) image = flip(image, 1);
  if (turn == 2 || turn == 3) image = flip(image, 0);
  return image.contiguous();
}

}  // namespace weft::models
