// Runs a network on any number of texts, in packed batches and through a bounded number of plans.

#pragma once

#include <functional>
#include <vector>

#include <weft/compile.h>
#include <weft/models/tokenizer.h>

#include "networks/text_encoder/network.h"
#include "networks/text_encoder/packing.h"
#include "networks/text_encoder/pooling.h"

namespace weft::models::text_encoder {

/// Threads may use it at once. It uses no dropout, and its results are not tracked.
class Plans {
 public:
  /// The network must outlive it.
  explicit Plans(const Network& network);

  /// Makes a row for each text of a batch from its states, [rows, length, width].
  using Summarize = std::function<Tensor(const Tensor& states, const TokenPlaces& places)>;

  /// The rows of all texts, in their order. Only their ids and types are read.
  Tensor for_texts(const std::vector<Encoding>& texts, const Summarize& summarize) const;
  /// For each text, the head's logits for its tokens: f32 on the CPU, [tokens, outputs].
  std::vector<Tensor> token_logits(const std::vector<Encoding>& texts) const;

  PlanCache cache() const { return states_.cache(); }

 private:
  std::vector<PackedBatch> batches_of(const std::vector<Encoding>& texts) const;
  Tensor run(const PackedBatch& batch, const std::vector<Encoding>& texts) const;
  void for_each(std::int64_t batches, const std::function<void(std::int64_t)>& visit) const;

  const Network& network_;
  Compiled<Tensor> states_;
};

}  // namespace weft::models::text_encoder
