#include <algorithm>
#include <charconv>
#include <unordered_map>
#include <utility>

#include "text/pattern.h"
#include "text/stages.h"
#include "text/unicode.h"

namespace weft::models {
namespace {

using TokenRewriter = std::function<std::string(std::string_view token, bool is_first)>;

Detokenizer for_each_token(TokenRewriter rewrite) {
  return [rewrite = std::move(rewrite), is_first = true](Words tokens, bool) mutable {
    for (std::string& token : tokens) token = rewrite(token, std::exchange(is_first, false));
    return tokens;
  };
}

Words fuse(Words tokens, bool) {
  if (tokens.empty()) return tokens;
  for (std::size_t i = 1; i < tokens.size(); ++i) tokens[0] += tokens[i];
  tokens.resize(1);
  return tokens;
}

/// After the tokens are fused, each call brings a further part of the one that is left. Its text is
/// what it adds to the rewritten end of the earlier parts.
Detokenizer for_fused_token(TokenRewriter rewrite) {
  return [rewrite = std::move(rewrite), context = std::string()](Words parts, bool) mutable {
    constexpr std::size_t max_context = 256;
    for (std::string& part : parts) {
      const std::string before = rewrite(context, true);
      const std::string all = rewrite(context += part, true);
      part = all.starts_with(before) ? all.substr(before.size()) : rewrite(part, true);
      std::size_t excess = context.size() - std::min(context.size(), max_context);
      while (is_continuation(context[excess])) ++excess;
      context.erase(0, excess);
    }
    return parts;
  };
}

/// `rewrite` gives the bytes of a token, which need not be whole characters.
Detokenizer from_bytes(TokenRewriter rewrite) {
  return [each = for_each_token(std::move(rewrite)), bytes = std::string()](Words tokens,
                                                                            bool is_last) mutable {
    for (const std::string& token : each(std::move(tokens), is_last)) bytes += token;
    const std::size_t ready = bytes.size() - (is_last ? 0 : unfinished_length(bytes));
    Words text = {made_valid(std::string_view(bytes).substr(0, ready))};
    bytes.erase(0, ready);
    return text;
  };
}

Detokenizer from_byte_level() {
  return from_bytes([](std::string_view token, bool) { return from_byte_alphabet(token); });
}

/// Runs of tokens such as <0xE2> become text. In a run that is not UTF-8, each byte that has not
/// been given out yet becomes U+FFFD.
class ByteFallback {
 public:
  Words operator()(Words tokens, bool is_last) {
    Words parts;
    for (std::string& token : tokens) {
      if (const std::optional<char> byte = byte_of_token(token)) {
        bytes_ += *byte;
      } else {
        give_out(parts, true);
        parts.push_back(std::move(token));
      }
    }
    give_out(parts, is_last);
    return parts;
  }

 private:
  void give_out(Words& parts, bool ends_run) {
    const std::size_t ready = bytes_.size() - (ends_run ? 0 : unfinished_length(bytes_));
    if (is_broken_ || valid_length(bytes_) < ready) {
      parts.insert(parts.end(), bytes_.size(), std::string(replacement_character));
      bytes_.clear();
      is_broken_ = !ends_run;
    } else if (ready > 0) {
      parts.push_back(bytes_.substr(0, ready));
      bytes_.erase(0, ready);
    }
  }

