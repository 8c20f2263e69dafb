#pragma once

#include <cstdint>

#include <weft/tile.h>

#include "core/arithmetic.h"

// For kernels in which each element of a one-dimensional tile, a lane, handles one element of a
// tensor. Neighbouring lanes handle neighbouring elements.

namespace weft::portable {

inline constexpr std::int64_t lanes_per_block = 256;

/// The grid that has at least `count` lanes.
inline Shape lane_grid(std::int64_t count) { return {ceil_div(count, lanes_per_block)}; }

inline tile::Value first_lane() { return tile::block_id(0) * lanes_per_block; }

/// The numbers of this block's lanes within the grid.
inline tile::Value lane_numbers() { return first_lane() + tile::arange(lanes_per_block); }

}  // namespace weft::portable
