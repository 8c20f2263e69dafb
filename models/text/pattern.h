#pragma once

#include <array>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include <weft/models/json.h>

#include "text/aligned_text.h"

struct re_pattern_buffer;

namespace weft::models {

/// Finds the first match in a text, or gives an empty view if there is none.
using Scanner = std::function<std::string_view(std::string_view)>;

/// A regular expression as tokenizers write them, for Oniguruma. Threads may share it.
class Pattern {
 public:
  explicit Pattern(std::string_view expression);
  /// From {"String": ...} or {"Regex": ...}.
  static Pattern read(const Json& description);
  static Pattern literal(std::string_view text);

  using Visitor = std::function<bool(std::string_view match)>;
  /// The matches are parts of `text`, which is valid UTF-8. It stops and returns false when `visit`
  /// does. Backtracking out of proportion to the text is an error.
  bool for_each_match(std::string_view text, const Visitor& visit) const;
  /// A replacement comes from the last character of its match.
  AlignedText replace(AlignedView source, std::string_view replacement) const;
  std::string replace(std::string_view text, std::string_view replacement) const {
    return replace(AlignedView{text}, replacement).text;
  }

 private:
  Pattern() = default;

  // It has one of the two.
  Scanner scanner_;
  std::shared_ptr<re_pattern_buffer> regex_;
};

/// The characters that `\p{name}` matches in a pattern.
class UnicodeProperty {
 public:
  explicit UnicodeProperty(std::string_view name);

  bool operator()(char32_t character) const {
    return character < ascii_.size() ? ascii_[character] : look_up(character);
  }

 private:
  bool look_up(char32_t character) const;

  unsigned type_ = 0;
  std::array<bool, 128> ascii_ = {};
};

}  // namespace weft::models
