#pragma once

#include <cstdint>
#include <vector>

#include "plan/graph.h"

namespace weft::plan {

/// The memory plan of a graph: the offset of each intermediate result, in one block per device. Two
/// share memory only if their live ranges do not overlap.
struct ArenaLayout {
  struct Block {
    Device device;
    std::int64_t bytes;
  };
  struct Place {
    std::size_t block;
    std::int64_t offset;
  };

  explicit ArenaLayout(const Graph& graph);

  std::int64_t bytes() const;

  std::vector<Block> blocks;
  BufferMap<Place> places;
};

}  // namespace weft::plan
