#pragma once

#include <span>
#include <vector>

#include "networks/text_encoder/plans.h"

namespace weft::models {

/// The windows in which long texts are read, with the logits of their tokens.
class Windows {
 public:
  /// Runs each encoding and its `overflowing` ones, all packed together.
  Windows(std::vector<Encoding> texts, const text_encoder::Plans& plans);

  /// A text's windows, from its start to its end.
  std::span<const Encoding> tokens_of(std::size_t text) const;
  /// Each is finite, f32 and on the CPU: [tokens, outputs].
  std::span<const Tensor> logits_of(std::size_t text) const;

 private:
  std::vector<Encoding> tokens_;
  std::vector<Tensor> logits_;
  std::vector<std::size_t> starts_;  // Of each text's windows, and the end of the last.
};

}  // namespace weft::models
