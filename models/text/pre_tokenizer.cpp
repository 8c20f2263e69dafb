#include "text/pattern.h"
#include "text/scanners.h"
#include "text/stages.h"
#include "text/unicode.h"

namespace weft::models {
namespace {

/// What becomes of the text that a pattern matches.
enum class Behavior : std::uint8_t {
  removed,
  isolated,
  merged_with_previous,
  merged_with_next,
  contiguous
};

Behavior read_behavior(const Json& description) {
  const std::string name = description.text("Isolated");
  if (name == "Removed") return Behavior::removed;
  if (name == "Isolated") return Behavior::isolated;
  if (name == "MergedWithPrevious") return Behavior::merged_with_previous;
  if (name == "MergedWithNext") return Behavior::merged_with_next;
  if (name == "Contiguous") return Behavior::contiguous;
  description.refuse_as_unsupported();
}

struct Splitter {
  void operator()(AlignedView source, bool starts_text, TokenBuffer& tokens) const {
    const std::string_view word = source.text;
    std::string_view held;  // The last part, which the next one may join.
    const auto hand_on = [&] {
      if (!held.empty() && tokens.room() > 0)
        next(source.part(held), starts_text && held.data() == word.data(), tokens);
    };
    std::optional<bool> last_matched;
    const auto add = [&](std::string_view part, bool matched) {
      if (last_matched && joins(*last_matched, matched)) {
        held = {held.data(), held.size() + part.size()};
      } else {
        hand_on();
        held = matched && behavior == Behavior::removed ? std::string_view() : part;
      }
      last_matched = matched;
    };
    const char* done = word.data();
    const auto add_match = [&](std::string_view match) {
      if (match.data() > done) add({done, match.data()}, inverts);
      add(match, !inverts);
      done = match.data() + match.size();
      return tokens.room() > 0;
    };
    if (!pattern.for_each_match(word, std::cref(add_match))) return;
    if (const char* end = word.data() + word.size(); end > done) add({done, end}, inverts);
    hand_on();
  }

  bool joins(bool first_matched, bool second_matched) const {
    if (behavior == Behavior::merged_with_previous) return !first_matched && second_matched;
    if (behavior == Behavior::merged_with_next) return first_matched && !second_matched;
    return behavior == Behavior::contiguous && first_matched == second_matched;
  }

  Pattern pattern;
  Behavior behavior;
  bool inverts;
  WordEncoder next;
};

WordEncoder splitting(Pattern pattern, Behavior behavior, WordEncoder next, bool inverts = false) {
  return Splitter{std::move(pattern), behavior, inverts, std::move(next)};
}

WordEncoder byte_level(const Json& description, const Overrides& overrides, WordEncoder next) {
  WordEncoder rest = in_byte_alphabet(std::move(next));
  if (description["use_regex"].flag(true)) rest = isolating(Pattern(gpt2_pattern), std::move(rest));
  if (!overrides.adds_prefix_space.value_or(description["add_prefix_space"].flag(true)))
    return rest;
  return [rest = std::move(rest)](AlignedView word, bool starts_text, TokenBuffer& tokens) {
    if (word.text.starts_with(' ')) return rest(word, starts_text, tokens);
    rest(prefixed(" ", word).view(), starts_text, tokens);
  };
}

WordEncoder metaspace(const Json& description, const Overrides& overrides, WordEncoder next) {
  const Metaspace space(description, overrides);
  if (description["split"].flag(true))
    next = splitting(Pattern::literal(space.mark), Behavior::merged_with_next, std::move(next));
  return marking_spaces(space, std::move(next));
}

WordEncoder read_pre_tokenizer_step(const Json& description, const Overrides& overrides,
                                    WordEncoder next) {
  const std::string type = description["type"].text();
  const auto at = [&](std::string_view expression, Behavior behavior, bool inverts = false) {
    return splitting(Pattern(expression), behavior, std::move(next), inverts);
  };
  if (type == "ByteLevel") return byte_level(description, overrides, std::move(next));
  if (type == "Metaspace") return metaspace(description, overrides, std::move(next));
  if (type == "BertPreTokenizer") {
    return splitting(Pattern(R"(\s+)"), Behavior::removed,
                     at(punctuation_pattern, Behavior::isolated));
  }
  if (type == "WhitespaceSplit") return at(R"(\s+)", Behavior::removed);
  if (type == "Whitespace") return at(words_and_signs_pattern, Behavior::removed, true);
  if (type == "Punctuation") return at(punctuation_pattern, read_behavior(description["behavior"]));
  if (type == "Digits") {
    const bool are_apart = description["individual_digits"].flag(false);
    return at(are_apart ? R"(\p{N})" : R"(\p{N}+)", Behavior::isolated);
  }
  if (type == "Split") {
    const Behavior behavior = read_behavior(description["behavior"]);
    const bool inverts = description["invert"].flag(false);
    return splitting(Pattern::read(description["pattern"]), behavior, std::move(next), inverts);
  }
  description["type"].refuse_as_unsupported();
}

}  // namespace

WordEncoder isolating(Pattern pattern, WordEncoder next) {
  return splitting(std::move(pattern), Behavior::isolated, std::move(next));
}

WordEncoder in_byte_alphabet(WordEncoder next) {
  return [next = std::move(next)](AlignedView word, bool starts_text, TokenBuffer& tokens) {
    AlignedText letters;
    if (word.origins) letters.origins.reserve(2 * word.text.size());
    for (std::size_t i = 0; i < word.text.size(); ++i) {
      append(letters.text, byte_alphabet()[static_cast<unsigned char>(word.text[i])]);
      letters.derive_from(word, i);
    }
    next(letters.view(), starts_text, tokens);
  };
}

WordEncoder marking_spaces(const Metaspace& space, WordEncoder next) {
  return [space, blank = Pattern::literal(" "), next = std::move(next)](
             AlignedView word, bool starts_text, TokenBuffer& tokens) {
    AlignedText marked = blank.replace(word, space.mark);
    const bool prepends = space.prepend == Metaspace::Prepend::always ||
                          (space.prepend == Metaspace::Prepend::first && starts_text);
    if (prepends && !marked.text.starts_with(space.mark))
      marked = prefixed(space.mark, marked.view());
    next(marked.view(), starts_text, tokens);
  };
}

Metaspace::Metaspace(const Json& description, const Overrides& overrides)
    : mark(description["replacement"].text()) {
  if (mark.empty()) description["replacement"].refuse("and should be a character");
  const std::string scheme = description["prepend_scheme"].text("always");
  if (scheme != "always" && scheme != "first" && scheme != "never")
    description["prepend_scheme"].refuse_as_unsupported();
  const bool adds_space = scheme != "never" && description["add_prefix_space"].flag(true);
  if (!overrides.adds_prefix_space.value_or(adds_space)) {
    prepend = Prepend::never;
  } else if (scheme == "first") {
    prepend = Prepend::first;
  }
}

WordEncoder read_pre_tokenizer(const Json& description, const Overrides& overrides,
                               WordEncoder next) {
  for (std::vector<Json> steps = steps_in(description, "pretokenizers"); !steps.empty();
       steps.pop_back())
    next = read_pre_tokenizer_step(steps.back(), overrides, std::move(next));
  return next;
}

}  // namespace weft::models
