#pragma once

#include <utility>

#include "text/stages.h"

namespace weft::models {

/// The bytes of a text in which no control token may be found.
class PlainRanges {
 public:
  using Range = std::pair<std::size_t, std::size_t>;

  PlainRanges() = default;
  /// It checks what a user gave as `EncodeOptions::plain_ranges`.
  PlainRanges(const std::vector<Range>& ranges, std::string_view text);

  bool empty() const { return ranges_.empty(); }
  bool overlap(std::size_t begin, std::size_t end) const;

  /// The ranges within `part`, which is a view into their `text`, counted from its start.
  PlainRanges within(std::string_view part, std::string_view text) const;
  /// The ranges of `normal`, which is what `normalize` makes of their `text`.
  PlainRanges normalized(std::string_view text, std::string_view normal,
                         const Normalizer& normalize) const;

 private:
  /// None that was added before starts later.
  void add(std::size_t begin, std::size_t end);
  std::vector<Range>::const_iterator first_ending_after(std::size_t offset) const;

  std::vector<Range> ranges_;  // In order, and neither empty nor adjacent.
};

}  // namespace weft::models
