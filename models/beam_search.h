#pragma once

#include <optional>
#include <vector>

#include "continuation.h"

namespace weft::models {

/// Follows the most likely continuations of one text, as transformers' beam search does. Each beam
/// has a row of the caller's KV cache. When the search ends, the text accepts the best one's
/// tokens.
class BeamSearch {
 public:
  /// Only the first row needs to hold the prompt.
  explicit BeamSearch(Continuation& text);

  /// A beam has branched, so the caller must copy one row of its cache over another.
  struct Fork {
    std::int64_t from;
    std::int64_t to;
  };

  /// Takes the logits after each row's tokens, [beams, vocabulary] on the CPU.
  std::vector<Fork> advance(const Tensor& logits);
  /// The token that each row reads next.
  Tokens newest() const;

 private:
  struct Beam {
    Tokens tokens;  ///< With the prompt.
    float score;
  };
  struct Candidate {
    float score;
    std::int64_t row;
    std::int64_t token;
  };

  std::vector<Candidate> best_candidates(const Tensor& logits) const;
  Beam extended(const Candidate& candidate) const;
  float per_length(float score, std::int64_t length) const;
  void add_finished(const Candidate& candidate);
  bool may_improve(float best_score) const;
  std::vector<Fork> follow(const std::vector<Candidate>& chosen);
  void finish();

  Continuation* text_;
  std::size_t width_;
  std::int64_t length_ = 0;                // The new tokens of each beam.
  std::vector<std::optional<Beam>> rows_;  // Too few allowed tokens leave rows without a beam.
  std::vector<Beam> finished_;             // The best comes first.
};

}  // namespace weft::models
