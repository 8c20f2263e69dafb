// What is done with the tokens of a text, or of a pair, once they are known.

#pragma once

#include "text/stages.h"

namespace weft::models {

/// A special token, or all tokens of one of the texts.
struct FramePart {
  static constexpr int no_text = -1;

  int text = no_text;  ///< 0 for the first text, and 1 for the second.
  std::int64_t id = 0;
  std::int64_t type_id = 0;
};

/// The special tokens and the texts, in their order.
using Frame = std::vector<FramePart>;

struct PostProcessor {
  Frame single = {{0, 0, 0}};
  Frame pair = {{0, 0, 0}, {1, 0, 1}};
  /// Whether offsets leave out the spaces at the ends of a token.
  bool trims_offsets = false;
  /// Whether one space at the start of a text counts as the tokenizer's own, and is not trimmed.
  bool adds_prefix_space = false;

  /// Each text of a pair gets the same tokens.
  static PostProcessor around(const Tokens& before, const Tokens& after);
  /// The tokens before a single text, and those after it.
  std::pair<Tokens, Tokens> margins() const;
};

PostProcessor read_post_processor(const Json& description, const Overrides& overrides);

}  // namespace weft::models
