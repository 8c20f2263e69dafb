// SentencePiece's normalization rules. They come in base64: the size of a trie in bytes, the trie
// as a double array of the Darts-clone library, and the replacements, each ended by a zero byte.

#include <optional>

#include "fail.h"
#include "text/stages.h"
#include "text/unicode.h"

namespace weft::models {
namespace {

std::string bytes_in_base64(const Json& description) {
  constexpr std::string_view digits =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string text = description.text();
  while (text.ends_with('=')) text.pop_back();
  std::string bytes;
  std::size_t bits = 0;
  int count = 0;
  for (const char digit : text) {
    const std::size_t value = digits.find(digit);
    if (value == std::string_view::npos) description.refuse("and should be base64");
    bits = (bits & 0xFF) << 6 | value;
    count += 6;
    if (count < 8) continue;
    count -= 8;
    bytes += static_cast<char>(bits >> count);
  }
  return bytes;
}

class CharacterMap {
 public:
  explicit CharacterMap(const Json& description) {
    const std::string bytes = bytes_in_base64(description);
    const auto word_at = [&](std::size_t offset) {
      std::uint32_t word = 0;
      for (std::size_t i = 4; i-- > 0;)
        word = word << 8 | static_cast<unsigned char>(bytes[offset + i]);
      return word;
    };
    const std::size_t size = bytes.size() < 4 ? 0 : word_at(0);
    if (size == 0 || size % 4 != 0 || size > bytes.size() - 4)
      description.refuse("whose trie is cut off");
    units_.resize(size / 4);
    for (std::size_t i = 0; i < units_.size(); ++i) units_[i] = word_at(4 + 4 * i);
    replacements_ = bytes.substr(4 + size);
    if (valid_length(replacements_) < replacements_.size())
      description.refuse("whose replacements are not UTF-8");
  }

  /// As in Hugging Face's library, a grapheme cluster of up to five bytes is looked up whole, and
  /// a longer one character by character.
  std::string operator()(std::string_view text) const {
    std::string result;
    result.reserve(text.size());
    while (!text.empty()) {
      std::string_view cluster = take_grapheme(text);
      if (const auto whole = cluster.size() <= 5 ? find(cluster) : std::nullopt) {
        result += *whole;
        continue;
      }
      while (!cluster.empty()) {
        std::string_view character = cluster;
        take_first(cluster);
        character.remove_suffix(cluster.size());
        result += find(character).value_or(character);
      }
    }
    return result;
  }

 private:
  [[noreturn]] static void refuse_trie() {
    fail(ErrorKind::format, "the tokenizer's precompiled_charsmap has a damaged trie");
  }

  std::uint32_t unit_at(std::size_t index) const {
    if (index >= units_.size()) refuse_trie();
    return units_[index];
  }

  /// The replacement of the shortest rule that `key` starts with. A unit has its byte in bits 0 to
  /// 7, in bit 8 whether a rule ends there, and from bit 10 on the offset to its children, which
  /// bit 9 scales by 256. A unit with bit 31 is a leaf, and holds the place of a replacement.
  std::optional<std::string_view> find(std::string_view key) const {
    constexpr std::uint32_t leaf = 1U << 31;
    const auto offset_in = [](std::uint32_t unit) { return unit >> 10 << (unit & 0x200 ? 8 : 0); };
    std::uint32_t index = offset_in(units_[0]);
    for (const unsigned char byte : key) {
      if (byte == 0) break;
      index ^= byte;
      const std::uint32_t unit = unit_at(index);
      if ((unit & (leaf | 0xFF)) != byte) break;
      index ^= offset_in(unit);
      if (unit & 0x100) return replacement_at(unit_at(index) & ~leaf);
    }
    return {};
  }

  std::string_view replacement_at(std::size_t start) const {
    if (start > replacements_.size() || is_continuation(replacements_[start])) refuse_trie();
    const std::string_view replacement = replacements_.c_str() + start;
    if (replacement.size() > max_token_bytes) refuse_trie();
    return replacement;
  }

  std::vector<std::uint32_t> units_;
  std::string replacements_;
};

}  // namespace

Normalizer read_precompiled(const Json& description) {
  return CharacterMap(description["precompiled_charsmap"]);
}

}  // namespace weft::models
