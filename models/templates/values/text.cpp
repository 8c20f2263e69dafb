#include "templates/values/text.h"

#include <algorithm>

#include "templates/values/value.h"
#include "text/unicode.h"

namespace weft::models::jinja {

void Text::append(std::string_view bytes, bool is_untrusted) {
  const std::size_t start = bytes_.size();
  bytes_ += bytes;
  is_all_ascii_ = is_all_ascii_ && std::all_of(bytes.begin(), bytes.end(), is_ascii);
  if (is_untrusted && !bytes.empty()) distrust(start, bytes_.size());
}

void Text::append(const Value& string) {
  const std::size_t start = bytes_.size();
  bytes_ += string.view();
  is_all_ascii_ = is_all_ascii_ && string.is_all_ascii();
  for (std::size_t offset = 0; offset < string.size();) {
    spend(1);
    const Run run = string.run_at(offset);
    if (run.is_untrusted) distrust(start + offset, start + run.end);
    offset = run.end;
  }
}

void Text::append_repeated(const Value& string, std::size_t count) {
  if (string.view().empty()) return;
  for (; count > 0; --count) append(string);
}

Text::Run Text::run_at(std::size_t offset) const {
  const auto next =
      std::partition_point(untrusted_.begin(), untrusted_.end(),
                           [&](const Range& range) { return range.second <= offset; });
  if (next == untrusted_.end()) return {bytes_.size(), false};
  return next->first <= offset ? Run{next->second, true} : Run{next->first, false};
}

void Text::distrust(std::size_t begin, std::size_t end) {
  if (!untrusted_.empty() && untrusted_.back().second == begin) {
    untrusted_.back().second = end;
  } else {
    untrusted_.emplace_back(begin, end);
  }
}

}  // namespace weft::models::jinja
