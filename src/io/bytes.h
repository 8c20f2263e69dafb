// Little-endian numbers in the bytes of a file.

#pragma once

#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

#include "io/damage.h"

namespace weft {

/// Takes from the front of some bytes, and throws `CutOff` at their end.
class ByteReader {
 public:
  /// `what` names them in that message: "its directory".
  ByteReader(std::string_view bytes, const char* what) : rest_(bytes), what_(what) {}

  std::string_view rest() const { return rest_; }

  std::string_view take(std::uint64_t count) {
    if (count > rest_.size()) throw CutOff(fmt::format("{} is cut off", what_));
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  /// Of up to 8 bytes, without a sign.
  std::uint64_t number(std::size_t width) {
    std::uint64_t value = 0;
    std::memcpy(&value, take(width).data(), width);
    return value;
  }

  /// Without its newline.
  std::string_view line() {
    const std::string_view text = take(rest_.find('\n'));
    take(1);
    return text;
  }

 private:
  std::string_view rest_;
  const char* what_;
};

inline void append_number(std::string& bytes, std::uint64_t value, std::size_t width) {
  bytes.append(reinterpret_cast<const char*>(&value), width);
}

}  // namespace weft
