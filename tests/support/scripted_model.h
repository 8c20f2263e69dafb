// A way to make any model say a given text.

#pragma once

#include <cmath>

#include <weft/models/generation.h>
#include <weft/ops.h>

namespace weft::test {

/// A mask that allows only these tokens, in turn, and then only 0, the tiny models' stop token.
inline models::LogitsMask saying(models::Tokens script) {
  script.push_back(0);
  return [script](const models::Tokens& generated, const Tensor& logits) {
    return masked_fill(logits, arange(logits.numel()) != script.at(generated.size()), -INFINITY);
  };
}

}  // namespace weft::test
