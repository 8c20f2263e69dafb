// Byte-pair encoding: a word starts as its characters, and neighbours merge in the order of a list.
// The candidates wait in a heap, so that a word of n characters takes n log n steps.

#include <queue>

#include <weft/threads.h>

#include "fail.h"
#include "text/subwords.h"
#include "text/unicode.h"

namespace weft::models {
namespace {

class BytePairs {
 public:
  BytePairs(const Json& description, const Vocabulary& vocabulary)
      : vocabulary_(vocabulary),
        prefix_(description["continuing_subword_prefix"].text("")),
        suffix_(description["end_of_word_suffix"].text("")),
        unknown_(description["unk_token"].text("")),
        fuses_unknown_(description["fuse_unk"].flag(false)),
        falls_back_to_bytes_(description["byte_fallback"].flag(false)),
        prefers_whole_words_(description["ignore_merges"].flag(false)) {
    description.require_off({"dropout"});
    const std::vector<Json> merges = description["merges"].items();
    // Each merge looks up three tokens, which mostly miss the cache, so the threads share them.
    std::vector<std::pair<std::int64_t, Merge>> read(merges.size());
    parallel_for(std::ssize(merges), 1024, [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t rank = begin; rank < end; ++rank)
        read[rank] = read_merge(merges[rank], rank);
    });
    merges_.reserve(read.size());
    for (const auto& [key, merge] : read) merges_[key] = merge;
  }

  void operator()(const std::string& word, Tokens& tokens) const {
    if (const auto whole = prefers_whole_words_ ? vocabulary_.id_of(word) : std::nullopt)
      return tokens.push_back(*whole);
    Tokens symbols = characters_of(word);
    merge_all(symbols);
    std::erase(symbols, gone);
    tokens.insert(tokens.end(), symbols.begin(), symbols.end());
  }

 private:
  static constexpr std::int64_t gone = -1;

  struct Merge {
    std::int64_t rank;
    std::int64_t id;
  };

  static std::int64_t key_of(std::int64_t left, std::int64_t right) { return left << 32 | right; }

  /// It is "left right", or a list of the two.
  std::pair<std::int64_t, Merge> read_merge(const Json& merge, std::int64_t rank) const {
    Words pair;
    if (merge.is_text()) {
      const std::string both = merge.text();
      const std::size_t space = both.find(' ');
      if (space != std::string::npos) pair = {both.substr(0, space), both.substr(space + 1)};
    } else {
      for (const Json& token : merge.items()) pair.push_back(token.text());
    }
    if (pair.size() != 2 || pair[1].size() < prefix_.size())
      merge.refuse("and should be two tokens");
    const auto left = vocabulary_.id_of(pair[0]);
    const auto right = vocabulary_.id_of(pair[1]);
    const auto merged = vocabulary_.id_of(pair[0] + pair[1].substr(prefix_.size()));
    if (!left || !right || !merged)
      merge.refuse("which takes or gives a token that is not in the vocabulary");
    return {key_of(*left, *right), {rank, *merged}};
  }

  bool add_bytes(const std::string& character, Tokens& symbols) const {
    Tokens bytes;
    for (const unsigned char byte : character) {
      const auto id = vocabulary_.id_of(fmt::format("<0x{:02X}>", byte));
      if (!id) return false;
      bytes.push_back(*id);
    }
    symbols.insert(symbols.end(), bytes.begin(), bytes.end());
    return true;
  }

  /// Without a token for unknown characters, they are left out.
  void add_unknown(Tokens& symbols) const {
    if (unknown_.empty()) return;
    const auto id = vocabulary_.id_of(unknown_);
    if (!id) {
      fail(ErrorKind::format, "the tokenizer's unk_token '{:.200}' is not in its vocabulary",
           unknown_);
    }
    symbols.push_back(*id);
  }

  /// As in Hugging Face's library, an unknown character's token waits until it is clear that it
  /// fuses with no other, and bytes overtake it.
  Tokens characters_of(std::string_view word) const {
    Tokens symbols;
    bool owes_unknown = false;
    for (std::string_view rest = word; !rest.empty();) {
      std::string character = rest.size() == word.size() ? "" : prefix_;
      append(character, take_first(rest));
      if (rest.empty()) character += suffix_;
      const auto id = vocabulary_.id_of(character);
      if (!id && falls_back_to_bytes_ && add_bytes(character, symbols)) continue;
      if (owes_unknown && (id || !fuses_unknown_)) add_unknown(symbols);
      if (id) symbols.push_back(*id);
      owes_unknown = !id;
    }
    if (owes_unknown) add_unknown(symbols);
    return symbols;
  }

  /// A merged symbol takes the place of its left half, and the right one is gone.
  void merge_all(Tokens& symbols) const {
    const std::int64_t count = std::ssize(symbols);
    std::vector<std::int64_t> previous(count);
    std::vector<std::int64_t> next(count);
    const auto merge_at = [&](std::int64_t left) -> const Merge* {
      if (left < 0 || symbols[left] == gone || next[left] == count) return nullptr;
      const auto found = merges_.find(key_of(symbols[left], symbols[next[left]]));
      return found == merges_.end() ? nullptr : &found->second;
    };
    using Candidate = std::pair<std::int64_t, std::int64_t>;  // Its rank, and its place.
    std::priority_queue<Candidate, std::vector<Candidate>, std::greater<>> candidates;
    const auto offer = [&](std::int64_t left) {
      if (const Merge* merge = merge_at(left)) candidates.emplace(merge->rank, left);
    };
    for (std::int64_t place = 0; place < count; ++place) {
      previous[place] = place - 1;
      next[place] = place + 1;
      offer(place);
    }
    while (!candidates.empty()) {
      const auto [rank, left] = candidates.top();
      candidates.pop();
      const Merge* merge = merge_at(left);
      if (!merge || merge->rank != rank) continue;  // One of its halves has merged elsewhere.
      symbols[left] = merge->id;
      symbols[next[left]] = gone;
      next[left] = next[next[left]];
      if (next[left] < count) previous[next[left]] = left;
      offer(previous[left]);
      offer(left);
    }
  }

  const Vocabulary& vocabulary_;
  std::string prefix_;
  std::string suffix_;
  std::string unknown_;
  bool fuses_unknown_;
  bool falls_back_to_bytes_;
  bool prefers_whole_words_;
  std::unordered_map<std::int64_t, Merge> merges_;
};

}  // namespace

SubwordModel read_byte_pairs(const Json& description, const Vocabulary& vocabulary) {
  return BytePairs(description, vocabulary);
}

}  // namespace weft::models
