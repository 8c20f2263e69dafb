#include "images/orientation.h"

#include <libexif/exif-data.h>
#include <libexif/exif-utils.h>

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "fail.h"

namespace weft::models {
namespace {

constexpr ExifLong tiff_header_bytes = 8;

/// The entry's first value, or 0 if that is no whole number. The standard asks for 16 bits, but
/// not all writers follow it.
std::int64_t whole_number_in(const ExifEntry& entry, ExifByteOrder order) {
  if (entry.data == nullptr || entry.size < exif_format_get_size(entry.format)) return 0;
  switch (entry.format) {
    case EXIF_FORMAT_SHORT:
    case EXIF_FORMAT_SSHORT:
      return exif_get_short(entry.data, order);
    case EXIF_FORMAT_LONG:
    case EXIF_FORMAT_SLONG:
      return exif_get_long(entry.data, order);
    case EXIF_FORMAT_RATIONAL:
    case EXIF_FORMAT_SRATIONAL: {
      const auto [above, below] = exif_get_rational(entry.data, order);
      return below != 0 && above % below == 0 ? above / below : 0;
    }
    default:
      return 0;
  }
}

/// libexif needs JPEG's prefix, and reads only the 64 KiB that fit a JPEG's segment. In a PNG the
/// image's directory may lie further on, so it is moved up. It holds the orientation in itself.
std::string as_jpeg_segment(std::string_view exif) {
  constexpr std::size_t most_bytes = 1 << 16;
  std::string header(exif.substr(0, tiff_header_bytes));
  auto* const link = reinterpret_cast<unsigned char*>(header.data()) + 4;
  const auto order = exif.starts_with("MM") ? EXIF_BYTE_ORDER_MOTOROLA : EXIF_BYTE_ORDER_INTEL;
  std::size_t start = tiff_header_bytes;
  if (const ExifLong directory = exif_get_long(link, order); directory > most_bytes / 2) {
    start = std::min<std::size_t>(directory, exif.size());
    exif_set_long(link, order, tiff_header_bytes);
  }
  return std::string(exif_prefix).append(header).append(exif.substr(start, most_bytes));
}

std::optional<std::int64_t> orientation_in_exif(std::string_view exif) {
  while (exif.starts_with(exif_prefix)) exif.remove_prefix(exif_prefix.size());
  if (exif.size() < tiff_header_bytes) return {};
  const std::string prefixed = as_jpeg_segment(exif);
  const std::unique_ptr<ExifData, void (*)(ExifData*)> data(exif_data_new(), exif_data_unref);
  if (!data) fail(ErrorKind::out_of_memory, "there is no memory to read an image's EXIF data");
  // Otherwise libexif adds and rewrites entries.
  exif_data_unset_option(data.get(), EXIF_DATA_OPTION_FOLLOW_SPECIFICATION);
  exif_data_load_data(data.get(), reinterpret_cast<const unsigned char*>(prefixed.data()),
                      static_cast<unsigned>(prefixed.size()));
  // The first directory is the image's. The next is its thumbnail's, which may be turned otherwise.
  const ExifEntry* entry = exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
  if (entry == nullptr) return {};
  return whole_number_in(*entry, exif_data_get_byte_order(data.get()));
}

/// XMP is XML, with the code in an attribute or an element. Like Pillow, this only searches for it.
std::int64_t orientation_in_xmp(std::string_view xmp) {
  constexpr std::string_view name = "tiff:Orientation";
  for (std::size_t at = xmp.find(name); at != std::string_view::npos; at = xmp.find(name)) {
    xmp.remove_prefix(at + name.size());
    for (const std::string_view opening : {"=\"", ">"}) {
      if (!xmp.starts_with(opening) || xmp.size() == opening.size()) continue;
      if (const char digit = xmp[opening.size()]; digit >= '0' && digit <= '9') return digit - '0';
    }
  }
  return 0;
}

}  // namespace

int read_orientation(std::string_view exif, std::string_view xmp) {
  const std::int64_t code = orientation_in_exif(exif).value_or(orientation_in_xmp(xmp));
  return code >= 1 && code <= 8 ? static_cast<int>(code) : 1;
}

}  // namespace weft::models
