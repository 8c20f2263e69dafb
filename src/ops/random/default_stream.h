#pragma once

#include <cstdint>

#include <weft/tensor.h>

// What sets the default generator apart from the others: a child of fork() gets a seed of its own,
// and so does the dropout of each rank.

namespace weft::default_stream {

/// The default generator's seed and count of draws, as i64[2].
Tensor state();

/// Tells that a generator's state has been set. If it is the default one, forks are numbered anew,
/// so that the same seed gives the same children.
void note_restart(const Tensor& state);

/// The seed of a dropout mask that is drawn from `state`, whose own seed is `seed`.
std::uint64_t dropout_seed(const Tensor& state, std::uint64_t seed);

}  // namespace weft::default_stream
