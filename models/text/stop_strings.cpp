#include "text/stop_strings.h"

#include <algorithm>

#include "fail.h"
#include "text/unicode.h"

namespace weft::models {

std::size_t StopStrings::Search::advanced(std::size_t length, char byte) const {
  while (length > 0 && wanted[length] != byte) length = fallbacks[length];
  return wanted[length] == byte ? length + 1 : 0;
}

StopStrings::StopStrings(const std::vector<std::string>& strings) {
  for (const std::string& wanted : strings) {
    if (wanted.empty()) fail(ErrorKind::argument, "a stop string is empty");
    if (valid_length(wanted) < wanted.size())
      fail(ErrorKind::argument, "a stop string is not UTF-8");
    Search& search = searches_.emplace_back();
    search.wanted = wanted;
    search.fallbacks.resize(wanted.size());
    for (std::size_t length = 2; length < wanted.size(); ++length)
      search.fallbacks[length] = search.advanced(search.fallbacks[length - 1], wanted[length - 1]);
  }
}

std::string StopStrings::put(std::string_view piece) {
  std::size_t undecided = held_.size();
  for (std::size_t at = 0; at < piece.size() && !is_found_; ++at) {
    held_ += piece[at];
    undecided = 0;
    std::size_t found = 0;
    for (Search& search : searches_) {
      search.matched = search.advanced(search.matched, piece[at]);
      undecided = std::max(undecided, search.matched);
      if (search.matched == search.wanted.size()) found = std::max(found, search.matched);
    }
    if (found > 0) {
      is_found_ = true;
      held_.resize(held_.size() - found);
      undecided = 0;
    }
  }
  std::string ready = held_.substr(0, held_.size() - undecided);
  held_.erase(0, ready.size());
  return ready;
}

}  // namespace weft::models