  std::string bytes_;
  bool is_broken_ = false;
};

std::string without_needless_spaces(std::string_view text) {
  constexpr std::array<std::string_view, 9> clitics = {".",  "?",  "!",   ",",  "n't",
                                                       "'m", "'s", "'ve", "'re"};
  std::string kept;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const auto follows = [&](std::string_view each) {
      return text.substr(i + 1).starts_with(each);
    };
    if (text[i] != ' ' || std::ranges::none_of(clitics, follows)) kept += text[i];
  }
  return kept;
}

TokenRewriter from_word_pieces(const Json& description) {
  const std::string prefix = description["prefix"].text("##");
  const bool cleans = description["cleanup"].flag(true);
  return [=](std::string_view token, bool is_first) {
    const bool continues = !is_first && token.starts_with(prefix);
    std::string part = (is_first || continues ? "" : " ") +
                       std::string(token.substr(continues ? prefix.size() : 0));
    return cleans ? without_needless_spaces(part) : part;
  };
}

TokenRewriter stripping(const Json& description) {
  const std::string content = description["content"].text();
  const std::int64_t start = description["start"].integer(0, 1 << 10);
  const std::int64_t stop = description["stop"].integer(0, 1 << 10);
  return [=](std::string_view token, bool) {
    for (std::int64_t i = 0; i < start && token.starts_with(content); ++i)
      token.remove_prefix(content.size());
    for (std::int64_t i = 0; i < stop && token.ends_with(content); ++i)
      token.remove_suffix(content.size());
    return std::string(token);
  };
}

TokenRewriter read_token_rewriter(const Json& description, const Overrides& overrides) {
  const std::string type = description["type"].text();
  if (type == "WordPiece") return from_word_pieces(description);
  if (type == "Strip") return stripping(description);
  if (type == "Replace") {
    const Pattern pattern = Pattern::read(description["pattern"]);
    const std::string content = description["content"].text();
    return [=](std::string_view token, bool) { return pattern.replace(token, content); };
  }
  if (type == "Metaspace") {
    const Metaspace space(description, overrides);
    const bool prepends = space.prepend != Metaspace::Prepend::never;
    return [prepends, mark = Pattern::literal(space.mark)](std::string_view token, bool is_first) {
      return mark.replace(token, is_first && prepends ? "" : " ");
    };
  }
  description["type"].refuse_as_unsupported();
}

}  // namespace

std::string from_byte_alphabet(std::string_view token) {
  static const auto bytes_by_letter = [] {
    std::unordered_map<char32_t, char> bytes;
    for (int byte = 0; byte < 256; ++byte) bytes[byte_alphabet()[byte]] = static_cast<char>(byte);
    return bytes;
  }();
  std::string bytes;
  for (std::string_view rest = token; !rest.empty();) {
    const auto found = bytes_by_letter.find(take_first(rest));
    if (found == bytes_by_letter.end()) return std::string(token);
    bytes += found->second;
  }
  return bytes;
}

std::optional<char> byte_of_token(std::string_view token) {
  std::uint8_t byte = 0;
  if (token.size() != 6 || !token.starts_with("<0x") || !token.ends_with('>') ||
      std::from_chars(&token[3], &token[5], byte, 16).ptr != &token[5])
    return {};
  return static_cast<char>(byte);
}

Detokenizer joining_bytes(bool strips_space) {
  return from_bytes([strips_space](std::string_view token, bool is_first) {
    return std::string(token.substr(strips_space && is_first && token.starts_with(' ') ? 1 : 0));
  });
}

Detokenizer read_detokenizer(const Json& description, const Overrides& overrides) {
  if (!description) {
    return for_each_token([](std::string_view token, bool is_first) {
      return (is_first ? "" : " ") + std::string(token);
    });
  }
  std::vector<Detokenizer> steps;
  bool is_fused = false;
  for (const Json& step : steps_in(description, "decoders")) {
    const std::string type = step["type"].text();
    if (type == "ByteFallback") {
      steps.emplace_back(ByteFallback());
    } else if (type == "ByteLevel" || type == "Fuse") {
      steps.push_back(type == "Fuse" ? Detokenizer(fuse) : from_byte_level());
      is_fused = true;
    } else {
      const auto apply = is_fused ? for_fused_token : for_each_token;
      steps.push_back(apply(read_token_rewriter(step, overrides)));
    }
  }
  return [steps = std::move(steps)](Words tokens, bool is_last) {
    for (const Detokenizer& step : steps) tokens = step(std::move(tokens), is_last);
    return tokens;
  };
}

}  // namespace weft::models
