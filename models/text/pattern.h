#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "reading/json.h"

struct pcre2_real_code_8;

namespace weft::models {

/// A regular expression as tokenizers write them, for Oniguruma. Threads may share it.
class Pattern {
 public:
  explicit Pattern(std::string_view expression);
  /// From {"String": ...} or {"Regex": ...}.
  static Pattern read(const Json& description);
  static Pattern literal(std::string_view text);

  /// As parts of `text`, which is valid UTF-8.
  std::vector<std::string_view> matches(std::string_view text) const;
  std::string replace(std::string_view text, std::string_view replacement) const;

 private:
  std::shared_ptr<pcre2_real_code_8> code_;
};

}  // namespace weft::models
