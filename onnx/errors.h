#pragma once

#include <fmt/format.h>

#include <weft/error.h>
#include <weft/spec.h>

namespace weft::onnx {

/// Formats show a file's own text with a precision, `{:.200}`, since it may be of any length.
template <class... Args>
[[noreturn]] void fail(ErrorKind kind, fmt::format_string<const Args&...> format,
                       const Args&... args) {
  throw Error(kind, fmt::vformat(format, fmt::make_format_args(args...)));
}

/// Calls `work`. If that fails for a lasting reason, the error starts with what `place` gives.
template <class Work, class Place>
auto with_place(const Work& work, const Place& place) {
  try {
    return work();
  } catch (const Error& error) {
    if (error.is_transient()) throw;
    throw Error(error.kind(), fmt::format("{}: {}", place(), error.what()));
  }
}

struct AsString : fmt::formatter<std::string_view> {
  template <class T>
  auto format(const T& value, fmt::format_context& context) const {
    return formatter::format(weft::to_string(value), context);
  }
};

}  // namespace weft::onnx

template <>
struct fmt::formatter<weft::Shape> : weft::onnx::AsString {};
template <>
struct fmt::formatter<weft::DType> : weft::onnx::AsString {};
template <>
struct fmt::formatter<weft::Spec> : weft::onnx::AsString {};
