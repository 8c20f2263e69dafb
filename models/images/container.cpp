#include "images/container.h"

#include <algorithm>
#include <cstdint>

namespace weft::models {
namespace {

std::string_view from(std::string_view bytes, std::size_t offset) {
  return bytes.substr(std::min(offset, bytes.size()));
}

/// 0 past the end.
std::size_t number_at(std::string_view bytes, std::size_t offset, std::size_t width,
                      bool is_big_endian = true) {
  bytes = from(bytes, offset);
  std::size_t number = 0;
  for (std::size_t i = 0; i < width && width <= bytes.size(); ++i) {
    number = number << 8 | static_cast<std::uint8_t>(bytes[is_big_endian ? i : width - 1 - i]);
  }
  return number;
}

/// EXIF data is a TIFF file, whose first directory has entries of a tag, a type, a count and a
/// value. Damaged data turns nothing, as in image viewers.
int orientation_in(std::string_view exif) {
  constexpr std::size_t orientation_tag = 0x112;
  constexpr std::size_t entry_bytes = 12;
  constexpr std::size_t type_of_32_bits = 4;
  if (exif.starts_with("Exif")) exif = from(exif, 6);
  const auto number = [&](std::size_t offset, std::size_t width) {
    return number_at(exif, offset, width, exif.starts_with("MM"));
  };
  const std::size_t directory = number(4, 4);
  for (std::size_t i = 0; i < number(directory, 2); ++i) {
    const std::size_t entry = directory + 2 + i * entry_bytes;
    if (number(entry, 2) != orientation_tag) continue;
    const std::size_t code = number(entry + 8, number(entry + 2, 2) == type_of_32_bits ? 4 : 2);
    return code >= 1 && code <= 8 ? static_cast<int>(code) : 1;
  }
  return 1;
}

/// Segments of a marker and a length lead up to the scan, in which no marker occurs by chance.
Container read_jpeg(std::string_view rest) {
  Container container;
  bool has_exif = false;
  for (rest.remove_prefix(2); !rest.empty() && !rest.starts_with("\xff\xda");) {
    if (rest[0] != '\xff' || rest.starts_with("\xff\xff")) {
      rest.remove_prefix(1);
      continue;
    }
    const std::size_t length = number_at(rest, 2, 2);
    const std::string_view content = from(rest.substr(0, 2 + length), 4);
    if (rest.starts_with("\xff\xe1") && content.starts_with("Exif") && !has_exif) {
      container.orientation = orientation_in(content);
      has_exif = true;
    }
    rest = from(rest, 2 + length);
  }
  container.is_whole = rest.find("\xff\xd9") != std::string_view::npos;
  return container;
}

/// Chunks of a length, a name, their content and a checksum.
Container read_png(std::string_view rest) {
  Container container;
  for (rest.remove_prefix(png_signature.size()); rest.size() >= 8 && !container.is_whole;) {
    const std::size_t length = number_at(rest, 0, 4);
    if (rest.substr(4, 4) == "eXIf") container.orientation = orientation_in(rest.substr(8, length));
    container.is_whole = rest.substr(4, 4) == "IEND";
    rest = from(rest, 12 + length);
  }
  return container;
}

}  // namespace

Container read_container(std::string_view file) {
  return file.starts_with(png_signature) ? read_png(file) : read_jpeg(file);
}

}  // namespace weft::models
