#pragma once

#include <exception>
#include <map>

#include "text/parts.h"
#include "text/windows.h"

namespace weft::models {

/// Runs a tokenizer's stages.
struct Tokenizer::Pipeline : TokenizerParts {
  /// A damaged template's error is kept for those who ask for one.
  Pipeline(TokenizerParts parts, const std::function<TextsByName()>& read_templates);

  /// Of one text or of two. Unless it `is_detailed`, the result has only the ids.
  Encoding encode(std::span<const std::string_view> texts, const EncodeOptions& options,
                  bool is_detailed) const;
  std::string decode(const Tokens& tokens, const DecodeOptions& options, Detokenizer& detokenize,
                     bool is_last) const;
  std::optional<std::string> token_of(std::int64_t id) const;

  TextsByName chat_templates;
  std::exception_ptr template_error;

 private:
  void add_tokens(AlignedView text, const PlainRanges& plain, TokenBuffer& tokens) const;
  Encoding framed(std::span<const std::string_view> texts, std::span<const TextTokens> tokens,
                  const TokenWindow& window, bool adds_special_tokens, bool is_detailed) const;
  /// The offsets of a token, which is the first of its window or not.
  TextRange offsets_of(std::int64_t id, const TokenPlace& place, std::string_view text,
                       bool is_first) const;
  /// Null if it is no added token's.
  const AddedToken* added_with(std::int64_t id) const;

  std::map<std::int64_t, const AddedToken*> added_by_id_;
  Tokens control_ids_;  // Sorted.
  AddedTokenFinder in_raw_text_;
  AddedTokenFinder in_normal_text_;
};

}  // namespace weft::models
