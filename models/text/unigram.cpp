// The Unigram model: each token has a log probability, and Viterbi's algorithm finds the cut of a
// word whose sum is highest.

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include "fail.h"
#include "text/subwords.h"
#include "text/trie.h"
#include "text/unicode.h"

namespace weft::models {
namespace {

class Unigram {
 public:
  Unigram(const Json& description, const Vocabulary& vocabulary) : vocabulary_(vocabulary) {
    double lowest = HUGE_VAL;
    for (const Json& item : description["vocab"].items()) {
      const std::vector<Json> pair = item.items();
      const std::string token = pair[0].text();
      if (token.size() > max_token_bytes) pair[0].refuse("which is longer than 1024 bytes");
      trie_[token] = static_cast<std::int32_t>(entries_.size());
      entries_.push_back({pair[1].number(), token.size()});
      lowest = std::min(lowest, entries_.back().score);
    }
    if (entries_.empty()) description["vocab"].refuse("and should have tokens");
    // A character without a token is an entry of its own, with SentencePiece's penalty.
    first_stray_ = static_cast<std::int32_t>(entries_.size());
    for (std::size_t length = 1; length <= 4; ++length) entries_.push_back({lowest - 10, length});
    if (const Json id = description["unk_id"]) unknown_ = id.integer(0, first_stray_ - 1);
    if (description["byte_fallback"].flag(false)) bytes_.emplace(vocabulary);
  }

  void operator()(std::string_view word, TokenBuffer& tokens) const {
    const std::vector<std::int32_t> path = best_path(word, tokens);
    for (std::size_t at = 0; at < word.size() && tokens.room() > 0;) {
      const std::size_t start = at;
      while (at < word.size() && (path[at] >= first_stray_ || path[at] == unknown_))
        at += entries_[path[at]].length;
      if (at > start) {
        add_unknown(word.substr(start, at - start), start, tokens);
      } else {
        at += entries_[path[start]].length;
        tokens.push(path[start], start, at);
      }
    }
  }

 private:
  struct Entry {
    double score;
    std::size_t length;
  };

  /// At each offset where the best cut starts an entry, it has that entry.
  std::vector<std::int32_t> best_path(std::string_view word, const TokenBuffer& tokens) const {
    // Until the end, it has the last entry of the best cut of the bytes before each offset.
    std::vector<std::int32_t> path(word.size() + 1, Trie::absent);
    // The scores of those cuts are needed only within a token's reach, so they share a ring.
    std::vector<double> scores(std::bit_ceil(std::min(word.size(), max_token_bytes) + 1));
    const std::size_t mask = scores.size() - 1;
    for (std::string_view rest = word; !rest.empty();) {
      const std::size_t start = word.size() - rest.size();
      take_first(rest);
      const std::size_t character = word.size() - rest.size() - start;
      bool is_known = false;
      const auto offer = [&](std::size_t length, std::int32_t entry) {
        const double score = scores[start & mask] + entries_[entry].score;
        const std::size_t end = start + length;
        if (path[end] == Trie::absent || score > scores[end & mask]) {
          path[end] = entry;
          scores[end & mask] = score;
        }
        is_known = is_known || length == character;
      };
      trie_.for_each_prefix(word.substr(start), [&](std::size_t length, std::int32_t id) {
        if (tokens.allows(id)) offer(length, id);
      });
      if (!is_known) offer(character, first_stray_ + static_cast<std::int32_t>(character) - 1);
    }
    std::int32_t entry = path.back();
    for (std::size_t at = word.size(); at > 0;) {
      at -= entries_[entry].length;
      std::swap(entry, path[at]);
    }
    return path;
  }

  /// A run of unknown characters is one token, or else its bytes. Each stands for the whole run.
  void add_unknown(std::string_view run, std::size_t start, TokenBuffer& tokens) const {
    const auto push = [&](std::int64_t id) { tokens.push(id, start, start + run.size()); };
    if (const auto id = vocabulary_.id_of(run); id && tokens.allows(*id)) return push(*id);
    if (bytes_ && bytes_->can_spell(run)) {
      for (const char byte : run) push(bytes_->id_of(byte));
    } else if (unknown_) {
      push(*unknown_);
    } else {
      fail(ErrorKind::format, "the tokenizer has no token for '{:.200}', and no unk_id", run);
    }
  }

  const Vocabulary& vocabulary_;
  Trie trie_;
  std::vector<Entry> entries_;  // The tokens by id, and then stray characters by length.
  std::int32_t first_stray_ = 0;
  std::optional<std::int64_t> unknown_;
  std::optional<ByteTokens> bytes_;
};

}  // namespace

SubwordModel read_unigram(const Json& description, const Vocabulary& vocabulary) {
  return Unigram(description, vocabulary);
}

}  // namespace weft::models
