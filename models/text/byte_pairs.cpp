// Byte-pair encoding: a word starts as its characters, and neighbours merge in the order of a list.
//
// A long word is merged a block at a time, so that the heap of candidates stays small and
// truncation can stop early. That is exact, because tokens are the encoding of their text just when
// each two neighbours are the encoding of theirs.

#include <algorithm>
#include <array>
#include <span>
#include <utility>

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
        longest_(std::max<std::size_t>(vocabulary.longest(), 1)),
        fuses_unknown_(description["fuse_unk"].flag(false)),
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
    if (description["byte_fallback"].flag(false)) bytes_.emplace(vocabulary);
    for (char32_t character = 0; character < common_ids_.size(); ++character) {
      std::string text;
      append(text, character);
      common_ids_[character] = symbol_of(text);
    }
  }

  void operator()(std::string_view word, TokenBuffer& tokens) const {
    if (const auto whole = prefers_whole_words_ ? vocabulary_.id_of(word) : std::nullopt)
      return tokens.push(*whole);
    if (word.size() > max_word_bytes)
      fail(ErrorKind::unsupported, "the text has a word of more than {} bytes", max_word_bytes);
    Spelling spelling = {.word = word, .rest = word};
    spelling.symbols.reserve(std::min(word.size(), block_symbols));
    std::vector<Piece> pieces;
    // One of the word's tokens ends within any `longest_` symbols. So the wanted tokens are final
    // once they have stayed the same for so many ends in a row.
    const std::size_t wanted = tokens.room();
    for (std::size_t end = 0, steady = 0; steady < longest_;) {
      const bool has_enough = pieces.size() > wanted;
      const std::size_t next = spell_up_to(end + (has_enough ? 1 : block_symbols), spelling);
      if (next == end) break;
      end = next;
      const std::size_t kept = extend(pieces, std::span(spelling.symbols).first(end));
      steady = has_enough && kept >= wanted ? steady + 1 : 0;
    }
    for (const Piece& piece : pieces) tokens.push(piece.id);
  }

 private:
  static constexpr std::size_t block_symbols = 1024;
  static constexpr std::size_t max_word_bytes = std::size_t{1} << 30;
  static constexpr std::int32_t no_id = -1;

  /// The symbols of a word before any merge, as far as it has been read.
  struct Spelling {
    std::string_view word;
    std::string_view rest;
    std::vector<std::int32_t> symbols = {};
    bool owes_unknown = false;
  };

  /// A token, which stands for the symbols from the end of the one before it up to `end`.
  struct Piece {
    std::int32_t id;
    std::uint32_t end;

    bool operator==(const Piece&) const = default;
  };

  struct Merge {
    std::uint32_t rank;
    std::int32_t id;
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
    return {key_of(*left, *right),
            {static_cast<std::uint32_t>(rank), static_cast<std::int32_t>(*merged)}};
  }

  std::int32_t symbol_of(std::string_view text) const {
    return static_cast<std::int32_t>(vocabulary_.id_of(text).value_or(no_id));
  }

  /// Without a token for unknown characters, they are left out.
  void add_unknown(std::vector<std::int32_t>& symbols) const {
    if (unknown_.empty()) return;
    const auto id = vocabulary_.id_of(unknown_);
    if (!id) {
      fail(ErrorKind::format, "the tokenizer's unk_token '{:.200}' is not in its vocabulary",
           unknown_);
    }
    symbols.push_back(static_cast<std::int32_t>(*id));
  }

  /// As in Hugging Face's library, an unknown character's token waits until it is clear that it
  /// fuses with no other, and bytes overtake it.
  void spell_character(Spelling& spelling) const {
    auto& [word, rest, symbols, owes_unknown] = spelling;
    const std::string_view prefix = rest.size() == word.size() ? std::string_view() : prefix_;
    const char32_t character = take_first(rest);
    const std::string_view suffix = rest.empty() ? suffix_ : std::string_view();
    const bool is_common = prefix.empty() && suffix.empty() && character < common_ids_.size();
    std::int32_t id = is_common ? common_ids_[character] : no_id;
    if (id == no_id) {
      std::string text(prefix);
      append(text, character);
      id = symbol_of(text += suffix);
      if (id == no_id && bytes_ && bytes_->can_spell(text)) {
        for (const char byte : text) symbols.push_back(bytes_->id_of(byte));
        return;
      }
    }
    if (owes_unknown && (id != no_id || !fuses_unknown_)) add_unknown(symbols);
    if (id != no_id) symbols.push_back(id);
    owes_unknown = id == no_id;
  }

  /// Returns `count`, or the number of all the word's symbols if that is less.
  std::size_t spell_up_to(std::size_t count, Spelling& spelling) const {
    while (spelling.symbols.size() < count && !spelling.rest.empty()) spell_character(spelling);
    if (spelling.rest.empty() && std::exchange(spelling.owes_unknown, false))
      add_unknown(spelling.symbols);
    return std::min(count, spelling.symbols.size());
  }

  /// From the tokens of the first symbols, makes those of all. It merges the last ones anew, and
  /// goes further back until the first of them comes out the same. Returns how many it left alone.
  std::size_t extend(std::vector<Piece>& pieces, std::span<const std::int32_t> symbols) const {
    for (std::size_t redone = 2; redone < pieces.size(); redone *= 2) {
      const std::size_t kept = pieces.size() - redone;
      const std::vector<Piece> last = merge_from(pieces[kept - 1].end, symbols);
      if (last[0] != pieces[kept]) continue;
      pieces.resize(kept);
      pieces.insert(pieces.end(), last.begin(), last.end());
      return kept;
    }
    pieces = merge_from(0, symbols);
    return 0;
  }

  /// A merged symbol takes the place of its left half, and the right one is gone.
  std::vector<Piece> merge_from(std::uint32_t start, std::span<const std::int32_t> symbols) const {
    struct Link {
      std::int32_t id;
      std::uint32_t previous;
      std::uint32_t next;
      const Merge* merge;  // With the next one, if they have any.
    };
    const auto count = static_cast<std::uint32_t>(symbols.size() - start);
    std::vector<Link> links(count);
    for (std::uint32_t i = 0; i < count; ++i)
      links[i] = {symbols[start + i], i - 1, i + 1, nullptr};
    std::vector<std::uint64_t> candidates;  // A heap. Each has its rank above its place.
    candidates.reserve(2 * symbols.subspan(start).size());
    const auto offer = [&](std::uint32_t place) {
      Link& left = links[place];
      const auto found =
          left.next == count ? merges_.end() : merges_.find(key_of(left.id, links[left.next].id));
      left.merge = found == merges_.end() ? nullptr : &found->second;
      if (!left.merge) return;
      candidates.push_back(std::uint64_t{left.merge->rank} << 32 | place);
      std::push_heap(candidates.begin(), candidates.end(), std::greater<>());
    };
    for (std::uint32_t place = 0; place < count; ++place) offer(place);
    std::size_t left_over = count;
    while (!candidates.empty()) {
      std::pop_heap(candidates.begin(), candidates.end(), std::greater<>());
      const std::uint64_t rank = candidates.back() >> 32;
      const auto place = static_cast<std::uint32_t>(candidates.back());
      candidates.pop_back();
      Link& left = links[place];
      if (!left.merge || left.merge->rank != rank) continue;  // A half has merged elsewhere.
      left.id = left.merge->id;
      links[left.next].merge = nullptr;
      left.next = links[left.next].next;
      if (left.next < count) links[left.next].previous = place;
      if (place > 0) offer(left.previous);
      offer(place);
      --left_over;
    }
    std::vector<Piece> pieces;
    pieces.reserve(left_over);
    for (std::uint32_t place = 0; place < count; place = links[place].next)
      pieces.push_back({links[place].id, start + links[place].next});
    return pieces;
  }

  const Vocabulary& vocabulary_;
  std::string prefix_;
  std::string suffix_;
  std::string unknown_;
  std::size_t longest_;  // No token has more symbols.
  bool fuses_unknown_;
  bool prefers_whole_words_;
  std::optional<ByteTokens> bytes_;
  std::array<std::int32_t, 0x200> common_ids_ = {};  // Of characters; enough for byte-level ones.
  std::unordered_map<std::int64_t, Merge> merges_;
};

}  // namespace

SubwordModel read_byte_pairs(const Json& description, const Vocabulary& vocabulary) {
  return BytePairs(description, vocabulary);
}

}  // namespace weft::models
