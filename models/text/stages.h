// The stages of a tokenizer. Each `read_` function makes one from its part of a tokenizer.json,
// which may be absent.

#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <weft/models/tokenizer.h>

#include <weft/models/json.h>
#include "text/pattern.h"
#include "text/token_buffer.h"

namespace weft::models {

inline constexpr std::int64_t max_token_id = (std::int64_t{1} << 31) - 1;

/// Of an added token or a Unigram's. Each place in a text may be compared with so many bytes.
inline constexpr std::size_t max_token_bytes = 1024;

using Words = std::vector<std::string>;

/// What tokenizer_config.json says in place of the stages' own descriptions.
struct Overrides {
  std::optional<bool> lowers = {};
  std::optional<bool> strips_accents = {};
  std::optional<bool> spaces_chinese = {};
  std::optional<bool> adds_prefix_space = {};
  std::optional<bool> trims_offsets = {};
};

using Normalizer = std::function<AlignedText(AlignedView)>;
Normalizer read_normalizer(const Json& description, const Overrides& overrides);
Normalizer read_precompiled(const Json& description);

/// Adds the tokens of a word, which is not empty. It is told whether that word starts the text.
using WordEncoder = std::function<void(AlignedView word, bool starts_text, TokenBuffer&)>;
/// Cuts a word into smaller ones and hands each to `next`, for as long as the buffer has room.
WordEncoder read_pre_tokenizer(const Json& description, const Overrides& overrides,
                               WordEncoder next);
/// Each match is a word, and so is the text between two.
WordEncoder isolating(Pattern pattern, WordEncoder next);
/// Spells each byte of a word with its character of `byte_alphabet`.
WordEncoder in_byte_alphabet(WordEncoder next);

/// Turns tokens into the parts of a text. They may come over several calls, of which the last says
/// so. It keeps state between those, so each text needs its own copy.
using Detokenizer = std::function<Words(Words tokens, bool is_last)>;
Detokenizer read_detokenizer(const Json& description, const Overrides& overrides);
/// For tokens that are raw bytes. It can drop a space at the start of the text.
Detokenizer joining_bytes(bool strips_space);
/// The bytes of a byte-level token. One with a character outside `byte_alphabet`, as an added one
/// may have, stands for itself.
std::string from_byte_alphabet(std::string_view token);
/// The byte of a token such as <0xE2>.
std::optional<char> byte_of_token(std::string_view token);

/// Metaspace's mark for a space, and where it puts one before a word that has none.
struct Metaspace {
  enum class Prepend : std::uint8_t { never, first, always };

  Metaspace(const Json& description, const Overrides& overrides);
  Metaspace(std::string_view its_mark, Prepend where) : mark(its_mark), prepend(where) {}

  std::string mark;
  Prepend prepend = Prepend::always;
};
WordEncoder marking_spaces(const Metaspace& space, WordEncoder next);

/// The steps of a stage: none if it is absent, and for a Sequence those in its list `key`. Each may
/// make a text longer, so there is a limit to them.
inline std::vector<Json> steps_in(const Json& stage, std::string_view key) {
  if (!stage) return {};
  if (stage["type"].text() != "Sequence") return {stage};
  std::vector<Json> steps;
  for (const Json& item : stage[key].items()) {
    const std::vector<Json> inner = steps_in(item, key);
    steps.insert(steps.end(), inner.begin(), inner.end());
    if (steps.size() > 32) stage[key].refuse("which has more than 32 steps");
  }
  return steps;
}

}  // namespace weft::models
