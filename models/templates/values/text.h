#pragma once

#include <string>
#include <string_view>
#include <utility>

#include "templates/values/budget.h"

namespace weft::models::jinja {

class Value;

/// UTF-8 that can only be appended to, and that knows which of its bytes are untrusted: those that
/// came from a chat, and not from the template.
class Text {
 public:
  /// Bytes that are all trusted or all untrusted.
  struct Run {
    std::size_t end;
    bool is_untrusted;
  };

  void append(std::string_view bytes, bool is_untrusted = false);
  /// Its bytes stay as trusted as they were. It may be a part of this text, if there is room.
  void append(const Value& string);
  void append_repeated(const Value& string, std::size_t count);
  void reserve(std::size_t size) { bytes_.reserve(size); }

  std::string_view view() const { return bytes_; }
  /// How many more bytes fit before the present ones move.
  std::size_t room() const { return bytes_.capacity() - bytes_.size(); }
  bool is_all_ascii() const { return is_all_ascii_; }
  Run run_at(std::size_t offset) const;

 private:
  using Range = std::pair<std::size_t, std::size_t>;

  void distrust(std::size_t begin, std::size_t end);

  std::basic_string<char, std::char_traits<char>, Counted<char>> bytes_;
  /// Sorted, and neither empty nor adjacent.
  CountedVector<Range> untrusted_;
  bool is_all_ascii_ = true;
};

}  // namespace weft::models::jinja
