#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include <weft/tensor.h>

namespace weft::models::transformer {

/// YaRN slows only the pairs that turn few times within the original length.
struct YarnRamp {
  double fast_turns = 32;  ///< Pairs with more turns keep their speed.
  double slow_turns = 1;   ///< Those with fewer are slowed by the whole factor.
  bool rounds = true;      ///< The ramp starts and ends at whole pairs.
};

/// A rotary embedding, with its scaling for texts that are longer than the original length.
struct RopeSettings {
  std::int64_t features = 0;  ///< How many of a head's turn. 0 without a rotary embedding.
  double base = 10000;
  std::int64_t original_length = 0;
  /// Slows all pairs down, unless one of the next two says otherwise.
  double factor = 1;
  std::optional<YarnRamp> yarn = {};
  /// Past the original length the base grows with the text, at a rate that the factor sets.
  bool is_dynamic = false;
  /// Each slows one pair down, as Llama 3 and LongRoPE do. There may be none.
  std::vector<float> divisors = {};
  /// LongRoPE takes these instead, for the whole of a text that is longer than the original length.
  std::vector<float> long_divisors = {};
  /// Multiplies the features that turn, of both queries and keys.
  double gain = 1;

  /// The angle of a pair at position 1, without scaling.
  double plain_frequency(std::int64_t pair) const;
  /// The original length times the factor.
  std::int64_t stretched_length() const;
};

/// The gain that YaRN has unless a model says otherwise.
double yarn_gain(double factor, double strength = 1);

class Rope {
 public:
  Rope(RopeSettings settings, bool is_interleaved);

  /// Those for the newest tokens of texts with these lengths, on their device: one tensor for each
  /// text, or one for all.
  Tensors frequencies(const Tensor& text_lengths) const;

  /// Turns [texts, heads, length, features] by `positions`, [texts or 1, length]. It applies no
  /// gain.
  Tensor turn(const Tensor& x, const Tensor& positions, const Tensors& frequencies) const;

 private:
  Tensor frequencies_for(const Tensor& text_length) const;

  RopeSettings settings_;
  bool is_interleaved_;
  // These are no buffers of a module, since they must stay f32 when that is converted.
  Tensor frequencies_;
  Tensor long_frequencies_;  // Only LongRoPE has them.
  Tensor dynamic_powers_;    // Of the stretch, for each pair. Only dynamic scaling has them.
};

/// Reorders an axis of heads with `head_features` each, so that the features i and i + half of a
/// head become neighbours.
Tensor interleave_pairs(const Tensor& x, std::int64_t axis, std::int64_t head_features);

}  // namespace weft::models::transformer
