// Which two tokens byte-pair encoding may merge, and in which order.

#pragma once

#include <span>

#include "text/subwords.h"

namespace weft::models {

inline constexpr std::int32_t no_token = -1;

/// Stands in for an id, for a character that has no token. Only `merges_by_score` takes one.
inline std::int32_t stray_symbol(char32_t character) {
  return no_token - 1 - static_cast<std::int32_t>(character);
}
std::string text_of_stray(std::int32_t symbol);

struct Merge {
  std::uint32_t rank = 0;  ///< The lowest is merged first, and of equal ones the leftmost.
  std::int32_t id = no_token;

  explicit operator bool() const { return id != no_token; }
};

using MergeRule = std::function<Merge(std::int32_t left, std::int32_t right)>;

/// The ids in one line of a list of merges.
struct ListedMerge {
  std::int32_t left;
  std::int32_t right;
  std::int32_t merged;
};

/// Nothing if one of the three is no token. Merging drops the first `prefix` bytes of `right`.
std::optional<ListedMerge> look_up_merge(const Vocabulary& vocabulary, std::string_view left,
                                         std::string_view right, std::size_t prefix = 0);

/// From the description of a BPE model.
std::vector<ListedMerge> read_merges(const Json& description, const Vocabulary& vocabulary);

/// Of two lines for one pair, llama.cpp follows the first and Hugging Face's library the last.
enum class RepeatedMerge : std::uint8_t { first_counts, last_counts };

/// A merge's rank is its place in the list.
MergeRule merges_by_rank(std::span<const ListedMerge> list, RepeatedMerge repeated);

/// As in SentencePiece, neighbours merge if their joined text is a token, and the highest score
/// goes first. There is a score for each id. The rule refers to the vocabulary.
MergeRule merges_by_score(const Vocabulary& vocabulary, std::span<const double> scores);

struct BytePairSettings {
  MergeRule merge;
  std::string prefix = {};   ///< Of each token but a word's first.
  std::string suffix = {};   ///< Of a word's last token.
  std::string unknown = {};  ///< The token for a character that has none.
  bool fuses_unknown = false;
  bool falls_back_to_bytes = false;
  bool prefers_whole_words = false;
  /// Whether a character without a token may merge, as a `stray_symbol`, before it is given up.
  bool merges_strays = false;
};

SubwordModel byte_pairs(const Vocabulary& vocabulary, BytePairSettings settings);

}  // namespace weft::models
