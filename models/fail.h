#pragma once

#include <fmt/format.h>

#include <weft/error.h>

namespace weft::models {

/// Formats show a file's own text with a precision, `{:.200}`, since it may be of any length.
template <class... Args>
[[noreturn]] void fail(ErrorKind kind, fmt::format_string<const Args&...> format,
                       const Args&... args) {
  throw Error(kind, fmt::format(format, args...));
}

}  // namespace weft::models
