#pragma once

#include <cstdint>

#include <weft/tensor.h>

namespace weft::cpu {

/// The random bits of one call of an op: Philox 4x32-10 (Salmon et al., 2011), with `seed` as the
/// key and `number` as the upper half of the counter. The lower half numbers blocks of four words.
struct Draw {
  std::uint64_t seed;
  std::uint64_t number;
};

/// Writes the four words of each of `count` blocks, on the calling thread.
void philox(std::uint32_t* words, Draw draw, std::uint64_t first_block, std::int64_t count);

// These fill a contiguous tensor. An element depends only on the draw and on its own position.

/// Multiples of 2^-digits in [0, 1), where the dtype has that many digits.
void fill_uniform(const Tensor& out, Draw draw);
void fill_normal(const Tensor& out, Draw draw);
/// Integers in [low, high).
void fill_integers(const Tensor& out, Draw draw, std::int64_t low, std::int64_t high);
/// 0 with the probability `p`, and otherwise 1 / (1 - p).
void fill_dropout_mask(const Tensor& out, Draw draw, double p);

}  // namespace weft::cpu
