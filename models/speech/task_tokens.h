#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include <weft/models/json.h>

#include "speech/timestamps.h"

namespace weft::models {

/// The tokens that tell Whisper what to do, from its generation_config.json.
class TaskTokens {
 public:
  using Languages = std::map<std::string, std::int64_t>;

  TaskTokens(const Json& generation, const Json& config, std::int64_t vocabulary);

  std::vector<std::string> codes() const;
  /// The code of a language that is given by its code or its name.
  std::string known_language(const std::string& name) const;
  /// What follows the start token.
  Tokens prompt(const std::string& code, bool translates, bool has_timestamps) const;

  TimestampTokens timestamps = {};
  std::optional<std::int64_t> earlier_text;  ///< It marks a text before the start token.
  Languages languages;                       ///< By their codes. A model for English has none.
  std::optional<std::string> default_language;
  bool translates_by_default = false;

 private:
  std::int64_t transcribe_ = 0;
  std::int64_t translate_ = 0;
};

}  // namespace weft::models
