#include "text/pattern.h"

#define ONIG_ESCAPE_UCHAR_COLLISION
#define ONIG_ESCAPE_REGEX_T_COLLISION
#include <oniguruma.h>

#include <algorithm>
#include <limits>
#include <optional>
#include <vector>

#include "fail.h"
#include "text/scanners.h"
#include "text/unicode.h"

namespace weft::models {
namespace {

OnigEncoding utf8_encoding() {
  static const OnigEncoding encoding = [] {
    OnigEncoding only = ONIG_ENCODING_UTF8;
    onig_initialize(&only, 1);
    return only;
  }();
  return encoding;
}

const OnigUChar* onig_bytes(std::string_view text) {
  return reinterpret_cast<const OnigUChar*>(text.empty() ? "" : text.data());
}

[[noreturn]] void fail_in_oniguruma(std::string_view what, int status, OnigErrorInfo info = {}) {
  std::array<OnigUChar, ONIG_MAX_ERROR_MESSAGE_LEN> message = {};
  onig_error_code_to_str(message.data(), status, &info);
  fail(status == ONIGERR_MEMORY ? ErrorKind::out_of_memory : ErrorKind::unsupported, "{}: {}", what,
       reinterpret_cast<const char*>(message.data()));
}

/// The searches in one text. A sound pattern backtracks a few times for each character, so every
/// limit grows with the text.
class RegexSearch {
 public:
  RegexSearch(OnigRegex regex, std::string_view text)
      : regex_(regex), text_(text), retries_left_((1UL << 27) + 64 * text.size()) {
    constexpr std::size_t most = std::numeric_limits<int>::max();
    if (text.size() > most) fail(ErrorKind::unsupported, "a pattern can search at most 2 GiB");
    if (!region_ || !limits_) fail_in_oniguruma("a search cannot start", ONIGERR_MEMORY);
    const std::size_t depth = 10'000'000 + 8 * text.size();
    onig_set_retry_limit_in_match_of_match_param(limits_.get(), depth);
    onig_set_match_stack_limit_size_of_match_param(limits_.get(),
                                                   static_cast<unsigned>(std::min(depth, most)));
  }

  /// Oniguruma does not tell how often it backtracked. So a search starts with a low limit, and
  /// each limit that it exceeds is charged to the whole text.
  std::optional<std::string_view> first_from(std::size_t start) {
    const OnigUChar* begin = onig_bytes(text_);
    const OnigUChar* end = begin + text_.size();
    for (unsigned long limit = 4096;; limit = std::min(16 * limit, retries_left_)) {
      onig_set_retry_limit_in_search_of_match_param(limits_.get(), limit);
      const int status = onig_search_with_param(regex_, begin, end, begin + start, end,
                                                region_.get(), ONIG_OPTION_NONE, limits_.get());
      if (status == ONIG_MISMATCH) return {};
      if (status >= 0) return match_from(start);
      if (status != ONIGERR_RETRY_LIMIT_IN_SEARCH_OVER || limit >= retries_left_)
        fail_in_oniguruma("the tokenizer's pattern backtracks too much on this text", status);
      retries_left_ -= limit;
    }
  }

 private:
  /// With \K in a lookaround, a match can claim to start before the search did, or after its end.
  std::string_view match_from(std::size_t start) const {
    const std::size_t end = std::max<std::size_t>(region_->end[0], start);
    const std::size_t begin = std::clamp<std::size_t>(region_->beg[0], start, end);
    return text_.substr(begin, end - begin);
  }

