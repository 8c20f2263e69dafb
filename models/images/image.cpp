#include <weft/models/image.h>

#include <weft/ops/rearrange.h>

#include "fail.h"
#include "images/decoding.h"
#include "reading/file.h"

namespace weft::models {

Tensor read_image(const std::string& path) {
  const std::string file = read_file(path, 1 << 30);
  const bool is_jpeg = file.starts_with("\xff\xd8\xff");
  if (!is_jpeg && !file.starts_with("\x89PNG\r\n\x1a\n")) {
    const std::string_view impostor = impostor_in(file);
    fail(ErrorKind::format, "'{}' is {}", path,
         impostor.empty() ? "neither a JPEG nor a PNG image" : impostor);
  }
  auto [image, orientation] = (is_jpeg ? decode_jpeg : decode_png)(file, path);

  // Codes 5 to 8 trade rows for columns. Then both fours go: as it is, mirrored, both, upside down.
  if (orientation > 4) image = image.transpose(0, 1);
  const int turn = (orientation - 1) % 4;
  if (turn == 1 || turn == 2) image = flip(image, 1);
  if (turn == 2 || turn == 3) image = flip(image, 0);
  return image.contiguous();
}

}  // namespace weft::models
