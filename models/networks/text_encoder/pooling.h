// From the states of tokens to one for each text, in padded and packed batches alike.

#pragma once

#include <cstdint>

#include <weft/tensor.h>

namespace weft::models::text_encoder {

/// Where the tokens of a batch belong. Each tensor is i64, with an entry for each token and for
/// each place of padding.
struct TokenPlaces {
  /// For a batch with a text in each row. `is_token` is bool, [batch, length].
  static TokenPlaces in_rows(const Tensor& is_token);

  std::int64_t texts = 0;
  Tensor text;      ///< From 0. It is `texts` at the padding.
  Tensor position;  ///< Within the text, from 0.
  Tensor length;    ///< Of the text.
};

enum class Pooling : std::uint8_t {
  first,
  max,
  mean,
  sum_over_root,  ///< The sum, divided by the square root of the length.
  weighted_mean,  ///< The weights rise with the position: 1, 2, 3...
  last,
};

/// From [batch, length, width] to f32 [texts, width]. A text without tokens gets zeros.
Tensor pool(const Tensor& states, const TokenPlaces& places, Pooling pooling);

}  // namespace weft::models::text_encoder
