// JPEG files, through libjpeg-turbo.

#include <algorithm>
#include <array>
#include <cstdio>
#include <memory>
#include <vector>

// jpeglib.h needs <cstdio> before it, and jerror.h needs jpeglib.h.
#include <jpeglib.h>

#include <jerror.h>

#include <weft/ops/creation.h>

#include "images/decoding.h"
#include "images/orientation.h"

namespace weft::models {
namespace {

/// What libjpeg's callbacks work on.
struct JpegReader {
  static JpegReader& of(void* client_data) { return *static_cast<JpegReader*>(client_data); }

  ErrorTrap trap;
  jpeg_decompress_struct decoder = {};
  jpeg_error_mgr errors = {};
  jpeg_progress_mgr progress = {};
  std::string_view exif = {};
  std::string_view xmp = {};
};

[[noreturn]] void on_jpeg_error(j_common_ptr decoder) {
  std::array<char, JMSG_LENGTH_MAX> message = {};
  decoder->err->format_message(decoder, message.data());
  JpegReader::of(decoder->client_data)
      .trap.escape(decoder->err->msg_code == JWRN_JPEG_EOF ? ErrorTrap::cut_off : message.data());
}

/// Where data is lost, libjpeg only warns, and makes pixels up. Its other warnings are about
/// oddities that cameras write and that do no harm.
void on_jpeg_message(j_common_ptr decoder, int level) {
  const int code = decoder->err->msg_code;
  const bool is_harmless = code == JWRN_EXTRANEOUS_DATA || code == JWRN_JFIF_MAJOR ||
                           code == JWRN_ADOBE_XFORM || code == JWRN_NOT_SEQUENTIAL;
  if (level < 0 && !is_harmless) on_jpeg_error(decoder);
}

/// A scan of a few bytes costs a pass over the whole image. Real files have about ten.
void limit_jpeg_scans(j_common_ptr decoder) {
  JpegReader& reader = JpegReader::of(decoder->client_data);
  if (reader.decoder.input_scan_number > 500) reader.trap.escape("it has more than 500 scans");
}

/// Reads an APP1 segment in place. `jpeg_save_markers` takes time quadratic in their number.
boolean read_jpeg_metadata(j_decompress_ptr decoder) {
  constexpr std::string_view xmp_prefix("http://ns.adobe.com/xap/1.0/\0", 29);
  JpegReader& reader = JpegReader::of(decoder->client_data);
  const JOCTET* start = decoder->src->next_input_byte;
  const std::size_t left = decoder->src->bytes_in_buffer;
  // The length counts its own two bytes.
  const std::size_t length = left < 2 ? 2 : std::max(start[0] << 8 | start[1], 2);
  if (length > left) reader.trap.escape(ErrorTrap::cut_off);
  const std::string_view content(reinterpret_cast<const char*>(start) + 2, length - 2);
  if (content.starts_with(exif_prefix) && reader.exif.empty()) reader.exif = content;
  if (content.starts_with(xmp_prefix)) reader.xmp = content;
  decoder->src->skip_input_data(decoder, static_cast<long>(length));
  return TRUE;
}

/// Like Pillow, this takes all CMYK to be stored as Adobe stores it, with 255 for no ink.
void cmyk_to_rgb(const std::vector<JSAMPLE>& cmyk, JSAMPLE* rgb) {
  for (std::size_t at = 0; at < cmyk.size(); at += 4) {
    for (std::size_t ink = 0; ink < 3; ++ink)
      *rgb++ = static_cast<JSAMPLE>((cmyk[at + ink] * cmyk[at + 3] + 127) / 255);
  }
}

}  // namespace

StoredImage decode_jpeg(std::string_view file, const std::string& path) {
  JpegReader reader = {ErrorTrap(path)};
  jpeg_decompress_struct& decoder = reader.decoder;
  decoder.client_data = &reader;
  decoder.err = jpeg_std_error(&reader.errors);
  reader.errors.error_exit = on_jpeg_error;
  reader.errors.emit_message = on_jpeg_message;
  reader.progress.progress_monitor = limit_jpeg_scans;
  const std::unique_ptr<jpeg_decompress_struct, void (*)(j_decompress_ptr)> owner(
      &decoder, jpeg_destroy_decompress);
  reader.trap.run([&] {
    jpeg_create_decompress(&decoder);
    decoder.progress = &reader.progress;
    jpeg_mem_src(&decoder, reinterpret_cast<const unsigned char*>(file.data()), file.size());
    jpeg_set_marker_processor(&decoder, JPEG_APP0 + 1, read_jpeg_metadata);
    jpeg_read_header(&decoder, TRUE);
  });
  const std::int64_t height = decoder.image_height;
  const std::int64_t width = decoder.image_width;
  check_pixel_count(height, width, path);
  const int orientation = read_orientation(reader.exif, reader.xmp);

  // libjpeg turns grey into RGB, and YCCK into CMYK, but not CMYK into RGB.
  const bool is_cmyk = decoder.out_color_space == JCS_CMYK;
  if (!is_cmyk) decoder.out_color_space = JCS_RGB;
  std::vector<JSAMPLE> cmyk(is_cmyk ? 4 * width : 0);
  const Tensor pixels = empty({height, width, 3}, {DType::u8, Device()});
  auto* const first = pixels.span<std::uint8_t>().data();
  reader.trap.run([&] {
    jpeg_start_decompress(&decoder);
    for (std::int64_t y = 0; y < height; ++y) {
      JSAMPLE* const rgb = first + 3 * width * y;
      JSAMPROW row = is_cmyk ? cmyk.data() : rgb;
      jpeg_read_scanlines(&decoder, &row, 1);
      if (is_cmyk) cmyk_to_rgb(cmyk, rgb);
    }
    jpeg_finish_decompress(&decoder);
  });
  return {pixels, orientation};
}

}  // namespace weft::models
