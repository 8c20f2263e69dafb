#include "text/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <array>
#include <cctype>

#include "fail.h"
#include "text/unicode.h"

namespace weft::models {
namespace {

std::string message_of(int status) {
  std::array<PCRE2_UCHAR, 256> message = {};
  pcre2_get_error_message(status, message.data(), message.size());
  return reinterpret_cast<const char*>(message.data());
}

/// The members of a class that PCRE2 draws differently, or nothing.
std::string_view members_of(char letter) {
  if (letter == 's') return R"(\t-\r\x{85}\p{Z})";
  if (letter == 'w') return R"(\p{Alphabetic}\p{M}\p{Nd}\p{Pc})";
  return letter == 'h' ? "0-9a-fA-F" : "";
}

std::string for_pcre2(std::string_view expression) {
  std::string result;
  bool in_class = false;
  for (std::size_t at = 0; at < expression.size(); ++at) {
    const std::string_view rest = expression.substr(at);
    if (rest[0] == '\\' && rest.size() > 1) {
      const auto letter = static_cast<unsigned char>(expression[++at]);
      const std::string_view members = members_of(static_cast<char>(std::tolower(letter)));
      const bool is_negated = std::isupper(letter) != 0;
      if (letter == 'C') fail(ErrorKind::unsupported, "\\C would cut a character");
      if (members.empty() || (in_class && is_negated)) {
        result += rest.substr(0, 2);
      } else {
        result +=
            in_class ? std::string(members) : fmt::format("[{}{}]", is_negated ? "^" : "", members);
      }
      continue;
    }
    if (in_class && (rest[0] == '[' || rest.starts_with("&&"))) {
      fail(ErrorKind::unsupported, "it has a class within a class");
    }
    if (rest[0] == '[' || rest[0] == ']') in_class = rest[0] == '[';
    result += rest[0];
  }
  return result;
}

}  // namespace

Pattern::Pattern(std::string_view expression) {
  const std::string translated = for_pcre2(expression);
  int status = 0;
  PCRE2_SIZE position = 0;
  code_.reset(pcre2_compile(reinterpret_cast<PCRE2_SPTR>(translated.data()), translated.size(),
                            PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE, &status, &position, nullptr),
              pcre2_code_free);
  if (!code_) fail(ErrorKind::unsupported, "{}", message_of(status));
  pcre2_jit_compile(code_.get(), PCRE2_JIT_COMPLETE);  // Where it fails, matching is only slower.
}

Pattern Pattern::read(const Json& description) {
  const Json given = description["String"].or_else(description["Regex"]);
  const std::string text = given.text();
  try {
    return description["String"] ? literal(text) : Pattern(text);
  } catch (const Error& error) {
    given.refuse_as_unsupported(error.what());
  }
}

Pattern Pattern::literal(std::string_view text) {
  std::string expression;
  while (!text.empty())
    expression += fmt::format("\\x{{{:x}}}", static_cast<std::uint32_t>(take_first(text)));
  return Pattern(expression);
}

std::vector<std::string_view> Pattern::matches(std::string_view text) const {
  thread_local const std::unique_ptr<pcre2_match_data, void (*)(pcre2_match_data*)> data(
      pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  std::vector<std::string_view> found;
  for (std::size_t start = 0; start <= text.size() && !text.empty();) {
    const auto search = [&](std::uint32_t options) {
      return pcre2_match(
          code_.get(), reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), start,
          options | PCRE2_NO_UTF_CHECK | (found.empty() ? 0 : PCRE2_NOTEMPTY_ATSTART), data.get(),
          nullptr);
    };
    int status = search(0);
    if (status == PCRE2_ERROR_JIT_STACKLIMIT) status = search(PCRE2_NO_JIT);
    if (status == PCRE2_ERROR_NOMATCH) break;
    if (status < 0)
      fail(ErrorKind::unsupported, "the tokenizer's pattern fails on this text: {}",
           message_of(status));
    const PCRE2_SIZE* ends = pcre2_get_ovector_pointer(data.get());
    found.push_back(text.substr(ends[0], ends[1] - ends[0]));
    start = ends[1];
  }
  return found;
}

std::string Pattern::replace(std::string_view text, std::string_view replacement) const {
  constexpr std::size_t max_growth = std::size_t{1} << 28;
  std::string result;
  const char* done = text.data();
  for (const std::string_view match : matches(text)) {
    result.append(done, match.data()).append(replacement);
    done = match.data() + match.size();
    if (result.size() > text.size() + max_growth) {
      fail(ErrorKind::unsupported, "the tokenizer makes this text more than {} bytes longer",
           max_growth);
    }
  }
  return result.append(done, text.data() + text.size());
}

}  // namespace weft::models
