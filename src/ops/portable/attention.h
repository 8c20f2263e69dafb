// Scaled dot-product attention by blocks, in memory that is linear in the lengths.

#pragma once

#include <weft/tensor.h>

namespace weft::portable {

/// The operands are [batch..., heads, length, features], and none is empty. The key heads divide
/// the query heads. The mask may be undefined, and broadcasts to the scores.
struct Attention {
  /// Whether the head dimension is small enough for the kernels, whose tiles hold whole rows of the
  /// operands.
  bool fits_tiles() const;

  Tensor query;
  Tensor key;
  Tensor value;
  Tensor mask;
  double scale;
  bool causal;
};

/// `statistics` are as for `cpu::attend`.
void attend(const Attention& problem, const Tensor& output, const Tensor& statistics);

/// Fills `gradients` with those of the query, the key and the value.
void attend_backward(const Attention& problem, const Tensor& output, const Tensor& statistics,
                     const Tensor& output_gradient, const Tensors& gradients);

}  // namespace weft::portable
