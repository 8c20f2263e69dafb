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

/// `rewrite(text, character)` appends what a character becomes.
template <class Rewrite>
AlignedText by_character(AlignedView source, const Rewrite& rewrite) {
  AlignedText result;
  result.text.reserve(source.text.size());
  if (source.origins) result.origins.reserve(source.text.size());
  for (std::string_view rest = source.text; !rest.empty();) {
    const std::size_t offset = source.text.size() - rest.size();
    rewrite(result.text, take_first(rest));
    result.derive_from(source, offset);
  }
  return result;
}

/// The categories are those of marks, of which ASCII has none.
AlignedText without_marks(AlignedView source,
                          std::initializer_list<utf8proc_category_t> categories) {
  return by_character(source, [&](std::string& kept, char32_t character) {
    if (character < 0x80 || !is_among(character, categories)) append(kept, character);
  });
}

AlignedText in_lower_case(AlignedView source) { return by_character(source, append_lower_case); }

AlignedText in_normal_form(AlignedView source, NormalForm form) {
  Replaced replaced;
  std::string normal = normalize(source.text, form, source.origins ? &replaced : nullptr);
  return aligned_to(source, std::move(normal), replaced);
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
  return [=](AlignedView source) {
    AlignedText result = by_character(source, [&](std::string& text, char32_t character) {
      if (cleans && is_noise(character)) return;
      const bool has_margins = spaces_chinese && is_chinese(character);
      if (has_margins) text += ' ';
      append(text, cleans && is_space(character) ? U' ' : character);
      if (has_margins) text += ' ';
    });
    if (strips_accents && !std::ranges::all_of(result.text, is_ascii)) {
      const AlignedText apart = in_normal_form(result.view(), NormalForm::nfd);
      result = without_marks(apart.view(), {UTF8PROC_CATEGORY_MN});
    }
    if (lowers) result = in_lower_case(result.view());
    return result;
  };
}

/// SentencePiece's cleaning for machine translation.
Normalizer nmt_normalizer() {
  const Pattern controls(R"([\x{1}-\x{8}\x{b}\x{e}-\x{1f}\x{7f}\x{8f}\x{9f}])");
  const Pattern blanks(
      R"([\t\n\f\r\x{1680}\x{200b}-\x{200f}\x{2028}\x{2029}\x{2581}\x{feff}\x{fffd}])");
  return [=](AlignedView text) { return blanks.replace(controls.replace(text, "").view(), " "); };
}

Normalizer in_form(NormalForm form) {
  return [form](AlignedView text) { return in_normal_form(text, form); };
}

}  // namespace

Normalizer read_normalizer(const Json& description, const Overrides& overrides) {
  const std::string type = description ? description["type"].text() : "Sequence";
  if (type == "Sequence") {
    std::vector<Normalizer> steps;
    for (const Json& step : steps_in(description, "normalizers"))
      steps.push_back(read_normalizer(step, overrides));
    if (steps.empty()) return AlignedText::copy_of;
    return [steps = std::move(steps)](AlignedView text) {
      AlignedText result = steps[0](text);
      for (std::size_t i = 1; i < steps.size(); ++i) result = steps[i](result.view());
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
  if (type == "Lowercase") return in_lower_case;
  if (type == "StripAccents") {
    return [](AlignedView text) {
      return without_marks(text,
                           {UTF8PROC_CATEGORY_MN, UTF8PROC_CATEGORY_MC, UTF8PROC_CATEGORY_ME});
    };
  }
  if (type == "Strip") {
    return [left = description["strip_left"].flag(),
            right = description["strip_right"].flag()](AlignedView source) {
      const std::string_view text = left ? without_leading_space(source.text) : source.text;
      return AlignedText::copy_of(source.part(right ? without_trailing_space(text) : text));
    };
  }
  if (type == "Prepend") {
    return [start = description["prepend"].text()](AlignedView source) {
      return source.text.empty() ? AlignedText() : prefixed(start, source);
    };
  }
  if (type == "Replace") {
    const Pattern pattern = Pattern::read(description["pattern"]);
    return [pattern, content = description["content"].text()](AlignedView text) {
      return pattern.replace(text, content);
    };
  }
  description["type"].refuse_as_unsupported();
}

}  // namespace weft::models
