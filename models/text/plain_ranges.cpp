#include "text/plain_ranges.h"

#include <algorithm>

#include "fail.h"
#include "text/unicode.h"

namespace weft::models {

PlainRanges::PlainRanges(const std::vector<Range>& ranges, std::string_view text) {
  const auto cuts_character = [&](std::size_t offset) {
    return offset < text.size() && is_continuation(text[offset]);
  };
  for (std::size_t i = 0; i < ranges.size(); ++i) {
    const Range range = ranges[i];
    const auto refuse = [&](std::string_view reason) {
      fail(ErrorKind::argument, "plain_ranges[{}] is [{}, {}), which {}", i, range.first,
           range.second, reason);
    };
    if (range.second < range.first) refuse("ends before it begins");
    if (range.second > text.size()) refuse(fmt::format("leaves a text of {} bytes", text.size()));
    if (i > 0 && range.first < ranges[i - 1].second) refuse("begins before the previous one ends");
    if (cuts_character(range.first) || cuts_character(range.second))
      refuse("cuts a character; the offsets count bytes");
    add(range.first, range.second);
  }
}

bool PlainRanges::overlap(std::size_t begin, std::size_t end) const {
  const auto range = first_ending_after(begin);
  return range != ranges_.end() && range->first < end;
}

PlainRanges PlainRanges::within(std::string_view part, std::string_view text) const {
  const std::size_t begin = part.data() - text.data();
  const std::size_t end = begin + part.size();
  PlainRanges inner;
  for (auto each = first_ending_after(begin); each != ranges_.end() && each->first < end; ++each)
    inner.add(std::max(each->first, begin) - begin, std::min(each->second, end) - begin);
  return inner;
}

// Origins follow Hugging Face's library, where some are off by a character, so they cannot guard a
// range. The text is cut at the ends of the ranges instead, and a piece's normal form is taken to
// be what it adds to that of the text just before it. A normalizer that looks further back could
// shift the result, so a byte stays outside the ranges only if it is the one that its piece gave.
PlainRanges PlainRanges::normalized(std::string_view text, std::string_view normal,
                                    const Normalizer& normalize) const {
  constexpr std::size_t extra_context = 64;
  PlainRanges moved;
  if (empty()) return moved;
  std::size_t context = 0;
  std::size_t begin = 0;
  std::size_t normal_begin = 0;
  std::size_t plain_begin = 0;
  const auto add_piece = [&](std::size_t end, bool is_plain) {
    if (end == begin) return;
    const std::size_t known = normalize({text.substr(context, begin - context)}).text.size();
    const std::string added = normalize({text.substr(context, end - context)}).text.erase(0, known);
    const std::string_view rest = normal.substr(normal_begin);
    if (!is_plain) {
      moved.add(plain_begin, normal_begin);
      plain_begin = normal_begin + (std::ranges::mismatch(added, rest).in1 - added.begin());
    }
    normal_begin += std::min(added.size(), rest.size());
    context = begin - std::min(begin, extra_context);
    while (is_continuation(text[context])) --context;
    begin = end;
  };
  for (const Range& range : ranges_) {
    add_piece(range.first, false);
    add_piece(range.second, true);
  }
  add_piece(text.size(), false);
  moved.add(plain_begin, normal.size());
  return moved;
}

void PlainRanges::add(std::size_t begin, std::size_t end) {
  if (begin == end) return;
  if (!empty() && ranges_.back().second == begin) {
    ranges_.back().second = end;
  } else {
    ranges_.emplace_back(begin, end);
  }
}

std::vector<PlainRanges::Range>::const_iterator PlainRanges::first_ending_after(
    std::size_t offset) const {
  return std::ranges::upper_bound(ranges_, offset, {}, &Range::second);
}

}  // namespace weft::models
