// Whisper marks the start and the end of each phrase with a token, one of which stands for each
// 20 ms of its window. They are the last tokens of its vocabulary.

#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include <weft/models/generation.h>

namespace weft::models {

struct TimestampTokens {
  std::int64_t end_of_text;  ///< Tokens of text come before it, and special ones after it.
  std::int64_t first;        ///< That for the time 0. The one before it asks for no timestamps.
  std::optional<std::int64_t> latest_start;  ///< Of a window's first phrase, in steps.
};

/// Lets timestamps come only in pairs around text, and in order.
LogitsMask timestamp_rules(const TimestampTokens& tokens);

/// Its times are in steps from the start of its window.
struct Phrase {
  std::int64_t start;
  std::int64_t end;
  Tokens tokens;
};

struct HeardWindow {
  std::vector<Phrase> phrases;
  /// The step at which the next window starts, if this one's end has cut a phrase off.
  std::optional<std::int64_t> resume_at;
};

/// Splits what the model wrote for a window that has so many steps of audio.
HeardWindow split_phrases(const Tokens& written, const TimestampTokens& tokens, std::int64_t steps);

}  // namespace weft::models
