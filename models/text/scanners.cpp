#include "text/scanners.h"

#include <algorithm>
#include <cstdint>
#include <string>

#include "text/unicode.h"

namespace weft::models {
namespace {

constexpr std::size_t any_count = SIZE_MAX;

/// The offset after the characters from `start` on that pass `test`, at most `count` of them.
template <class Test>
std::size_t end_of_run(std::string_view text, std::size_t start, const Test& test,
                       std::size_t count = any_count) {
  std::string_view rest = text.substr(start);
  for (; count > 0 && !rest.empty() && test(take_first(rest)); --count)
    start = text.size() - rest.size();
  return start;
}

template <class Test>
Scanner scanner_of_runs(Test test, std::size_t count = any_count) {
  return [=](std::string_view text) {
    text.remove_prefix(end_of_run(text, 0, std::not_fn(std::cref(test))));
    return text.substr(0, end_of_run(text, 0, test, count));
  };
}

std::string_view first_word_or_signs(std::string_view text) {
  text = without_leading_space(text);
  const auto is_sign = [](char32_t each) { return !is_word_character(each) && !is_space(each); };
  const std::size_t end = end_of_run(text, 0, is_word_character);
  return text.substr(0, end > 0 ? end : end_of_run(text, 0, is_sign));
}

/// `\s+$`, which Oniguruma tries anew from each space of a run that ends no line.
std::string_view first_spaces_at_line_end(std::string_view text) {
  while (true) {
    text.remove_prefix(end_of_run(text, 0, std::not_fn(is_space)));
    const std::size_t end = end_of_run(text, 0, is_space);
    if (end == text.size()) return text;
    const std::size_t newline = text.substr(0, end).rfind('\n');
    if (newline != std::string_view::npos && newline > 0) return text.substr(0, newline);
    text.remove_prefix(end);
  }
}

/// The patterns of GPT-2 and of its heirs. They match at the start of any text, so each function
/// gives the length of that match.
class GptScanner {
 public:
  std::size_t gpt2(std::string_view text) const {
    if (const std::size_t length = contraction(text, false)) return length;
    const std::size_t start = text[0] == ' ' ? 1 : 0;
    const Kind kind = kind_at(text, start);
    if (kind != Kind::space) return end_of(kind, text, start);
    return spare_last_space(text, end_of(Kind::space, text, 0));
  }

  std::size_t llama3(std::string_view text, std::size_t max_digits) const {
    if (const std::size_t length = contraction(text, true)) return length;
    std::string_view rest = text;
    const char32_t first = take_first(rest);
    const std::size_t second = text.size() - rest.size();
    const Kind kind = kind_of(first);
    if (kind == Kind::number) return end_of(kind, text, 0, max_digits);
    const Kind next = kind_at(text, second);
    if (kind == Kind::letter || (next == Kind::letter && !is_line_end(first)))
      return end_of(Kind::letter, text, second);
    if (kind == Kind::other || (first == ' ' && next == Kind::other))
      return end_of_run(text, end_of(Kind::other, text, second), is_line_end);
    const std::size_t end = end_of(Kind::space, text, 0);
    const std::size_t line_end = text.substr(0, end).find_last_of("\r\n");
    return line_end == std::string_view::npos ? spare_last_space(text, end) : line_end + 1;
  }

 private:
  enum class Kind : std::uint8_t { letter, number, space, other };

  static bool is_line_end(char32_t character) { return character == '\r' || character == '\n'; }

  /// 0 if there is none.
  static std::size_t contraction(std::string_view text, bool ignores_case) {
    if (text[0] != '\'') return 0;
    std::string ending(text.substr(1, 2));
    if (ignores_case) {
      if (ending == "\u017f") return 3;  // The long s folds to s.
      for (char& byte : ending) {
        if (byte >= 'A' && byte <= 'Z') byte = static_cast<char>(byte - 'A' + 'a');
      }
    }
    for (const std::string_view known : {"s", "t", "re", "ve", "m", "ll", "d"}) {
      if (ending.starts_with(known)) return 1 + known.size();
    }
    return 0;
  }

  /// `\s+(?!\S)|\s+`: of the spaces up to `end`, the last goes with the word that follows.
  static std::size_t spare_last_space(std::string_view text, std::size_t end) {
    std::string_view spaces = text.substr(0, end);
    take_last(spaces);
    return end == text.size() || spaces.empty() ? end : spaces.size();
  }

  Kind kind_of(char32_t character) const {
    if (is_letter_(character)) return Kind::letter;
    if (is_number_(character)) return Kind::number;
    return is_space(character) ? Kind::space : Kind::other;
  }

  /// The end of the text counts as a space.
  Kind kind_at(std::string_view text, std::size_t offset) const {
    text.remove_prefix(offset);
    return text.empty() ? Kind::space : kind_of(take_first(text));
  }

  std::size_t end_of(Kind kind, std::string_view text, std::size_t start,
                     std::size_t count = any_count) const {
    return end_of_run(text, start, [&](char32_t each) { return kind_of(each) == kind; }, count);
  }

  UnicodeProperty is_letter_{"L"};
  UnicodeProperty is_number_{"N"};
};

Scanner llama3_scanner(std::size_t max_digits) {
  return [max_digits, scanner = GptScanner()](std::string_view text) {
    return text.substr(0, scanner.llama3(text, max_digits));
  };
}

Scanner punctuation_scanner() {
  const auto test = [is_punctuation = UnicodeProperty("P")](char32_t character) {
    return is_punctuation(character) ||
           (character < 0x80 &&
            std::ranges::count(std::string_view("$+<=>^`|~"), static_cast<char>(character)) > 0);
  };
  return scanner_of_runs(test, 1);
}

}  // namespace

std::string llama3_pattern(std::string_view digits) {
  return R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|)" + std::string(digits) +
         R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
}

bool is_word_character(char32_t character) {
  static const std::array properties = {UnicodeProperty("Alphabetic"), UnicodeProperty("M"),
                                        UnicodeProperty("Nd"), UnicodeProperty("Pc")};
  return character == 0x200C || character == 0x200D ||
         std::ranges::any_of(properties, [&](const auto& has) { return has(character); });
}

Scanner scanner_for(std::string_view expression) {
  if (expression == gpt2_pattern) {
    return [scanner = GptScanner()](std::string_view text) {
      return text.substr(0, scanner.gpt2(text));
    };
  }
  if (expression == llama3_pattern(R"(\p{N}{1,3})")) return llama3_scanner(3);
  if (expression == llama3_pattern(R"(\p{N})")) return llama3_scanner(1);
  if (expression == punctuation_pattern) return punctuation_scanner();
  if (expression == words_and_signs_pattern) return first_word_or_signs;
  if (expression == R"(\s+)") return scanner_of_runs([](char32_t each) { return is_space(each); });
  if (expression == R"(\s+$)") return first_spaces_at_line_end;
  if (expression == R"(\p{N})") return scanner_of_runs(UnicodeProperty("N"), 1);
  if (expression == R"(\p{N}+)") return scanner_of_runs(UnicodeProperty("N"));
  return nullptr;
}

}  // namespace weft::models
