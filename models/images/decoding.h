// The decoders of image files, and what they have in common.

#pragma once

#include <array>
#include <csetjmp>
#include <cstdint>
#include <string>
#include <string_view>

#include <weft/tensor.h>

namespace weft::models {

struct StoredImage {
  Tensor pixels;    ///< u8 [height, width, 3], not yet turned upright.
  int orientation;  ///< EXIF's code, from 1 to 8.
};

/// Each takes the content of a file. `path` is for errors.
StoredImage decode_jpeg(std::string_view file, const std::string& path);
StoredImage decode_png(std::string_view file, const std::string& path);

/// Refuses an image that is too large. It must come before any memory is taken for its pixels.
void check_pixel_count(std::int64_t height, std::int64_t width, const std::string& path);

/// libjpeg and libpng are C, so no exception may pass through them, and their error handlers must
/// not return. This leaves them with longjmp, and then throws.
class ErrorTrap {
 public:
  static constexpr const char* cut_off = "it is cut off";

  explicit ErrorTrap(const std::string& path) : path_(path) {}

  /// longjmp runs no destructors, so while `work` is inside the library, neither it nor a callback
  /// may have a local object that needs one.
  template <class Work>
  void run(const Work& work) {
    if (setjmp(target_) != 0) throw_error();
    work();
  }

  /// Ends the current `run`.
  [[noreturn]] void escape(const char* reason);

 private:
  [[noreturn]] void throw_error() const;

  const std::string& path_;
  std::jmp_buf target_ = {};
  std::array<char, 256> reason_ = {};
};

}  // namespace weft::models
