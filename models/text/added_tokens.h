#pragma once

#include <utility>

#include "text/plain_ranges.h"
#include "text/stages.h"
#include "text/trie.h"

namespace weft::models {

/// A token that is found in a text before that is cut into words.
struct AddedToken {
  /// A description that is only a text stands for a special token.
  AddedToken(const Json& description, std::int64_t its_id);
  /// One that has no id yet.
  AddedToken(std::string its_content, bool special)
      : id(-1), content(std::move(its_content)), is_special(special), is_normalized(!special) {}

  /// Whether plain ranges hide it. Command-R and DeepSeek start their turns with tokens that are
  /// not special, so the spelling counts too: `<|name|>`, with narrow or full-width bars.
  bool is_control() const;

  std::int64_t id;
  std::string content;
  bool is_special = true;
  bool is_normalized = false;  ///< It is looked for in the normalized text.
  bool is_single_word = false;
  bool takes_space_before = false;
  bool takes_space_after = false;
};

/// Finds added tokens: the leftmost, and of those the longest.
class AddedTokenFinder {
 public:
  /// Gets some text, the token after it, and that token's spelling with the spaces that it takes.
  /// It returns whether to go on.
  using Visitor =
      std::function<bool(AlignedView text, const AddedToken* token, AlignedView spelling)>;

  /// With `skips_special`, special tokens stay part of the text.
  explicit AddedTokenFinder(bool skips_special) : skips_special_(skips_special) {}

  /// It refers to `token`.
  void add(std::string_view spelling, const AddedToken& token);
  bool finds_control() const { return finds_control_; }
  /// The parts are views into `source`, and the last has no token.
  void split(AlignedView source, const PlainRanges& plain, const Visitor& visit) const;

 private:
  bool skips_special_;
  bool finds_control_ = false;
  Trie places_;  // In `tokens_`.
  std::vector<const AddedToken*> tokens_;
};

}  // namespace weft::models
