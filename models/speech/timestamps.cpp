#include "speech/timestamps.h"

#include <algorithm>
#include <cmath>

#include <weft/ops/reduction.h>

namespace weft::models {
namespace {

std::optional<std::int64_t> last_timestamp(const Tokens& written, const TimestampTokens& tokens) {
  const auto found = std::find_if(written.rbegin(), written.rend(),
                                  [&](std::int64_t token) { return token >= tokens.first; });
  return found == written.rend() ? std::nullopt : std::optional(*found);
}

/// Whether the token so many places from the end is a timestamp.
bool is_timestamp_back(const Tokens& written, std::size_t places, const TimestampTokens& tokens) {
  return written.size() >= places && written[written.size() - places] >= tokens.first;
}

/// Whether the last token is a timestamp after text.
bool has_closed_phrase(const Tokens& written, const TimestampTokens& tokens) {
  return written.size() >= 2 && is_timestamp_back(written, 1, tokens) &&
         !is_timestamp_back(written, 2, tokens);
}

}  // namespace

LogitsMask timestamp_rules(const TimestampTokens& tokens) {
  return [tokens](const Tokens& written, const Tensor& logits) {
    const auto forbid_range = [&](std::int64_t begin, std::optional<std::int64_t> end) {
      logits.slice(0, begin, end).fill_(-INFINITY);
    };
    forbid_range(tokens.first - 1, tokens.first);
    const bool is_closed = has_closed_phrase(written, tokens);
    if (written.empty()) {
      forbid_range(0, tokens.first);
      if (tokens.latest_start) forbid_range(tokens.first + *tokens.latest_start + 1, {});
    } else if (is_closed) {
      forbid_range(0, tokens.end_of_text);
    } else if (is_timestamp_back(written, 1, tokens)) {
      forbid_range(tokens.first, {});
    }
    // A phrase may start when the last one ended, but must itself take some time.
    if (const std::optional<std::int64_t> last = last_timestamp(written, tokens))
      forbid_range(tokens.first, *last + (is_closed ? 0 : 1));
    // Neighbouring times share their probability, so they compete with the text as one.
    const double any_time = logsumexp(logits.slice(0, tokens.first)).item();
    if (any_time > amax(logits.slice(0, 0, tokens.first)).item()) forbid_range(0, tokens.first);
    return logits;
  };
}

HeardWindow split_phrases(const Tokens& written, const TimestampTokens& tokens,
                          std::int64_t steps) {
  HeardWindow heard;
  auto begin = written.begin();
  const auto add_phrase = [&](Tokens::const_iterator end) {
    const std::int64_t start = std::max<std::int64_t>(*begin - tokens.first, 0);
    heard.phrases.push_back({start, std::max(end[-1] - tokens.first, start), Tokens(begin, end)});
    begin = end;
  };
  for (auto next = written.begin(); next != written.end(); ++next) {
    if (next != written.begin() && next[-1] >= tokens.first && *next >= tokens.first)
      add_phrase(next);
  }
  if (heard.phrases.empty()) {
    const std::int64_t end = last_timestamp(written, tokens).value_or(tokens.first) - tokens.first;
    heard.phrases.push_back({0, end > 0 ? end : steps, written});
  } else if (has_closed_phrase(written, tokens)) {
    add_phrase(written.end());
  } else {
    // The unfinished phrase is dropped, and its start shows that the one before it is whole.
    heard.phrases.back().tokens.push_back(*begin);
    if (heard.phrases.back().end > 0) heard.resume_at = heard.phrases.back().end;
  }
  return heard;
}

}  // namespace weft::models
