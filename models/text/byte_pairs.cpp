// Byte-pair encoding: a word starts as its characters, and neighbours merge in the order of a rule.
//
// A long word is merged a block at a time, so that the heap of candidates stays small and
// truncation can stop early. That is exact, because tokens are the encoding of their text just when
// each two neighbours are the encoding of theirs.

#include <algorithm>
#include <array>
#include <span>
#include <utility>

#include "fail.h"
#include "text/merges.h"
#include "text/unicode.h"

namespace weft::models {
namespace {

class BytePairs {
 public:
  BytePairs(const Vocabulary& vocabulary, BytePairSettings settings)
      : vocabulary_(vocabulary),
        settings_(std::move(settings)),
        longest_(std::max<std::size_t>(vocabulary.longest(), 1)) {
    if (settings_.falls_back_to_bytes) bytes_.emplace(vocabulary);
    for (char32_t character = 0; character < common_ids_.size(); ++character) {
      std::string text;
      append(text, character);
      common_ids_[character] = symbol_of(text);
    }
  }

  void operator()(std::string_view word, TokenBuffer& tokens) const {
    const auto whole = settings_.prefers_whole_words ? vocabulary_.id_of(word) : std::nullopt;
    if (whole && tokens.allows(*whole)) return tokens.push(*whole, 0, word.size());
    if (word.size() > max_word_bytes)
      fail(ErrorKind::unsupported, "the text has a word of more than {} bytes", max_word_bytes);
    Spelling spelling = {.word = word, .rest = word, .keeps_ends = tokens.wants_places()};
    spelling.symbols.reserve(std::min(word.size(), block_symbols));
    std::vector<Piece> pieces;
    // One of the word's tokens ends within any `longest_` symbols. So the wanted tokens are final
    // once they have stayed the same for so many ends in a row. Strays may fuse afterwards, so
    // with those it is not known how many pieces are wanted.
    const std::size_t wanted = settings_.merges_strays ? SIZE_MAX : tokens.room();
    for (std::size_t end = 0, steady = 0; steady < longest_;) {
      const bool has_enough = pieces.size() > wanted;
      const std::size_t next =
          spell_up_to(end + (has_enough ? 1 : block_symbols), spelling, tokens);
      if (next == end) break;
      end = next;
      const std::size_t kept = extend(pieces, std::span(spelling.symbols).first(end), tokens);
      steady = has_enough && kept >= wanted ? steady + 1 : 0;
    }
    push(pieces, spelling, tokens);
  }

 private:
  static constexpr std::size_t block_symbols = 1024;
  static constexpr std::size_t max_word_bytes = std::size_t{1} << 30;

  /// The symbols of a word before any merge, as far as it has been read.
  struct Spelling {
    std::string_view word;
    std::string_view rest;
    bool keeps_ends;
    std::vector<std::int32_t> symbols = {};
    /// The sum of the symbols' bytes up to each. As in Hugging Face's library, it does not count a
    /// character that is left out.
    std::vector<std::size_t> ends = {};
    std::size_t unknown_bytes = 0;  ///< Of the characters that still wait for the unknown token.

    void add(std::int32_t symbol, std::size_t bytes) {
      symbols.push_back(symbol);
      if (keeps_ends) ends.push_back(end_of(ends.size()) + bytes);
    }
    /// The offset after the first `count` symbols.
    std::size_t end_of(std::size_t count) const {
      return keeps_ends && count > 0 ? ends[count - 1] : 0;
    }
  };

  /// A token, which stands for the symbols from the end of the one before it up to `end`.
  struct Piece {
    std::int32_t id;
    std::uint32_t end;

    bool operator==(const Piece&) const = default;
  };

  std::int32_t symbol_of(std::string_view text) const {
    return static_cast<std::int32_t>(vocabulary_.id_of(text).value_or(no_token));
  }

  std::int32_t unknown_id() const {
    const std::int32_t id = symbol_of(settings_.unknown);
    if (id == no_token) {
      fail(ErrorKind::format, "the tokenizer's unk_token '{:.200}' is not in its vocabulary",
           settings_.unknown);
    }
    return id;
  }

  /// Without a token for unknown characters, they are left out.
  void add_unknown(Spelling& spelling) const {
    const std::size_t bytes = std::exchange(spelling.unknown_bytes, 0);
    if (bytes > 0 && !settings_.unknown.empty()) spelling.add(unknown_id(), bytes);
  }

  bool is_unknown_stray(std::int32_t symbol) const {
    return symbol < 0 && !(bytes_ && bytes_->can_spell(text_of_stray(symbol)));
  }

  /// A stray that has not merged becomes its bytes, or else the unknown token.
  void push(const std::vector<Piece>& pieces, const Spelling& spelling, TokenBuffer& tokens) const {
    std::size_t begin = 0;
    for (std::size_t i = 0; i < pieces.size(); ++i) {
      const std::int32_t id = pieces[i].id;
      const std::size_t end = spelling.end_of(pieces[i].end);
      if (id >= 0) {
        tokens.push(id, begin, end);
      } else if (!is_unknown_stray(id)) {
        for (const char byte : text_of_stray(id)) tokens.push(bytes_->id_of(byte), begin, end);
      } else if (settings_.unknown.empty()) {
        fail(ErrorKind::format, "the tokenizer has no token for '{}', and no unknown token",
             text_of_stray(id));
      } else {
        if (settings_.fuses_unknown && i + 1 < pieces.size() && is_unknown_stray(pieces[i + 1].id))
          continue;
        tokens.push(unknown_id(), begin, end);
      }
      begin = end;
    }
  }

