#include "images/pixels.h"

// The decoder is compiled into this file alone, so that it cannot clash with a program's own copy.
#ifndef __clang_analyzer__
#define STB_IMAGE_STATIC
#define STB_IMAGE_IMPLEMENTATION
#endif
#define STBI_ONLY_JPEG
#define STBI_ONLY_PNG
#define STBI_NO_STDIO
#define STBI_NO_LINEAR
#define STBI_FAILURE_USERMSG
#define STBI_ASSERT(condition)
#include <stb_image.h>

#include <weft/ops/creation.h>

#include "fail.h"

namespace weft::models {

Tensor decode_pixels(std::string_view file, const std::string& path) {
  constexpr std::int64_t max_pixels = std::int64_t{1} << 28;
  const auto* bytes = reinterpret_cast<const stbi_uc*>(file.data());
  const auto size = static_cast<int>(file.size());
  int width = 0;
  int height = 0;
  int channels = 0;
  if (stbi_info_from_memory(bytes, size, &width, &height, &channels) &&
      std::int64_t{width} * height > max_pixels) {
    fail(ErrorKind::format, "'{}' has {} by {} pixels, and the limit is {} in all", path, width,
         height, max_pixels);
  }
  const std::shared_ptr<stbi_uc> pixels(
      stbi_load_from_memory(bytes, size, &width, &height, &channels, 3), stbi_image_free);
  if (!pixels) {
    const char* reason = stbi_failure_reason();
    fail(ErrorKind::format, "'{}' cannot be decoded: {}", path, reason ? reason : "it is damaged");
  }
  return from_blob(pixels.get(), {height, width, 3}, {.owner = pixels});
}

}  // namespace weft::models
