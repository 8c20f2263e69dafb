#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace weft::models {

/// Cuts a text that comes in pieces before the first stop string that it completes, or the longest
/// of several that end at one place. The result does not depend on where the pieces end.
class StopStrings {
 public:
  /// Each must be UTF-8, and not empty.
  explicit StopStrings(const std::vector<std::string>& strings);

  /// Takes a further piece, and gives the text that is now known to be before any stop string.
  std::string put(std::string_view piece);
  /// What is still held back, since it is the start of a stop string.
  const std::string& held() const { return held_; }
  bool is_found() const { return is_found_; }

 private:
  /// A search by Knuth, Morris and Pratt's method, which looks at each byte of the text once.
  struct Search {
    /// The length of the match after a further byte, if it was `length` before.
    std::size_t advanced(std::size_t length, char byte) const;

    std::string wanted;
    /// For each length of a match, that of its longest proper suffix that starts `wanted`.
    std::vector<std::size_t> fallbacks;
    std::size_t matched = 0;
  };

  std::vector<Search> searches_;
  std::string held_;
  bool is_found_ = false;
};

}  // namespace weft::models