  /// As in Hugging Face's library, an unknown character's token waits until it is clear that it
  /// fuses with no other, and bytes overtake it. A character whose own token is forbidden keeps
  /// that unless bytes can spell it, since it would be lost otherwise.
  void spell_character(Spelling& spelling, const TokenBuffer& tokens) const {
    std::string_view& rest = spelling.rest;
    const std::string_view prefix =
        rest.size() == spelling.word.size() ? std::string_view() : settings_.prefix;
    const std::size_t length = end_of_character(rest, 0);
    const char32_t character = take_first(rest);
    const std::string_view suffix = rest.empty() ? settings_.suffix : std::string_view();
    const bool is_common = prefix.empty() && suffix.empty() && character < common_ids_.size();
    std::int32_t id = is_common ? common_ids_[character] : no_token;
    if (id == no_token || !tokens.allows(id)) {
      std::string text(prefix);
      append(text, character);
      id = symbol_of(text += suffix);
      if (id == no_token && settings_.merges_strays)
        return spelling.add(stray_symbol(character), length);
      if ((id == no_token || !tokens.allows(id)) && bytes_ && bytes_->can_spell(text)) {
        for (const char byte : text) spelling.add(bytes_->id_of(byte), 1);
        return;
      }
    }
    if (id != no_token || !settings_.fuses_unknown) add_unknown(spelling);
    if (id != no_token) return spelling.add(id, length);
    spelling.unknown_bytes += length;
  }

  /// Returns `count`, or the number of all the word's symbols if that is less.
  std::size_t spell_up_to(std::size_t count, Spelling& spelling, const TokenBuffer& tokens) const {
    while (spelling.symbols.size() < count && !spelling.rest.empty())
      spell_character(spelling, tokens);
    if (spelling.rest.empty()) add_unknown(spelling);
    return std::min(count, spelling.symbols.size());
  }

  /// From the tokens of the first symbols, makes those of all. It merges the last ones anew, and
  /// goes further back until the first of them comes out the same. Returns how many it left alone.
  std::size_t extend(std::vector<Piece>& pieces, std::span<const std::int32_t> symbols,
                     const TokenBuffer& tokens) const {
    for (std::size_t redone = 2; redone < pieces.size(); redone *= 2) {
      const std::size_t kept = pieces.size() - redone;
      const std::vector<Piece> last = merge_from(pieces[kept - 1].end, symbols, tokens);
      if (last[0] != pieces[kept]) continue;
      pieces.resize(kept);
      pieces.insert(pieces.end(), last.begin(), last.end());
      return kept;
    }
    pieces = merge_from(0, symbols, tokens);
    return 0;
  }

  /// A merged symbol takes the place of its left half, and the right one is gone.
  std::vector<Piece> merge_from(std::uint32_t start, std::span<const std::int32_t> symbols,
                                const TokenBuffer& tokens) const {
    struct Link {
      std::int32_t id;
      std::uint32_t previous;
      std::uint32_t next;
      Merge merge;  // With the next one, if they have any.
    };
    const auto count = static_cast<std::uint32_t>(symbols.size() - start);
    std::vector<Link> links(count);
    for (std::uint32_t i = 0; i < count; ++i) links[i] = {symbols[start + i], i - 1, i + 1, {}};
    std::vector<std::uint64_t> candidates;  // A heap. Each has its rank above its place.
    candidates.reserve(2 * symbols.subspan(start).size());
    const auto offer = [&](std::uint32_t place) {
      Link& left = links[place];
      left.merge = left.next == count ? Merge() : settings_.merge(left.id, links[left.next].id);
      if (left.merge && !tokens.allows(left.merge.id)) left.merge = {};
      if (!left.merge) return;
      candidates.push_back(std::uint64_t{left.merge.rank} << 32 | place);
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
      if (!left.merge || left.merge.rank != rank) continue;  // A half has merged elsewhere.
      left.id = left.merge.id;
      links[left.next].merge = {};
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
  BytePairSettings settings_;
  std::size_t longest_;  // No token has more symbols.
  std::optional<ByteTokens> bytes_;
  std::array<std::int32_t, 0x200> common_ids_ = {};  // Of characters; enough for byte-level ones.
};

}  // namespace

SubwordModel byte_pairs(const Vocabulary& vocabulary, BytePairSettings settings) {
  return BytePairs(vocabulary, std::move(settings));
}

SubwordModel read_byte_pairs(const Json& description, const Vocabulary& vocabulary) {
  description.require_off({"dropout"});
  return byte_pairs(vocabulary, {.merge = merges_by_rank(read_merges(description, vocabulary),
                                                         RepeatedMerge::last_counts),
                                 .prefix = description["continuing_subword_prefix"].text(""),
                                 .suffix = description["end_of_word_suffix"].text(""),
                                 .unknown = description["unk_token"].text(""),
                                 .fuses_unknown = description["fuse_unk"].flag(false),
                                 .falls_back_to_bytes = description["byte_fallback"].flag(false),
                                 .prefers_whole_words = description["ignore_merges"].flag(false)});
}

}  // namespace weft::models
