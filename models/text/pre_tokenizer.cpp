#include "text/pattern.h"
#include "text/stages.h"
#include "text/unicode.h"

namespace weft::models {
namespace {

constexpr std::string_view gpt2_words =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";
constexpr std::string_view punctuation = R"([\p{P}!-/:-@\[-`{-~])";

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
  Words operator()(const Words& words, bool) const {
    Words parts;
    for (const std::string& word : words) split(word, parts);
    std::erase(parts, "");
    return parts;
  }

  void split(std::string_view word, Words& parts) const {
    std::optional<bool> last_matched;
    const auto add = [&](std::string_view part, bool matched) {
      if (last_matched && joins(*last_matched, matched)) {
        parts.back() += part;
      } else if (!matched || behavior != Behavior::removed) {
        parts.emplace_back(part);
      }
      last_matched = matched;
    };
    const char* done = word.data();
    for (const std::string_view match : pattern.matches(word)) {
      if (match.data() > done) add({done, match.data()}, inverts);
      add(match, !inverts);
      done = match.data() + match.size();
    }
    if (const char* end = word.data() + word.size(); end > done) add({done, end}, inverts);
  }

  bool joins(bool first_matched, bool second_matched) const {
    if (behavior == Behavior::merged_with_previous) return !first_matched && second_matched;
    if (behavior == Behavior::merged_with_next) return first_matched && !second_matched;
    return behavior == Behavior::contiguous && first_matched == second_matched;
  }

  Pattern pattern;
  Behavior behavior;
  bool inverts = false;
};

PreTokenizer in_turn(std::vector<PreTokenizer> steps) {
  return [steps = std::move(steps)](Words words, bool starts_text) {
    for (const PreTokenizer& step : steps) words = step(words, starts_text);
    return words;
  };
}

PreTokenizer byte_level(const Json& description) {
  const bool adds_space = description["add_prefix_space"].flag(true);
  const bool splits = description["use_regex"].flag(true);
  return [=, splitter = Splitter{Pattern(gpt2_words), Behavior::isolated}](Words words, bool) {
    for (std::string& word : words) {
      if (adds_space && !word.starts_with(' ')) word.insert(word.begin(), ' ');
    }
    if (splits) words = splitter(words, false);
    for (std::string& word : words) {
      for (const unsigned char byte : std::exchange(word, {})) append(word, byte_alphabet()[byte]);
    }
    return words;
  };
}

PreTokenizer metaspace(const Json& description) {
  const Metaspace space(description);
  const bool splits = description["split"].flag(true);
  const Pattern blank(" ");
  const Splitter splitter{Pattern::literal(space.mark), Behavior::merged_with_next};
  return [=](Words words, bool starts_text) {
    for (std::string& word : words) {
      word = blank.replace(word, space.mark);
      const bool is_first = std::exchange(starts_text, false);
      const bool prepends = space.prepend == Metaspace::Prepend::always ||
                            (space.prepend == Metaspace::Prepend::first && is_first);
      if (prepends && !word.starts_with(space.mark)) word = space.mark + word;
    }
    return splits ? splitter(words, false) : words;
  };
}

}  // namespace

Metaspace::Metaspace(const Json& description) : mark(description["replacement"].text()) {
  const std::string scheme = description["prepend_scheme"].text("always");
  if (scheme == "never" || !description["add_prefix_space"].flag(true)) {
    prepend = Prepend::never;
  } else if (scheme == "first") {
    prepend = Prepend::first;
  } else if (scheme != "always") {
    description["prepend_scheme"].refuse_as_unsupported();
  }
}

PreTokenizer read_pre_tokenizer(const Json& description) {
  const std::string type = description ? description["type"].text() : "Sequence";
  const auto at_spaces = [] { return Splitter{Pattern(R"(\s+)"), Behavior::removed}; };
  if (type == "Sequence")
    return in_turn(read_steps(description["pretokenizers"], read_pre_tokenizer));
  if (type == "ByteLevel") return byte_level(description);
  if (type == "Metaspace") return metaspace(description);
  if (type == "BertPreTokenizer")
    return in_turn({at_spaces(), Splitter{Pattern(punctuation), Behavior::isolated}});
  if (type == "WhitespaceSplit") return at_spaces();
  if (type == "Whitespace") {
    return Splitter{Pattern(R"([\w\x{200c}\x{200d}]+|[^\w\x{200c}\x{200d}\s]+)"), Behavior::removed,
                    true};
  }
  if (type == "Punctuation") {
    const Behavior behavior = read_behavior(description["behavior"]);
    return Splitter{Pattern(punctuation), behavior};
  }
  if (type == "Digits") {
    const bool are_apart = description["individual_digits"].flag(false);
    return Splitter{Pattern(are_apart ? R"(\p{N})" : R"(\p{N}+)"), Behavior::isolated};
  }
  if (type == "Split") {
    const Behavior behavior = read_behavior(description["behavior"]);
    const bool inverts = description["invert"].flag(false);
    return Splitter{Pattern::read(description["pattern"]), behavior, inverts};
  }
  description["type"].refuse_as_unsupported();
}

}  // namespace weft::models
