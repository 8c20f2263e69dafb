#pragma once

#include <new>
#include <stdexcept>
#include <string>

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

/// Puts the file's name on what is wrong with it.
template <class Work>
auto for_file(const std::string& path, const Work& work) {
  try {
    return work();
  } catch (const Damage& damage) {
    fail(ErrorKind::format, "'{}' cannot be read: {}", path, damage.what());
  } catch (const std::bad_alloc&) {
    fail(ErrorKind::out_of_memory, "out of memory while reading '{}'", path);
  }
}

}  // namespace weft
