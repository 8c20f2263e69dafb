#include "text/merges.h"

#include <bit>

#include <weft/threads.h>

#include "text/unicode.h"

namespace weft::models {
namespace {

struct MergeSlot {
  std::uint64_t pair = 0;
  Merge merge;

  explicit operator bool() const { return static_cast<bool>(merge); }
};

std::uint64_t pair_key(std::uint64_t left, std::uint64_t right) { return left << 32 | right; }

/// It is "left right", or a list of the two.
ListedMerge read_merge(const Json& line, const Vocabulary& vocabulary, std::size_t prefix) {
  Words pair;
  if (line.is_text()) {
    const std::string both = line.text();
    const std::size_t space = both.find(' ');
    if (space != std::string::npos) pair = {both.substr(0, space), both.substr(space + 1)};
  } else {
    for (const Json& token : line.items()) pair.push_back(token.text());
  }
  if (pair.size() != 2 || pair[1].size() < prefix) line.refuse("and should be two tokens");
  const std::optional<ListedMerge> merge = look_up_merge(vocabulary, pair[0], pair[1], prefix);
  if (!merge) line.refuse("which takes or gives a token that is not in the vocabulary");
  return *merge;
}

/// It falls as the score rises. The bits of positive floats are in the order of their values, and
/// those of negative ones in the reverse order.
std::uint32_t rank_of_score(float score) {
  constexpr std::uint32_t sign = 0x80000000;
  const auto bits = std::bit_cast<std::uint32_t>(score);
  return score < 0 ? bits : sign - (bits & ~sign);
}

}  // namespace

std::string text_of_stray(std::int32_t symbol) {
  std::string text;
  append(text, static_cast<char32_t>(no_token - 1 - symbol));
  return text;
}

std::optional<ListedMerge> look_up_merge(const Vocabulary& vocabulary, std::string_view left,
                                         std::string_view right, std::size_t prefix) {
  const auto first = vocabulary.id_of(left);
  const auto second = vocabulary.id_of(right);
  const auto merged = vocabulary.id_of(std::string(left).append(right.substr(prefix)));
  if (!first || !second || !merged) return {};
  return ListedMerge{static_cast<std::int32_t>(*first), static_cast<std::int32_t>(*second),
                     static_cast<std::int32_t>(*merged)};
}

std::vector<ListedMerge> read_merges(const Json& description, const Vocabulary& vocabulary) {
  const std::size_t prefix = description["continuing_subword_prefix"].text("").size();
  const std::vector<Json> lines = description["merges"].items();
  std::vector<ListedMerge> list(lines.size());
  // Each merge looks up three tokens, which mostly miss the cache, so the threads share them.
  parallel_for(std::ssize(lines), 1024, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t i = begin; i < end; ++i) list[i] = read_merge(lines[i], vocabulary, prefix);
  });
  return list;
}

MergeRule merges_by_rank(std::span<const ListedMerge> list, RepeatedMerge repeated) {
  const auto holding = [](std::uint64_t pair) {
    return [pair](const MergeSlot& slot) { return slot.pair == pair; };
  };
  FlatTable<MergeSlot> table(list.size());
  for (std::uint32_t rank = 0; rank < list.size(); ++rank) {
    const std::uint64_t pair = pair_key(list[rank].left, list[rank].right);
    MergeSlot& slot = table.find(pair, holding(pair));
    if (!slot || repeated == RepeatedMerge::last_counts) slot = {pair, {rank, list[rank].merged}};
  }
  return [holding, table = std::move(table)](std::int32_t left, std::int32_t right) {
    const std::uint64_t pair = pair_key(left, right);
    return table.find(pair, holding(pair)).merge;
  };
}

MergeRule merges_by_score(const Vocabulary& vocabulary, std::span<const double> scores) {
  std::vector<std::uint32_t> ranks;
  ranks.reserve(scores.size());
  for (const double score : scores) ranks.push_back(rank_of_score(static_cast<float>(score)));
  return [&vocabulary, ranks = std::move(ranks)](std::int32_t left, std::int32_t right) {
    std::string text;
    for (const std::int32_t symbol : {left, right})
      symbol < 0 ? text += text_of_stray(symbol) : text += *vocabulary.token_of(symbol);
    const std::optional<std::int64_t> id = vocabulary.id_of(text);
    return id ? Merge{ranks[*id], static_cast<std::int32_t>(*id)} : Merge();
  };
}

}  // namespace weft::models
