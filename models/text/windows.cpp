#include "text/windows.h"

#include <algorithm>

#include "fail.h"

namespace weft::models {
namespace {

using TextLengths = std::array<std::size_t, 2>;

TextLengths kept_lengths(TextLengths lengths, std::size_t room, Truncation truncation) {
  if (lengths[0] + lengths[1] <= room) return lengths;
  if (truncation == Truncation::longest_first) {
    // Where both must be cut, the longer one gets the odd token, and of equal ones the second.
    const std::size_t shorter = lengths[0] > lengths[1] ? 1 : 0;
    lengths[shorter] = std::min(lengths[shorter], room / 2);
    lengths[1 - shorter] = room - lengths[shorter];
    return lengths;
  }
  const std::size_t cut = truncation == Truncation::only_first ? 0 : 1;
  if (const std::size_t other = lengths[1 - cut]; other > 0 && other >= room) {
    fail(ErrorKind::argument,
         "the {} text may not be truncated, and it has {} tokens where max_length leaves {} for "
         "both texts",
         cut == 0 ? "second" : "first", other, room);
  }
  lengths[cut] = room - lengths[1 - cut];
  return lengths;
}

}  // namespace

std::vector<TokenWindow> token_windows(TextLengths lengths, std::size_t room,
                                       const EncodeOptions& options, bool keeps_end) {
  const TextLengths kept = kept_lengths(lengths, room, options.truncation);
  const auto after_skipping = [&](std::size_t text, std::size_t skipped) {
    const std::size_t end = std::min(skipped + kept[text], lengths[text]);
    return keeps_end ? std::pair(lengths[text] - end, lengths[text] - skipped)
                     : std::pair(skipped, end);
  };
  std::vector<TokenWindow> windows = {TokenWindow{after_skipping(0, 0), after_skipping(1, 0)}};
  if (!options.stride || kept == lengths) return windows;

  if (kept[0] < lengths[0] && kept[1] < lengths[1]) {
    fail(ErrorKind::argument,
         "a stride moves through one text, and max_length cuts both; raise it, or choose the "
         "truncation only_first or only_second");
  }
  const std::size_t cut = kept[0] < lengths[0] ? 0 : 1;
  const auto stride = static_cast<std::size_t>(*options.stride);
  if (stride >= kept[cut]) {
    fail(ErrorKind::argument, "stride is {}, and must be less than the {} tokens that a window has",
         stride, kept[cut]);
  }
  for (std::size_t skipped = 0; skipped + kept[cut] < lengths[cut];) {
    skipped += kept[cut] - stride;
    TokenWindow next = windows[0];
    next[cut] = after_skipping(cut, skipped);
    windows.push_back(next);
  }
  return windows;
}

}  // namespace weft::models
