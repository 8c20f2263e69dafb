#include "images/decoding.h"

#include "fail.h"

namespace weft::models {

void check_pixel_count(std::int64_t height, std::int64_t width, const std::string& path) {
  constexpr std::int64_t max_pixels = std::int64_t{1} << 28;
  if (height > 0 && width > max_pixels / height) {
    fail(ErrorKind::format, "'{}' has {} by {} pixels, and the limit is {} in all", path, width,
         height, max_pixels);
  }
}

void ErrorTrap::escape(const char* reason) {
  reason_[std::string_view(reason).copy(reason_.data(), reason_.size() - 1)] = '\0';
  std::longjmp(target_, 1);
}

void ErrorTrap::throw_error() const {
  fail(ErrorKind::format, "'{}' cannot be decoded: {}", path_, reason_.data());
}

}  // namespace weft::models
