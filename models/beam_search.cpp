#include "beam_search.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <tuple>

#include <weft/ops/activation.h>
#include <weft/ops/sort.h>

#include "fail.h"

namespace weft::models {

BeamSearch::BeamSearch(Continuation& text)
    : text_(&text), width_(*text.options().search.beams), rows_(width_) {
  rows_[0] = Beam{text.tokens(), 0};
}

std::vector<BeamSearch::Fork> BeamSearch::advance(const Tensor& logits) {
  const std::vector<Candidate> candidates = best_candidates(logits);
  ++length_;
  std::vector<Candidate> running;
  for (std::size_t rank = 0; rank < candidates.size(); ++rank) {
    const bool ends = length_ == text_->most_new_tokens() ||
                      std::ranges::count(*text_->options().stop_tokens, candidates[rank].token) > 0;
    if (ends && rank < width_) add_finished(candidates[rank]);
    if (!ends && running.size() < width_) running.push_back(candidates[rank]);
  }
  if (!running.empty() && may_improve(running[0].score)) return follow(running);
  finish();
  return {};
}

Tokens BeamSearch::newest() const {
  Tokens tokens;
  for (const std::optional<Beam>& beam : rows_) tokens.push_back(beam ? beam->tokens.back() : 0);
  return tokens;
}

std::vector<BeamSearch::Candidate> BeamSearch::best_candidates(const Tensor& logits) const {
  // So many leave a candidate for each row, even if every beam's stop tokens are among them.
  const auto wanted =
      static_cast<std::int64_t>((1 + text_->options().stop_tokens->size()) * width_);
  const Tensor log_probabilities = log_softmax(logits.to(DType::f32), 1);
  std::vector<Candidate> candidates;
  for (std::int64_t row = 0; row < std::ssize(rows_); ++row) {
    const std::optional<Beam>& beam = rows_[row];
    if (!beam) continue;
    const Tensor allowed = text_->adjusted(beam->tokens, log_probabilities.select(0, row));
    const auto [values, indices] = topk(allowed, std::min(wanted, allowed.numel()));
    const std::vector<float> scores = values.to_vector<float>();
    const Tokens tokens = indices.to_vector<std::int64_t>();
    if (!(scores[0] < INFINITY))
      fail(ErrorKind::arithmetic, "the highest logit is {}", std::abs(scores[0]));
    for (std::size_t i = 0; i < scores.size() && scores[i] > -INFINITY; ++i)
      candidates.push_back({beam->score + scores[i], row, tokens[i]});
  }
  std::ranges::sort(candidates, {}, [](const Candidate& one) {
    return std::tuple(-one.score, one.row, one.token);
  });
  return candidates;
}

BeamSearch::Beam BeamSearch::extended(const Candidate& candidate) const {
  Beam beam = {rows_[candidate.row].value().tokens, candidate.score};
  beam.tokens.push_back(candidate.token);
  return beam;
}

float BeamSearch::per_length(float score, std::int64_t length) const {
  return score / static_cast<float>(std::pow(length, *text_->options().search.length_penalty));
}

void BeamSearch::add_finished(const Candidate& candidate) {
  Beam beam = extended(candidate);
  beam.score = per_length(beam.score, length_);
  const auto place = std::ranges::upper_bound(finished_, beam.score, std::greater(), &Beam::score);
  finished_.insert(place, std::move(beam));
  if (finished_.size() > width_) finished_.pop_back();
}

bool BeamSearch::may_improve(float best_score) const {
  if (finished_.size() < width_) return true;
  const TokenSearchOptions& search = text_->options().search;
  if (search.early_stopping == EarlyStopping::at_once) return false;
  // A score is negative, so with a positive penalty it is best at the greatest length.
  const bool waits = search.early_stopping == EarlyStopping::never && search.length_penalty > 0;
  return per_length(best_score, waits ? text_->most_new_tokens() : length_) >
         finished_.back().score;
}

// A beam's first continuation stays in its row, which so needs no copy and is never overwritten.
std::vector<BeamSearch::Fork> BeamSearch::follow(const std::vector<Candidate>& chosen) {
  std::vector<std::optional<Beam>> next(width_);
  std::vector<Candidate> branches;
  for (const Candidate& candidate : chosen) {
    if (next[candidate.row]) {
      branches.push_back(candidate);
    } else {
      next[candidate.row] = extended(candidate);
    }
  }
  std::vector<Fork> forks;
  std::int64_t free = 0;
  for (const Candidate& branch : branches) {
    while (next[free]) ++free;
    next[free] = extended(branch);
    forks.push_back({branch.row, free});
  }
  rows_ = std::move(next);
  return forks;
}

void BeamSearch::finish() {
  if (finished_.empty()) fail(ErrorKind::arithmetic, "every token is masked: all logits are -inf");
  const Tokens& best = finished_[0].tokens;
  // A stop string or a callback may end the text before its last token.
  while (!text_->is_finished()) text_->accept(best[text_->tokens().size()]);
}

}  // namespace weft::models