  OnigRegex regex_;
  std::string_view text_;
  unsigned long retries_left_;
  std::unique_ptr<OnigRegion, void (*)(OnigRegion*)> region_{
      onig_region_new(), [](OnigRegion* region) { onig_region_free(region, 1); }};
  std::unique_ptr<OnigMatchParam, void (*)(OnigMatchParam*)> limits_{onig_new_match_param(),
                                                                     onig_free_match_param};
};

}  // namespace

Pattern::Pattern(std::string_view expression) : scanner_(scanner_for(expression)) {
  if (scanner_) return;
  OnigRegex regex = nullptr;
  OnigErrorInfo info = {};
  const OnigUChar* begin = onig_bytes(expression);
  const int status = onig_new(&regex, begin, begin + expression.size(), ONIG_OPTION_NONE,
                              utf8_encoding(), ONIG_SYNTAX_ONIGURUMA, &info);
  if (status != ONIG_NORMAL) fail_in_oniguruma("it does not compile", status, info);
  regex_.reset(regex, onig_free);
}

Pattern Pattern::read(const Json& description) {
  const Json given = description["String"].or_else(description["Regex"]);
  const std::string text = given.text();
  try {
    return description["String"] ? literal(text) : Pattern(text);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::unsupported) throw;
    given.refuse_as_unsupported(made_valid(error.what()));
  }
}

Pattern Pattern::literal(std::string_view text) {
  if (text.empty()) return Pattern(text);
  Pattern pattern;
  pattern.scanner_ = [wanted = std::string(text)](std::string_view within) {
    return within.substr(std::min(within.find(wanted), within.size()), wanted.size());
  };
  return pattern;
}

bool Pattern::for_each_match(std::string_view text, const Visitor& visit) const {
  if (text.empty()) return true;
  if (scanner_) {
    for (std::string_view match; !text.empty() && !(match = scanner_(text)).empty();) {
      if (!visit(match)) return false;
      text.remove_prefix(match.data() + match.size() - text.data());
    }
    return true;
  }
  RegexSearch search(regex_.get(), text);
  std::optional<std::size_t> last_end;
  for (std::size_t start = 0; const auto match = search.first_from(start);) {
    const std::size_t end = match->data() + match->size() - text.data();
    // As in Hugging Face's library, an empty match right after another match does not count.
    if (end != last_end) {
      if (!visit(*match)) return false;
      last_end = start = end;
    } else if (std::string_view rest = text.substr(start); !rest.empty()) {
      take_first(rest);
      start = text.size() - rest.size();
    } else {
      break;
    }
  }
  return true;
}

AlignedText Pattern::replace(AlignedView source, std::string_view replacement) const {
  constexpr std::size_t max_growth = std::size_t{1} << 28;
  const std::string_view text = source.text;
  AlignedText result;
  const char* done = text.data();
  const auto replace_one = [&](std::string_view match) {
    result.append(source.part({done, match.data()}));
    result.text += replacement;
    done = match.data() + match.size();
    if (done > text.data()) {
      result.derive_from(source, done - text.data() - 1);
    } else if (source.origins) {
      result.origins.resize(result.text.size(), {source.origins->begin, source.origins->begin});
    }
    return result.text.size() <= text.size() + max_growth;
  };
  if (!for_each_match(text, std::cref(replace_one))) {
    fail(ErrorKind::unsupported, "the tokenizer makes this text more than {} bytes longer",
         max_growth);
  }
  result.append(source.part({done, text.data() + text.size()}));
  return result;
}

UnicodeProperty::UnicodeProperty(std::string_view name) {
  std::vector<OnigUChar> bytes(name.begin(), name.end());
  const int type =
      ONIGENC_PROPERTY_NAME_TO_CTYPE(utf8_encoding(), bytes.data(), bytes.data() + bytes.size());
  if (type < 0) fail(ErrorKind::unsupported, "Oniguruma lacks the Unicode property {}", name);
  type_ = type;
  for (char32_t character = 0; character < ascii_.size(); ++character)
    ascii_[character] = look_up(character);
}

bool UnicodeProperty::look_up(char32_t character) const {
  return ONIGENC_IS_CODE_CTYPE(ONIG_ENCODING_UTF8, character, type_) != 0;
}

}  // namespace weft::models
