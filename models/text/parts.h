// What a tokenizer is made of, whether a tokenizer.json describes it or a GGUF file.

#pragma once

#include <map>
#include <memory>

#include "text/added_tokens.h"
#include "text/post_processor.h"
#include "text/subwords.h"

namespace weft::models {

using TextsByName = std::map<std::string, std::string>;

inline constexpr std::string_view default_template = "default";

struct TokenizerParts {
  std::unique_ptr<const Vocabulary> vocabulary;
  /// Each has an id of its own. Of two that are spelled alike, the first is found.
  std::vector<AddedToken> added;
  bool splits_special_tokens = false;
  Normalizer normalize;
  /// The pre-tokenizer, which hands its words to `*subwords`.
  WordEncoder encode_words;
  std::shared_ptr<const SubwordModel> subwords;
  PostProcessor post_processor;
  bool keeps_end = false;  ///< Of a text that is too long.
  PaddingSide padding_side = PaddingSide::right;
  std::optional<std::int64_t> model_max_length;
  /// If it is set, it turns each token that is no added one into what the detokenizer gets.
  std::function<std::string(std::int64_t id, std::string_view token)> spell;
  Detokenizer fresh_detokenizer;  ///< Only its copies are called.
  TextsByName named_tokens;
};

/// The last step of a pre-tokenizer.
inline WordEncoder handing_to(std::shared_ptr<const SubwordModel> subwords) {
  return [subwords = std::move(subwords)](AlignedView word, bool, TokenBuffer& tokens) {
    tokens.start_word(word);
    (*subwords)(word.text, tokens);
  };
}

}  // namespace weft::models
