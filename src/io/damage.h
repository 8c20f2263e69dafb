#pragma once

#include <stdexcept>

#include "core/fail.h"

namespace weft {

/// What is wrong with a file, for a caller that knows its name.
class Damage : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The bytes ended too soon.
class CutOff : public Damage {
 public:
  using Damage::Damage;
};

/// Formats show the file's own text with a precision, `{:.200}`, since it may be of any length.
template <class... Args>
[[noreturn]] void refuse(fmt::format_string<const Args&...> format, const Args&... args) {
  throw Damage(fmt::format(format, args...));
}

}  // namespace weft
