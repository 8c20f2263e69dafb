#include "tasks/windows.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "tasks/parts.h"

namespace weft::models {
namespace {

std::size_t first_offset(const Encoding& window) {
  const auto last_sequence = std::ranges::max_element(window.sequence_ids);
  return window.offsets[last_sequence - window.sequence_ids.begin()].first;
}

}  // namespace

Windows::Windows(std::vector<Encoding> texts, const text_encoder::Plans& plans) {
  for (Encoding& text : texts) {
    starts_.push_back(tokens_.size());
    std::vector<Encoding> further = std::exchange(text.overflowing, {});
    // A tokenizer that truncates on the left gives the end of the text first.
    const bool is_reversed = !further.empty() && first_offset(further.back()) < first_offset(text);
    tokens_.push_back(std::move(text));
    std::ranges::move(further, std::back_inserter(tokens_));
    if (is_reversed) std::ranges::reverse(std::span(tokens_).subspan(starts_.back()));
  }
  starts_.push_back(tokens_.size());
  logits_ = plans.token_logits(tokens_);
  for (const Tensor& each : logits_) require_finite_logits(each);
}

std::span<const Encoding> Windows::tokens_of(std::size_t text) const {
  return std::span(tokens_).subspan(starts_[text], starts_[text + 1] - starts_[text]);
}

std::span<const Tensor> Windows::logits_of(std::size_t text) const {
  return std::span(logits_).subspan(starts_[text], starts_[text + 1] - starts_[text]);
}

}  // namespace weft::models
