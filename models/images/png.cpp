// PNG files, through libpng.

#include <png.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <span>

#include <weft/ops/creation.h>

#include "fail.h"
#include "images/decoding.h"
#include "images/orientation.h"

namespace weft::models {
namespace {

/// What libpng's callbacks work on.
struct PngReader {
  PngReader(std::string_view file, const std::string& path)
      : trap(path), rest(file), allowance((std::size_t{1} << 27) + 4 * file.size()) {}
  PngReader(const PngReader&) = delete;
  PngReader& operator=(const PngReader&) = delete;
  ~PngReader() { png_destroy_read_struct(&png, &info, nullptr); }

  static PngReader& of(png_structp png) { return *static_cast<PngReader*>(png_get_error_ptr(png)); }

  ErrorTrap trap;
  std::string_view rest;
  /// The bytes that libpng may still allocate. It keeps all text, and a small file's compressed
  /// text can grow to gigabytes.
  std::size_t allowance;
  bool is_over_allowance = false;
  png_structp png = nullptr;
  png_infop info = nullptr;
};

[[noreturn]] void on_png_error(png_structp png, const char* message) {
  PngReader& reader = PngReader::of(png);
  reader.trap.escape(reader.is_over_allowance ? "its metadata is too large" : message);
}

void read_png_bytes(png_structp png, png_bytep out, std::size_t count) {
  PngReader& reader = PngReader::of(png);
  if (reader.is_over_allowance || count > reader.rest.size()) png_error(png, ErrorTrap::cut_off);
  reader.rest.remove_prefix(reader.rest.copy(reinterpret_cast<char*>(out), count));
}

/// It fails by returning null, so that libpng frees what it holds. The next read ends the decoding.
void* allocate_for_png(png_structp png, png_alloc_size_t bytes) {
  PngReader& reader = *static_cast<PngReader*>(png_get_mem_ptr(png));
  reader.is_over_allowance |= bytes > reader.allowance;
  if (reader.is_over_allowance) return nullptr;
  reader.allowance -= bytes;
  return std::malloc(bytes);
}

/// ImageMagick stores EXIF data as text: three lines of heading, and then lines of hex digits.
std::string bytes_of_raw_profile(std::string_view text) {
  for (int line = 0; line < 3; ++line)
    text.remove_prefix(std::min(text.find('\n'), text.size() - 1) + 1);
  std::string digits(text);
  std::erase_if(digits, [](char letter) { return letter <= ' '; });
  std::string bytes;
  for (std::size_t at = 0; at + 2 <= digits.size(); at += 2) {
    std::uint8_t byte = 0;
    const char* const end = digits.data() + at + 2;
    if (std::from_chars(end - 2, end, byte, 16).ptr != end) return {};
    bytes.push_back(static_cast<char>(byte));
  }
  return bytes;
}

int png_orientation(const PngReader& reader) {
  std::string exif;
  std::string_view xmp;
  png_textp texts = nullptr;
  const std::size_t text_count = png_get_text(reader.png, reader.info, &texts, nullptr);
  for (const png_text& text : std::span(texts, text_count)) {
    const std::string_view key = text.key;
    if (key == "XML:com.adobe.xmp") xmp = text.text;
    if (key == "Raw profile type exif") exif = bytes_of_raw_profile(text.text);
  }
  png_unknown_chunkp chunks = nullptr;
  if (const int count = png_get_unknown_chunks(reader.png, reader.info, &chunks); count > 0) {
    const png_unknown_chunk& last = chunks[count - 1];
    exif = std::string_view(reinterpret_cast<const char*>(last.data), last.size);
  }
  return read_orientation(exif, xmp);
}

}  // namespace

StoredImage decode_png(std::string_view file, const std::string& path) {
  PngReader reader(file, path);
  png_structp& png = reader.png;
  png_infop& info = reader.info;
  // The header comes first, so a file that is too large is refused before any metadata is read.
  if (file.size() >= 24 && file.substr(12, 4) == "IHDR") {
    const auto* const sizes = reinterpret_cast<png_const_bytep>(file.data()) + 16;
    check_pixel_count(png_get_uint_32(sizes + 4), png_get_uint_32(sizes), path);
  }
  reader.trap.run([&] {
    png = png_create_read_struct_2(
        PNG_LIBPNG_VER_STRING, &reader, on_png_error, [](png_structp, const char*) {}, &reader,
        allocate_for_png, [](png_structp, void* memory) { std::free(memory); });
    info = png_create_info_struct(png);
    if (info == nullptr) reader.trap.escape("libpng cannot start");
    png_set_read_fn(png, nullptr, read_png_bytes);
    // The limit on pixels and the allowance take the place of libpng's own limits.
    png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
    png_set_chunk_malloc_max(png, reader.allowance);
    // libpng's own reader of this chunk drops it if it has JPEG's prefix, which some writers keep.
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_ALWAYS,
                                reinterpret_cast<png_const_bytep>("eXIf"), 1);
    png_read_info(png, info);
  });
  const std::int64_t height = png_get_image_height(png, info);
  const std::int64_t width = png_get_image_width(png, info);
  check_pixel_count(height, width, path);
  // So a few bytes cannot make libpng clear buffers for rows of gigabytes.
  constexpr std::size_t best_deflate_ratio = 1032;
  if (png_get_rowbytes(png, info) / best_deflate_ratio > file.size())
    fail(ErrorKind::format, "'{}' cannot be decoded: {}", path, ErrorTrap::cut_off);
  // libpng works in two rows, of up to 8 bytes a pixel.
  reader.allowance += 16 * width;

  const Tensor pixels = empty({height, width, 3}, {DType::u8, Device()});
  auto* const first = pixels.span<std::uint8_t>().data();
  reader.trap.run([&] {
    png_set_expand(png);
    png_set_strip_16(png);
    png_set_strip_alpha(png);
    png_set_gray_to_rgb(png);
    const int passes = png_set_interlace_handling(png);
    png_read_update_info(png, info);
    for (int pass = 0; pass < passes; ++pass) {
      for (std::int64_t y = 0; y < height; ++y) png_read_row(png, first + 3 * width * y, nullptr);
    }
    // Metadata may follow the pixels.
    png_read_end(png, info);
  });
  return {pixels, png_orientation(reader)};
}

}  // namespace weft::models
