#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>

#include <weft/models/tokenizer.h>

namespace weft::models {

/// Collects a text's tokens, and truncates them as they come.
class TokenBuffer {
 public:
  /// It keeps the first `limit` tokens, or with `keeps_end` the last.
  TokenBuffer(std::size_t limit, bool keeps_end) : limit_(limit), keeps_end_(keeps_end) {}

  void push(std::int64_t token) {
    if (room() > 0) tokens_.push_back(token);
    if (tokens_.size() / 2 > limit_) drop_start();
  }

  /// How many more tokens can make a difference.
  std::size_t room() const { return keeps_end_ ? SIZE_MAX : limit_ - tokens_.size(); }

  /// Until the next call, the subword models spell text without these ids, which are sorted.
  void forbid(std::span<const std::int64_t> ids) { forbidden_ = ids; }
  bool allows(std::int64_t id) const {
    return forbidden_.empty() || !std::ranges::binary_search(forbidden_, id);
  }

  Tokens take() {
    if (tokens_.size() > limit_) drop_start();
    return std::move(tokens_);
  }

 private:
  void drop_start() {
    tokens_.erase(tokens_.begin(), tokens_.end() - static_cast<std::ptrdiff_t>(limit_));
  }

  Tokens tokens_;
  std::size_t limit_;
  bool keeps_end_;
  std::span<const std::int64_t> forbidden_;
};

}  // namespace weft::models
