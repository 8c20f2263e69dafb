// Direct code for the patterns that most tokenizers use. Oniguruma interprets a pattern, and keeps
// a backtracking entry for each character of a run; a scanner is faster and needs no memory.

#pragma once

#include <string_view>

#include "text/pattern.h"

namespace weft::models {

inline constexpr std::string_view gpt2_pattern =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";
/// `digits` matches a group of digits: up to three for Llama 3, and one for Qwen2.
std::string llama3_pattern(std::string_view digits);
inline constexpr std::string_view punctuation_pattern = R"([\p{P}!-/:-@\[-`{-~])";
/// Runs of the characters of `is_word_character`, and runs of others that are no spaces.
inline constexpr std::string_view words_and_signs_pattern =
    R"([\p{Alphabetic}\p{M}\p{Nd}\p{Pc}\x{200c}\x{200d}]+|)"
    R"([^\p{Alphabetic}\p{M}\p{Nd}\p{Pc}\x{200c}\x{200d}\s]+)";

/// By Unicode's definition, which Hugging Face's library uses outside of patterns. Oniguruma's `\w`
/// differs from it.
bool is_word_character(char32_t character);

/// Finds what Oniguruma finds with `expression`. It is null for an expression that has no scanner.
Scanner scanner_for(std::string_view expression);

}  // namespace weft::models
