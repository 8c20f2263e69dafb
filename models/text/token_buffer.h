#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>

#include <weft/models/tokenizer.h>

#include "text/aligned_text.h"

namespace weft::models {

/// Where in its text a token is.
struct TokenPlace {
  Origin origin;
  std::uint32_t word = 0;
  bool is_added = false;  ///< It was found as an `AddedToken`.
};

/// The tokens of one text, without the special ones around it.
struct TextTokens {
  Tokens ids;
  std::vector<TokenPlace> places;  ///< One for each id, if the text had origins.
};

/// Collects a text's tokens, and truncates them as they come.
class TokenBuffer {
 public:
  /// It keeps the first `limit` tokens, or with `keeps_end` the last.
  TokenBuffer(std::size_t limit, bool keeps_end) : limit_(limit), keeps_end_(keeps_end) {}

  /// The next tokens are parts of this word, which is not empty and outlives their `push`.
  void start_word(AlignedView word, bool is_added = false) {
    word_ = word;
    is_added_ = is_added;
    ++words_;
  }
  bool wants_places() const { return word_.origins != nullptr; }

  /// The token stands for the bytes [begin, end) of the word.
  void push(std::int64_t token, std::size_t begin, std::size_t end) {
    if (room() == 0) return;
    tokens_.ids.push_back(token);
    if (wants_places()) {
      // Bytes that spell a prefix or a suffix, such as `</w>`, lie beyond the word.
      const std::size_t last = std::clamp<std::size_t>(end, 1, word_.text.size()) - 1;
      const Origin origin = {word_.origins[std::min(begin, last)].begin, word_.origins[last].end};
      tokens_.places.push_back({origin, words_ - 1, is_added_});
    }
    if (tokens_.ids.size() / 2 > limit_) drop_start();
  }

  /// How many more tokens can make a difference.
  std::size_t room() const { return keeps_end_ ? SIZE_MAX : limit_ - tokens_.ids.size(); }

  /// Until the next call, the subword models spell text without these ids, which are sorted.
  void forbid(std::span<const std::int64_t> ids) { forbidden_ = ids; }
  bool allows(std::int64_t id) const {
    return forbidden_.empty() || !std::ranges::binary_search(forbidden_, id);
  }

  TextTokens take() {
    if (tokens_.ids.size() > limit_) drop_start();
    return std::move(tokens_);
  }

 private:
  void drop_start() {
    auto& [ids, places] = tokens_;
    const auto kept = static_cast<std::ptrdiff_t>(limit_);
    ids.erase(ids.begin(), ids.end() - kept);
    if (!places.empty()) places.erase(places.begin(), places.end() - kept);
  }

  TextTokens tokens_;
  std::size_t limit_;
  bool keeps_end_;
  std::span<const std::int64_t> forbidden_;
  AlignedView word_;
  bool is_added_ = false;
  std::uint32_t words_ = 0;
};

}  // namespace weft::models
