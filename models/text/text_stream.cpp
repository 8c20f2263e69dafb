// A token's text may depend on those before it. So the new text is what further tokens add to the
// text of the last ones that were given out.

#include <weft/models/tokenizer.h>

#include <algorithm>

#include "text/unicode.h"

namespace weft::models {

TextStream::TextStream(Tokenizer tokenizer, const Tokens& prompt, const DecodeOptions& options)
    : tokenizer_(std::move(tokenizer)), options_(options), window_(prompt), given_(prompt.size()) {}

std::string TextStream::put(std::int64_t token) {
  tokenizer_.decode({token});  // One that is refused must not stay.
  window_.push_back(token);
  return take_new_text(true);
}

std::string TextStream::finish() { return take_new_text(false); }

std::string TextStream::take_new_text(bool waits) {
  const auto fresh = window_.begin() + static_cast<std::ptrdiff_t>(given_);
  const std::string before = tokenizer_.decode({window_.begin(), fresh}, options_);
  const std::string all = tokenizer_.decode(window_, options_);
  if (all == before || (waits && all.ends_with(replacement_character))) return {};
  // A broken character can spoil the bytes before it, which have been given out already.
  std::string text = all.starts_with(before) ? all.substr(before.size())
                                             : tokenizer_.decode({fresh, window_.end()}, options_);
  window_.erase(window_.begin(), fresh);
  given_ = window_.size();
  return text;
}

}  // namespace weft::models
