// SentencePiece's normalization rules. They come in base64: the size of a trie in bytes, the trie
// as a double array of the Darts-clone library, and the replacements, each ended by a zero byte.

#include <algorithm>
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

/// Characters take each other's places in order. Old ones that are left over go with the last new
/// one. At the start of a text there may be none, and Hugging Face's library then loses count of
/// them. So does this, to give the same offsets.
void count_replaced(std::string_view old, std::string_view replacement, Replaced& replaced) {
  auto left = static_cast<std::uint32_t>(std::ranges::count_if(old, std::not_fn(is_continuation)));
  for (const char byte : replacement) {
    if (is_continuation(byte)) continue;
    replaced.push_back(left > 0 ? 1 : 0);
    left -= replaced.back();
  }
  if (!replaced.empty()) replaced.back() += left;
}

class CharacterMap {
 public:
  CharacterMap(const Json& description, bool takes_longest) : takes_longest_(takes_longest) {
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

  AlignedText operator()(AlignedView source) const {
    return takes_longest_ ? by_longest_rules(source) : by_clusters(source);
  }

 private:
  struct Rule {
    std::size_t length;  // Of the bytes that it replaces.
    std::string_view replacement;
  };

  /// As in SentencePiece, the longest rule applies at each place.
  AlignedText by_longest_rules(AlignedView source) const {
    AlignedText result;
    result.text.reserve(source.text.size());
    for (std::size_t at = 0; at < source.text.size();) {
      const std::string_view rest = source.text.substr(at);
      const std::optional<Rule> rule = find(rest.substr(0, max_token_bytes));
      const std::size_t length = rule ? rule->length : end_of_character(rest, 0);
      if (length < rest.size() && is_continuation(rest[length])) refuse_trie();
      result.text += rule ? rule->replacement : rest.substr(0, length);
      if (source.origins) {
        result.origins.resize(result.text.size(),
                              {source.origins[at].begin, source.origins[at + length - 1].end});
      }
      at += length;
    }
    return result;
  }

  /// As in Hugging Face's library, a grapheme cluster of up to five bytes is looked up whole, and
  /// a longer one character by character.
  AlignedText by_clusters(AlignedView source) const {
    std::string result;
    result.reserve(source.text.size());
    Replaced replaced;
    const auto put = [&](std::string_view old, std::string_view replacement) {
      result += replacement;
      if (source.origins) count_replaced(old, replacement, replaced);
    };
    for (std::string_view text = source.text; !text.empty();) {
      std::string_view cluster = take_grapheme(text);
      if (const auto whole = cluster.size() <= 5 ? find(cluster) : std::nullopt) {
        put(cluster, whole->replacement);
        continue;
      }
      if (cluster.size() == 1) {
        put(cluster, cluster);
        continue;
      }
      while (!cluster.empty()) {
        const std::string_view character = cluster.substr(0, end_of_character(cluster, 0));
        const std::optional<Rule> rule = find(character);
        put(character, rule ? rule->replacement : character);
        cluster.remove_prefix(character.size());
      }
    }
    return aligned_to(source, std::move(result), replaced);
  }

  [[noreturn]] static void refuse_trie() {
    fail(ErrorKind::format, "the tokenizer's precompiled_charsmap has a damaged trie");
  }

  std::uint32_t unit_at(std::size_t index) const {
    if (index >= units_.size()) refuse_trie();
    return units_[index];
  }

  /// The shortest rule that `key` starts with, or the longest one. A unit has its byte in bits 0 to
  /// 7, in bit 8 whether a rule ends there, and from bit 10 on the offset to its children, which
  /// bit 9 scales by 256. A unit with bit 31 is a leaf, and holds the place of a replacement.
  std::optional<Rule> find(std::string_view key) const {
    constexpr std::uint32_t leaf = 1U << 31;
    const auto offset_in = [](std::uint32_t unit) { return unit >> 10 << (unit & 0x200 ? 8 : 0); };
    std::uint32_t index = offset_in(units_[0]);
    std::optional<Rule> found;
    for (std::size_t length = 1; length <= key.size(); ++length) {
      const auto byte = static_cast<unsigned char>(key[length - 1]);
      if (byte == 0) break;
      index ^= byte;
      const std::uint32_t unit = unit_at(index);
      if ((unit & (leaf | 0xFF)) != byte) break;
      index ^= offset_in(unit);
      if (unit & 0x100) found = {length, replacement_at(unit_at(index) & ~leaf)};
      if (found && !takes_longest_) break;
    }
    return found;
  }

  std::string_view replacement_at(std::size_t start) const {
    if (start > replacements_.size() || is_continuation(replacements_[start])) refuse_trie();
    const std::string_view replacement = replacements_.c_str() + start;
    if (replacement.size() > max_token_bytes) refuse_trie();
    return replacement;
  }

  bool takes_longest_;
  std::vector<std::uint32_t> units_;
  std::string replacements_;
};

}  // namespace

Normalizer read_precompiled(const Json& description) {
  // No tokenizer.json has this flag. It is set for a .model file that stands alone.
  const bool takes_longest = description["as_in_sentencepiece"].flag(false);
  return CharacterMap(description["precompiled_charsmap"], takes_longest);
}

}  // namespace weft::models
