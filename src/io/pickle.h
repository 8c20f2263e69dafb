// Reads Python's pickles and executes nothing: where Python would call a function, this only notes
// which one and with what.

#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "io/bytes.h"

namespace weft::pickle {

inline constexpr std::size_t max_values = 5'000'000;

/// Values refer to each other by position, since they may form cycles.
using Id = std::uint32_t;

struct Value {
  enum class Kind : std::uint8_t {
    other,
    integer,     ///< `number`. A bool is one too.
    text,        ///< `text`
    container,   ///< A tuple, list, set or dict.
    global,      ///< A class or function: `text` in `module`.
    call,        ///< Of `callee` with the tuple `arguments`.
    persistent,  ///< What the file keeps outside the pickle, by the name `arguments`.
  };

  Kind kind = Kind::other;
  bool has_keys = false;  ///< `items` are keys and values in turn.
  Id callee = 0;
  Id arguments = 0;
  std::int64_t number = 0;
  std::string_view module = {};
  std::string_view text = {};
  /// Of a container, or those that were added to the result of a call.
  std::vector<Id> items = {};
  std::optional<Id> attributes = {};  ///< Of the result of a call; mostly a dict.
};

/// Its text points into the bytes that were read.
struct Pickle {
  const Value& operator[](Id id) const { return values[id]; }

  std::vector<Value> values;
  Id root = 0;
};

/// Takes one pickle of the binary protocols, 1 to 5, off the input. Throws `Damage`.
Pickle read(ByteReader& input);

}  // namespace weft::pickle
