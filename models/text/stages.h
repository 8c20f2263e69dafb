// The stages of a tokenizer, each made from its part of a tokenizer.json, which may be absent.

#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include <weft/models/tokenizer.h>

#include "reading/json.h"

namespace weft::models {

inline constexpr std::int64_t max_token_id = (std::int64_t{1} << 31) - 1;

using Words = std::vector<std::string>;

using Normalizer = std::function<std::string(std::string_view)>;
Normalizer read_normalizer(const Json& description);

/// Cuts words into smaller ones. It is told whether the first of them starts the text.
using PreTokenizer = std::function<Words(const Words&, bool starts_text)>;
PreTokenizer read_pre_tokenizer(const Json& description);

/// The special tokens around a text.
struct Frame {
  Tokens before;
  Tokens after;
};
Frame read_post_processor(const Json& description);

/// Turns tokens into the parts of a text.
using Detokenizer = std::function<Words(Words)>;
Detokenizer read_detokenizer(const Json& description);

/// Metaspace's mark for a space, and where it puts one before a word that has none.
struct Metaspace {
  enum class Prepend : std::uint8_t { never, first, always };

  explicit Metaspace(const Json& description);

  std::string mark;
  Prepend prepend = Prepend::always;
};

/// The steps of a Sequence. Each may make a text longer, so there is a limit to them.
template <class Step>
std::vector<Step> read_steps(const Json& list, Step (*read)(const Json&)) {
  constexpr std::size_t max_steps = 32;
  std::vector<Step> steps;
  for (const Json& item : list.items()) steps.push_back(read(item));
  if (steps.size() > max_steps) list.refuse("which has more than 32 steps");
  return steps;
}

}  // namespace weft::models
