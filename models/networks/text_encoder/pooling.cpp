#include "networks/text_encoder/pooling.h"

#include <weft/ops.h>

namespace weft::models::text_encoder {
namespace {

/// Each token's share in the sum for its text.
Tensor pooling_weights(const TokenPlaces& places, Pooling pooling) {
  if (pooling == Pooling::first) return (places.position == 0).to(DType::f32);
  if (pooling == Pooling::last) return (places.position + 1 == places.length).to(DType::f32);
  const Tensor length = maximum(places.length, 1).to(DType::f32);
  if (pooling == Pooling::mean) return 1 / length;
  if (pooling == Pooling::sum_over_root) return rsqrt(length);
  return (places.position + 1).to(DType::f32) * 2 / (length * (length + 1));
}

}  // namespace

TokenPlaces TokenPlaces::in_rows(const Tensor& is_token) {
  const std::int64_t texts = is_token.size(0);
  const Tensor rows = arange(texts, {DType::i64, is_token.device()}).unsqueeze(1);
  const Tensor counts = is_token.to(DType::i64);
  const Tensor text = where(is_token, rows, texts).flatten();
  const Tensor position = (cumsum(counts, 1) - 1).flatten();
  const Tensor length = sum(counts, 1).unsqueeze(1).expand_as(counts).flatten();
  return {texts, text, position, length};
}

Tensor pool(const Tensor& states, const TokenPlaces& places, Pooling pooling) {
  const Tensor rows = states.flatten(0, 1).to(DType::f32);
  // The padding goes to a last row, which is dropped.
  Tensor pooled = zeros({places.texts + 1, rows.size(1)}, {.device = rows.device()});
  if (pooling == Pooling::max) {
    pooled = scatter_reduce(pooled, 0, places.text.unsqueeze(1).expand_as(rows), rows,
                            ScatterReduction::amax, {.include_self = false});
  } else {
    pooled =
        index_add(pooled, 0, places.text, rows * pooling_weights(places, pooling).unsqueeze(1));
  }
  return pooled.narrow(0, 0, places.texts);
}

}  // namespace weft::models::text_encoder
