#include "plan/arena.h"

#include <algorithm>
#include <map>

#include "core/arithmetic.h"
#include "core/fail.h"

namespace weft::plan {
namespace {

/// The alignment that GPUs need for a buffer. It is also a whole number of cache lines.
constexpr std::int64_t alignment = 256;
/// Far above any memory, and low enough that sums of two do not overflow.
constexpr std::int64_t most_bytes = std::int64_t{1} << 56;

/// The byte ranges of the live buffers, as a map from start to end.
using Taken = std::map<std::int64_t, std::int64_t>;

std::int64_t first_gap(const Taken& taken, std::int64_t bytes) {
  std::int64_t start = 0;
  for (const auto& [begin, end] : taken) {
    if (begin - start >= bytes) break;
    start = end;
  }
  return start;
}

}  // namespace

ArenaLayout::ArenaLayout(const Graph& graph) {
  const Usage usage(graph);
  std::unordered_map<Buffer, const Step*> last_uses;
  for (const Step& step : graph.steps) {
    for (const Tensor& operand : step.operands()) last_uses[buffer_of(operand)] = &step;
  }

  std::vector<Taken> taken;
  for (const Step& step : graph.steps) {
    for (const Tensor& output : step.out) {
      const Buffer buffer = buffer_of(output);
      if (usage.is_output(buffer)) continue;
      const std::size_t block =
          std::ranges::find(blocks, output.device(), &Block::device) - blocks.begin();
      if (block == blocks.size()) blocks.push_back({output.device(), 0});
      taken.resize(blocks.size());
      if (buffer->bytes > most_bytes - blocks[block].bytes) {
        fail(ErrorKind::out_of_memory, "out of memory: the plan has no room for {}", output.spec());
      }
      const std::int64_t bytes =
          std::max<std::int64_t>(ceil_div(buffer->bytes, alignment), 1) * alignment;
      const std::int64_t offset = first_gap(taken[block], bytes);
      taken[block][offset] = offset + bytes;
      blocks[block].bytes = std::max(blocks[block].bytes, offset + bytes);
      places[buffer] = {block, offset};
    }
    for (const Tensor& operand : step.operands()) {
      const auto place = places.find(buffer_of(operand));
      if (place == places.end() || last_uses[place->first] != &step) continue;
      taken[place->second.block].erase(place->second.offset);
    }
  }
}

std::int64_t ArenaLayout::bytes() const {
  std::int64_t sum = 0;
  for (const Block& block : blocks) sum += block.bytes;
  return sum;
}

}  // namespace weft::plan
