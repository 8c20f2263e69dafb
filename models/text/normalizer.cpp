#include <utf8proc.h>

#include <algorithm>

#include "text/pattern.h"
#include "text/stages.h"
#include "text/unicode.h"

namespace weft::models {
namespace {

bool is_among(char32_t character, std::initializer_list<utf8proc_category_t> categories) {
  return std::ranges::count(categories,
                            utf8proc_category(static_cast<utf8proc_int32_t>(character))) > 0;
}

/// The categories are those of marks, of which ASCII has none.
std::string without_marks(std::string_view text,
                          std::initializer_list<utf8proc_category_t> categories) {
  std::string kept;
  kept.reserve(text.size());
  while (!text.empty()) {
    const char32_t character = take_first(text);
    if (character < 0x80 || !is_among(character, categories)) append(kept, character);
  }
  return kept;
}

/// By the ranges that BERT's tokenizer has, which are not all that Unicode has.
bool is_chinese(char32_t character) {
  constexpr std::array<std::pair<char32_t, char32_t>, 7> ranges = {{{0x3400, 0x4DBF},
                                                                    {0x4E00, 0x9FFF},
                                                                    {0xF900, 0xFAFF},
                                                                    {0x20000, 0x2A6DF},
                                                                    {0x2A700, 0x2B81F},
                                                                    {0x2B920, 0x2CEAF},
                                                                    {0x2F800, 0x2FA1F}}};
  return character >= ranges[0].first && std::ranges::any_of(ranges, [&](auto range) {
           return character >= range.first && character <= range.second;
         });
}

bool is_noise(char32_t character) {
  if (character == '\t' || character == '\n' || character == '\r') return false;
  if (character < 0x80) return character < ' ' || character == 0x7F;
  return character == 0xFFFD ||
         is_among(character, {UTF8PROC_CATEGORY_CC, UTF8PROC_CATEGORY_CF, UTF8PROC_CATEGORY_CO});
}

Normalizer bert_normalizer(const Json& description, const Overrides& overrides) {
  const bool cleans = description["clean_text"].flag(true);
  const bool spaces_chinese =
      overrides.spaces_chinese.value_or(description["handle_chinese_chars"].flag(true));
  const bool lowers = overrides.lowers.value_or(description["lowercase"].flag(true));
  const bool strips_accents =
      overrides.strips_accents.value_or(description["strip_accents"].flag(lowers));
  return [=](std::string_view text) {
    std::string result;
    result.reserve(text.size());
    while (!text.empty()) {
      const char32_t character = take_first(text);
      if (cleans && is_noise(character)) continue;
      const bool has_margins = spaces_chinese && is_chinese(character);
      if (has_margins) result += ' ';
      append(result, cleans && is_space(character) ? U' ' : character);
      if (has_margins) result += ' ';
    }
    if (strips_accents) {
      result = normalize(result, NormalForm::nfd);
      result = without_marks(result, {UTF8PROC_CATEGORY_MN});
    }
    if (lowers) result = lower_case(result);
    return result;
  };
}

/// SentencePiece's cleaning for machine translation.
Normalizer nmt_normalizer() {
  const Pattern controls(R"([\x{1}-\x{8}\x{b}\x{e}-\x{1f}\x{7f}\x{8f}\x{9f}])");
  const Pattern blanks(
      R"([\t\n\f\r\x{1680}\x{200b}-\x{200f}\x{2028}\x{2029}\x{2581}\x{feff}\x{fffd}])");
  return [=](std::string_view text) { return blanks.replace(controls.replace(text, ""), " "); };
}

Normalizer in_form(NormalForm form) {
  return [form](std::string_view text) { return normalize(text, form); };
}

}  // namespace

Normalizer read_normalizer(const Json& description, const Overrides& overrides) {
  const std::string type = description ? description["type"].text() : "Sequence";
  if (type == "Sequence") {
    std::vector<Normalizer> steps;
    for (const Json& step : steps_in(description, "normalizers"))
      steps.push_back(read_normalizer(step, overrides));
    return [steps = std::move(steps)](std::string_view text) {
      std::string result(text);
      for (const Normalizer& step : steps) result = step(result);
      return result;
    };
  }
  if (type == "BertNormalizer") return bert_normalizer(description, overrides);
  if (type == "Precompiled") return read_precompiled(description);
  if (type == "Nmt") return nmt_normalizer();
  if (type == "NFC") return in_form(NormalForm::nfc);
  if (type == "NFD") return in_form(NormalForm::nfd);
  if (type == "NFKC") return in_form(NormalForm::nfkc);
  if (type == "NFKD") return in_form(NormalForm::nfkd);
  if (type == "Lowercase") return lower_case;
  if (type == "StripAccents") {
    return [](std::string_view text) {
      return without_marks(text,
                           {UTF8PROC_CATEGORY_MN, UTF8PROC_CATEGORY_MC, UTF8PROC_CATEGORY_ME});
    };
  }
  if (type == "Strip") {
    return [left = description["strip_left"].flag(),
            right = description["strip_right"].flag()](std::string_view text) {
      if (left) text = without_leading_space(text);
      return std::string(right ? without_trailing_space(text) : text);
    };
  }
  if (type == "Prepend") {
    return [start = description["prepend"].text()](std::string_view text) {
      return text.empty() ? "" : start + std::string(text);
    };
  }
  if (type == "Replace") {
    const Pattern pattern = Pattern::read(description["pattern"]);
    return [pattern, content = description["content"].text()](std::string_view text) {
      return pattern.replace(text, content);
    };
  }
  description["type"].refuse_as_unsupported();
}

}  // namespace weft::models
