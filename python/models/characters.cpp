#include "models/characters.h"

#include <algorithm>
#include <array>
#include <string>

#include <weft/error.h>

namespace weft::python {
namespace {

bool starts_character(char byte) { return (byte & 0xC0) != 0x80; }

/// Counts the characters before offsets of a text. It walks from each offset to the next, which is
/// mostly near.
class CharacterCounter {
 public:
  explicit CharacterCounter(std::string_view text) : text_(text) {}

  models::TextRange operator()(models::TextRange bytes) {
    const std::size_t begin = before(bytes.first);
    return {begin, before(bytes.second)};
  }

 private:
  std::size_t before(std::size_t offset) {
    for (; offset_ < std::min(offset, text_.size()); ++offset_)
      count_ += starts_character(text_[offset_]) ? 1 : 0;
    while (offset_ > offset) count_ -= starts_character(text_[--offset_]) ? 1 : 0;
    return count_;
  }

  std::string_view text_;
  std::size_t offset_ = 0;
  std::size_t count_ = 0;
};

}  // namespace

TextRanges in_bytes(TextRanges ranges, std::string_view text) {
  if (ranges.empty()) return ranges;
  std::vector<std::size_t> offsets;
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (starts_character(text[at])) offsets.push_back(at);
  }
  offsets.push_back(text.size());
  for (auto& [begin, end] : ranges) {
    if (std::max(begin, end) >= offsets.size()) {
      throw Error(ErrorKind::argument, "plain_ranges leaves a text of " +
                                           std::to_string(offsets.size() - 1) + " characters");
    }
    begin = offsets[begin];
    end = offsets[end];
  }
  return ranges;
}

TextRanges in_characters(TextRanges ranges, std::string_view text) {
  CharacterCounter counter(text);
  for (models::TextRange& range : ranges) range = counter(range);
  return ranges;
}

void offsets_to_characters(models::Encoding& encoding, std::string_view first,
                           std::string_view second) {
  std::array counters = {CharacterCounter(first), CharacterCounter(second)};
  const auto convert = [&](models::Encoding& window) {
    for (std::size_t i = 0; i < window.offsets.size(); ++i) {
      if (const std::int64_t text = window.sequence_ids[i]; text >= 0)
        window.offsets[i] = counters[text](window.offsets[i]);
    }
  };
  convert(encoding);
  std::ranges::for_each(encoding.overflowing, convert);
}

}  // namespace weft::python
