#pragma once

#include "seq2seq/network.h"

namespace weft::models::seq2seq {

/// BART with a head for labels: the decoder reads the text too, and the head takes its state at the
/// last end-of-text token.
class BartClassifier : public nn::Module {
 public:
  /// It is frozen, in eval mode. A new head has random weights.
  BartClassifier(const Json& config, const Source& source, const ModelOptions& options,
                 std::int64_t labels, bool has_new_head);

  /// From ids of [batch, length], padded on the right, to logits of [batch, labels]. `is_token` is
  /// bool, or undefined.
  Tensor operator()(const Tensor& ids, const Tensor& is_token, bool is_inference) const;

  std::int64_t max_length() const { return network_.s.encoder.max_length; }

 private:
  BartClassifier(const Network& network, const Json& config, std::int64_t labels);

  Network network_;
  nn::Linear dense_;
  nn::Linear output_;
  std::int64_t end_token_;
  double dropout_;
};

}  // namespace weft::models::seq2seq
