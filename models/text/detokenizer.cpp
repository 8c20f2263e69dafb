#include <charconv>
#include <unordered_map>

#include "text/pattern.h"
#include "text/stages.h"
#include "text/unicode.h"

namespace weft::models {
namespace {

/// `change(token, is_first)` rewrites each token.
Detokenizer for_each_token(std::function<std::string(std::string_view, bool)> change) {
  return [change = std::move(change)](Words tokens) {
    for (std::string& token : tokens) token = change(token, &token == tokens.data());
    return tokens;
  };
}

Words fuse(const Words& tokens) {
  std::string text;
  for (const std::string& token : tokens) text += token;
  return {text};
}

/// A token with a character outside the alphabet, as an added one may have, stands for itself.
std::string bytes_of(const std::string& token) {
  static const auto bytes_by_letter = [] {
    std::unordered_map<char32_t, char> bytes;
    for (int byte = 0; byte < 256; ++byte) bytes[byte_alphabet()[byte]] = static_cast<char>(byte);
    return bytes;
  }();
  std::string bytes;
  for (std::string_view rest = token; !rest.empty();) {
    const auto found = bytes_by_letter.find(take_first(rest));
    if (found == bytes_by_letter.end()) return token;
    bytes += found->second;
  }
  return bytes;
}

Words from_byte_level(const Words& tokens) {
  std::string bytes;
  for (const std::string& token : tokens) bytes += bytes_of(token);
  return {made_valid(bytes)};
}

/// Runs of tokens such as <0xE2> become text.
Words from_byte_tokens(const Words& tokens) {
  Words parts;
  std::string bytes;
  const auto end_run = [&] {
    if (valid_length(bytes) < bytes.size()) {
      parts.insert(parts.end(), bytes.size(), std::string(replacement_character));
    } else if (!bytes.empty()) {
      parts.push_back(bytes);
    }
    bytes.clear();
  };
  for (const std::string& token : tokens) {
    std::uint8_t byte = 0;
    if (token.size() == 6 && token.starts_with("<0x") && token.ends_with('>') &&
        std::from_chars(&token[3], &token[5], byte, 16).ptr == &token[5]) {
      bytes += static_cast<char>(byte);
    } else {
      end_run();
      parts.push_back(token);
    }
  }
  end_run();
  return parts;
}

Detokenizer from_word_pieces(const Json& description) {
  const std::string prefix = description["prefix"].text("##");
  const bool cleans = description["cleanup"].flag(true);
  const Pattern needless_space(" (?=[.?!,]|n't|'m|'s|'ve|'re)");
  return for_each_token([=](std::string_view token, bool is_first) {
    const bool continues = !is_first && token.starts_with(prefix);
    const std::string part = (is_first || continues ? "" : " ") +
                             std::string(token.substr(continues ? prefix.size() : 0));
    return cleans ? needless_space.replace(part, "") : part;
  });
}

Detokenizer stripping(const Json& description) {
  const std::string content = description["content"].text();
  const std::int64_t start = description["start"].integer(0, 1 << 10);
  const std::int64_t stop = description["stop"].integer(0, 1 << 10);
  return for_each_token([=](std::string_view token, bool) {
    for (std::int64_t i = 0; i < start && token.starts_with(content); ++i)
      token.remove_prefix(content.size());
    for (std::int64_t i = 0; i < stop && token.ends_with(content); ++i)
      token.remove_suffix(content.size());
    return std::string(token);
  });
}

}  // namespace

Detokenizer read_detokenizer(const Json& description) {
  if (!description) {
    return for_each_token([](std::string_view token, bool is_first) {
      return (is_first ? "" : " ") + std::string(token);
    });
  }
  const std::string type = description["type"].text();
  if (type == "Sequence") {
    return [steps = read_steps(description["decoders"], read_detokenizer)](Words tokens) {
      for (const Detokenizer& step : steps) tokens = step(std::move(tokens));
      return tokens;
    };
  }
  if (type == "ByteLevel") return from_byte_level;
  if (type == "WordPiece") return from_word_pieces(description);
  if (type == "ByteFallback") return from_byte_tokens;
  if (type == "Fuse") return fuse;
  if (type == "Strip") return stripping(description);
  if (type == "Replace") {
    const Pattern pattern = Pattern::read(description["pattern"]);
    const std::string content = description["content"].text();
    return for_each_token(
        [=](std::string_view token, bool) { return pattern.replace(token, content); });
  }
  if (type == "Metaspace") {
    const Metaspace space(description);
    return for_each_token([space, mark = Pattern::literal(space.mark)](std::string_view token,
                                                                       bool is_first) {
      return mark.replace(token, is_first && space.prepend != Metaspace::Prepend::never ? "" : " ");
    });
  }
  description["type"].refuse_as_unsupported();
}

}  // namespace weft::models
