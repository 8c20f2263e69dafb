#include "plan/arena.h"

#include <algorithm>

#include "core/arithmetic.h"
#include "core/fail.h"
#include "plan/free_list.h"

namespace weft::plan {
namespace {

/// The alignment that GPUs need for a buffer. It is also a whole number of cache lines.
constexpr std::int64_t alignment = 256;
/// Far above any memory, and low enough that sums of two do not overflow.
constexpr std::int64_t most_bytes = std::int64_t{1} << 56;

std::int64_t aligned_bytes(Buffer buffer) {
  return std::max<std::int64_t>(ceil_div(buffer->bytes, alignment), 1) * alignment;
}

}  // namespace

ArenaLayout::ArenaLayout(const Graph& graph) {
  const Usage usage(graph);
  std::vector<FreeList> free_lists;  // One for each block.
  Buffers released;
  places.reserve(graph.steps.size());
  for (int position = 0; position < std::ssize(graph.steps); ++position) {
    const Step& step = graph.steps[position];
    for (const Tensor& output : step.out) {
      const Buffer buffer = buffer_of(output);
      if (usage.is_output(buffer)) continue;
      const std::size_t block =
          std::ranges::find(blocks, output.device(), &Block::device) - blocks.begin();
      if (block == blocks.size()) {
        blocks.push_back({output.device(), 0});
        free_lists.emplace_back(2 * most_bytes);
      }
      if (buffer->bytes > most_bytes - blocks[block].bytes) {
        fail(ErrorKind::out_of_memory, "out of memory: the plan has no room for {}", output.spec());
      }
      const std::int64_t offset = free_lists[block].take(aligned_bytes(buffer));
      blocks[block].bytes = std::max(blocks[block].bytes, offset + aligned_bytes(buffer));
      places[buffer] = {block, offset};
    }
    for (const Tensors* operands : {&step.in, &step.out}) {
      for (const Tensor& operand : *operands) {
        const Buffer buffer = buffer_of(operand);
        const Place* place = places.find(buffer);
        if (!place || usage.last_use(buffer) != position || !released.insert(buffer)) continue;
        free_lists[place->block].release(place->offset, place->offset + aligned_bytes(buffer));
      }
    }
  }
}

std::int64_t ArenaLayout::bytes() const {
  std::int64_t sum = 0;
  for (const Block& block : blocks) sum += block.bytes;
  return sum;
}

}  // namespace weft::plan
