// The kinds of argument that several parts of weft.models take.

#pragma once

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/variant.h>

#include <atomic>

#include <weft/models.h>

#include "binding/binding.h"

namespace weft::python {

/// A `Source`, or the path or name of one.
using SourceOrName = std::variant<models::Source, std::filesystem::path>;
models::Source source_of(const SourceOrName& given);

/// A Python function that C++ may copy and drop without the GIL.
struct Callback {
  Shared function;
};

/// Nothing but None, bool, int, float, str, and lists, tuples and dicts of them.
models::ChatValue chat_value_in(nb::handle object);
nb::object python_value_of(const models::ChatValue& value);

/// Holds an object that only one thread may use at a time, which the GIL does not ensure while it
/// is released. A second user gets an error, since waiting would hang a callback of the first.
template <class T>
class Exclusive {
 public:
  template <class... Arguments>
  explicit Exclusive(const Arguments&... arguments) : value_(arguments...) {}

  /// The object is taken until the end of the expression.
  auto operator->() {
    if (is_taken_.exchange(true)) {
      throw Error(
          ErrorKind::argument,
          "this object is in use, by another thread or by the call that runs this callback");
    }
    const auto release = [this](T*) { is_taken_ = false; };
    return std::unique_ptr<T, decltype(release)>(&value_, release);
  }

 private:
  T value_;
  std::atomic<bool> is_taken_ = false;
};

template <>
inline constexpr auto choices<models::FinishReason> =
    Choices{const_name("'stop_token', 'stop_string', 'callback', 'max_tokens', 'context_full'"),
            std::array{models::FinishReason::stop_token, models::FinishReason::stop_string,
                       models::FinishReason::callback, models::FinishReason::max_tokens,
                       models::FinishReason::context_full}};

template <>
inline constexpr auto choices<models::EarlyStopping> =
    Choices{const_name("'at_once', 'if_unlikely', 'never'"),
            std::array{models::EarlyStopping::at_once, models::EarlyStopping::if_unlikely,
                       models::EarlyStopping::never}};

template <>
inline constexpr auto choices<models::SubtitleFormat> =
    Choices{const_name("'srt', 'vtt'"),
            std::array{models::SubtitleFormat::srt, models::SubtitleFormat::vtt}};

}  // namespace weft::python

// NOLINTBEGIN(readability-identifier-naming): nanobind chooses these names.
namespace nanobind::detail {

template <>
struct type_caster<weft::python::Callback>
    : weft::python::Caster<weft::python::Callback, type_caster<weft::python::Callback>> {
  static constexpr auto Name = const_name("collections.abc.Callable[..., object]");
  static std::optional<weft::python::Callback> read(handle given) {
    if (!PyCallable_Check(given.ptr())) return {};
    return weft::python::Callback{weft::python::share(borrow(given))};
  }
  static object write(const weft::python::Callback& callback) { return *callback.function; }
};

template <>
struct type_caster<weft::models::ChatValue>
    : weft::python::Caster<weft::models::ChatValue, type_caster<weft::models::ChatValue>> {
  static constexpr auto Name = const_name("typing.Any");
  static std::optional<weft::models::ChatValue> read(handle given) {
    return weft::python::chat_value_in(given);
  }
  static object write(const weft::models::ChatValue& given) {
    return weft::python::python_value_of(given);
  }
};

template <>
struct type_caster<weft::models::FinishReason>
    : weft::python::ChoiceCaster<weft::models::FinishReason> {};

template <>
struct type_caster<weft::models::EarlyStopping>
    : weft::python::ChoiceCaster<weft::models::EarlyStopping> {};

template <>
struct type_caster<weft::models::SubtitleFormat>
    : weft::python::ChoiceCaster<weft::models::SubtitleFormat> {};

}  // namespace nanobind::detail
// NOLINTEND(readability-identifier-naming)
