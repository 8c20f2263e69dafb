// The interpreter for kernels in which each block works on a single row, as norms and softmax do.
//
// One such block alone would spend as long on dispatching instructions, and on the latency of its
// scalar operations, as on its row. So up to 16 blocks run each instruction together. A scalar
// value is then a vector, with one lane for each block.
//
// A tile's length is a power of two, so it may reach past the end of the tensors' rows. All
// elements of that tail are equal, so it is computed as one more scalar, and only the part before
// it is stored.

#include <algorithm>
#include <cstring>

#include <weft/threads.h>

#include "core/dtypes.h"
#include "core/tensor_impl.h"
#include "cpu/copy/convert.h"
#include "cpu/elementwise/prefetcher.h"
#include "cpu/scratch.h"
#include "cpu/tiles/access.h"
#include "cpu/tiles/program.h"

namespace weft::cpu {
namespace {

using tile::Opcode;
using tile::ValueId;

/// The bytes of one value's rows, over all blocks that run together. Computed rows should stay in
/// the L1 cache from one instruction to the next. Rows that are only loaded are read once or twice,
/// and the L2 cache will do.
constexpr std::int64_t computed_bytes_at_once = 16 << 10;
constexpr std::int64_t loaded_bytes_at_once = 64 << 10;

bool is_load_or_store(Opcode opcode) { return opcode == Opcode::load || opcode == Opcode::store; }

bool is_reshape_or_broadcast(Opcode opcode) {
  return opcode == Opcode::reshape || opcode == Opcode::broadcast;
}

}  // namespace

/// The length of a row if `RowBatch` can run the kernel, and otherwise 0.
std::int64_t TileProgram::find_row_length() const {
  const std::vector<tile::Instruction>& body = function_.body;
  const auto is_in_memory = [&](ValueId id) {
    while (body[id].opcode == Opcode::reshape) id = body[id].operands[0];
    return steps_[id].count > 1 && body[id].opcode != Opcode::broadcast;
  };
  for (ValueId id = 0; id < std::ssize(body); ++id) {
    const auto& [opcode, type, operands, immediate, shape, axes, tensor, combiner] = body[id];
    const bool is_row = steps_[id].count > 1;
    if (is_row && (shape.back() != largest_count_ || steps_[id].count != largest_count_)) return 0;
    bool fits = group_of(opcode) == tile::OpcodeGroup::input || opcode == Opcode::block_id ||
                opcode == Opcode::size || (is_elementwise(opcode) && opcode != Opcode::check);
    if (is_reshape_or_broadcast(opcode))
      fits = opcode == Opcode::reshape || steps_[operands[0]].count == 1;
    if (opcode == Opcode::reduce) {
      fits = !is_row && combiner != Opcode::mul && is_in_memory(operands[0]);
    }
    if (is_load_or_store(opcode)) {
      const int last_axis = function_.tensors[tensor].dim - 1;
      fits = !is_row || (steps_[operands[last_axis]].is_invariant &&
                         (opcode == Opcode::load || is_in_memory(operands.back())));
    }
    if (!fits) return 0;
  }
  return largest_count_;
}

/// One thread's memory for running several blocks together.
class TileProgram::RowBatch {
 public:
  RowBatch(const TileProgram& program, const tile::Launch& launch)
      : program_(program), launch_(launch), vectors_(body_.size()), states_(body_.size()) {
    const std::int64_t granule_bytes = std::ssize(body_) * (1 + granule) * uniform_bytes;
    if (granule_bytes > std::ssize(inline_memory_)) scratch_ = Scratch<std::byte>(granule_bytes);
    granules_ = scratch_.data() ? scratch_.data() : inline_memory_;
    for (const Tensor& tensor : launch.tensors) {
      const auto* first = static_cast<const std::byte*>(address_of(tensor));
      ends_.push_back(tensor.is_contiguous() ? first + tensor.numel() * size_of(tensor.dtype())
                                             : nullptr);
    }
    std::memset(granules_, 0, body_.size() * uniform_bytes);
    for (ValueId id = 0; id < std::ssize(body_); ++id) {
      const bool renames = is_reshape_or_broadcast(body_[id].opcode);
      states_[id].owner = renames ? states_[body_[id].operands[0]].owner : id;
      vectors_[id] = {vector_of(states_[id].owner), false};
      if (steps_[id].is_invariant) compute_scalar(id);
      if (!steps_[id].is_invariant && !renames) varying_.push_back(id);
      if (is_load_or_store(body_[id].opcode)) add_box(id);
      if (body_[id].opcode == Opcode::reduce) {
        used_length_ = std::max(used_length_, limit_of(id).value_or(program.row_length_));
        length_ = std::max(length_, limit_of(id).value_or(0));
      }
    }
    length_ = std::min(round_up(length_, granule), program.row_length_);
    const bool computes = std::any_of(varying_.begin(), varying_.end(), [&](ValueId id) {
      return steps_[id].count > 1 && is_elementwise(body_[id].opcode) && !steps_[id].is_deferred;
    });
    const std::int64_t bytes = computes ? computed_bytes_at_once : loaded_bytes_at_once;
    most_blocks_ = std::clamp<std::int64_t>(bytes / (length_ * element_size_), 1, granule);
    const auto loops = std::ranges::count_if(varying_, [&](ValueId id) {
      const Opcode opcode = body_[id].opcode;
      return opcode == Opcode::reduce ||
             (steps_[id].count > 1 && opcode != Opcode::load && !steps_[id].is_deferred);
    });
    prefetch_bytes_ = ceil_div(length_ * element_size_, std::max<std::int64_t>(loops, 1));
  }

  std::int64_t most_blocks() const { return most_blocks_; }

  /// Runs `count` consecutive blocks along the grid's first axis.
  void run(const std::array<std::int64_t, 3>& first, std::int64_t count) {
    first_ = first;
    count_ = count;
    prefetcher_.drop_finished();
    for (const ValueId id : varying_) {
      const Opcode opcode = body_[id].opcode;
      states_[id].is_broadcast = false;
      if (opcode == Opcode::load) {
        load(id);
      } else if (opcode == Opcode::store) {
        store(id);
      } else if (opcode == Opcode::reduce) {
        reduce(id);
      } else {
        if (steps_[id].count == 1 || has_tails()) compute_scalar(id);
        if (steps_[id].count > 1 && !steps_[id].is_deferred) compute_rows(id);
      }
    }
  }

 private:
  using EachBlock = std::array<Block, granule>;
  using Starts = std::array<std::byte*, granule>;

  struct ValueState {
    ValueId owner;      ///< The value that this one aliases, or itself.
    int box;            ///< For a load or a store, its position in `boxes_`.
    bool is_broadcast;  ///< For a scalar, whether `rows` is up to date.
    EachBlock rows;
  };

  bool has_tails() const { return length_ < program_.row_length_; }

  /// How many elements a reduction takes, if it has a limit.
  std::optional<std::int64_t> limit_of(ValueId reduction) const {
    const auto& operands = body_[reduction].operands;
    if (operands.size() == 1) return {};
    const auto* limit = static_cast<const std::int64_t*>(vectors_[operands[1]].data());
    return std::clamp<std::int64_t>(*limit, 0, program_.row_length_);
  }

  /// The vector of a scalar, or of a row's tail, with one lane for each block.
  std::byte* vector_of(ValueId id) const { return granules_ + id * uniform_bytes; }
  /// A granule for one block's scalar, broadcast to all lanes.
  std::byte* granule_of(ValueId id, std::int64_t block) const {
    return vector_of(static_cast<ValueId>(body_.size() + id * granule + block));
  }
  std::byte* lane_of(ValueId id, std::int64_t block) const {
    return vector_of(states_[id].owner) + block * size_of(body_[id].type);
  }
  /// A block's buffers. They are allocated on first use, since many kernels need none. The
  /// workspace of reductions follows those of the last block.
  std::byte* buffers_of(std::int64_t block) {
    if (!buffers_.data()) {
      buffers_ = Scratch<std::byte>(most_blocks_ * program_.buffer_bytes_ + 16 * length_);
    }
    return buffers_.data() + block * program_.buffer_bytes_;
  }
  std::byte* buffer_of(ValueId id, std::int64_t block) {
    return buffers_of(block) + steps_[id].buffer;
  }

  void add_box(ValueId id) {
    const tile::Instruction& access = body_[id];
    const Tensor& tensor = launch_.tensors[access.tensor];
    states_[id].box = static_cast<int>(boxes_.size());
    boxes_.emplace_back(tensor.spec(), address_of(tensor), access, vectors_.data());
    if (steps_[id].count == 1) return;
    const auto start =
        *static_cast<const std::int64_t*>(vectors_[access.operands[tensor.dim() - 1]].data());
    const std::int64_t row = program_.row_length_;
    if (start > -row && start < tensor.size(-1)) {
      const std::int64_t inside = tensor.size(-1) - row > start ? row : tensor.size(-1) - start;
      length_ = std::max(length_, inside);
      if (access.opcode == Opcode::store) used_length_ = std::max(used_length_, inside);
    }
    element_size_ = std::max(element_size_, size_of(access.type));
  }

  /// Each block's row of a value. A scalar is broadcast to a uniform row.
  const EachBlock& rows_of(ValueId value) {
    const ValueId id = states_[value].owner;
    ValueState& state = states_[id];
    if (steps_[id].count > 1 || state.is_broadcast) return state.rows;
    state.is_broadcast = true;
    if (steps_[id].is_invariant) {
      state.rows.fill({vector_of(id), true});
      return state.rows;
    }
    const Broadcaster broadcast = steps_[id].broadcast;
    const int size = size_of(body_[id].type);
    const std::byte* lane = vector_of(id);
    std::byte* to = granule_of(id, 0);
    for (Block& row : std::span(state.rows).first(count_)) {
      broadcast(to, lane, granule);
      row = {to, true};
      lane += size;
      to += uniform_bytes;
    }
    return state.rows;
  }

  void run_loop(ValueId id, void* to, const std::array<Block, 3>& operands,
                std::int64_t count) const {
    const Step& step = steps_[id];
    if (step.loop) return step.loop(to, operands, count);
    const bool is_uniform = operands[0].uniform();
    convert(to, body_[id].type, operands[0].data(), body_[step.operands[0]].type,
            is_uniform ? 1 : count);
    if (is_uniform) step.broadcast(to, to, count);
  }

  void set_number(ValueId id, Scalar number) const {
    store_scalar(number, body_[id].type, vector_of(id));
    steps_[id].broadcast(vector_of(id), vector_of(id), granule);
  }

  void compute_scalar(ValueId id) const {
    const tile::Instruction& instruction = body_[id];
    const auto [a, b, c] = steps_[id].operands;
    switch (instruction.opcode) {
      case Opcode::parameter:
        return set_number(id, launch_.scalars[id]);
      case Opcode::constant:
        return set_number(id, instruction.immediate);
      case Opcode::size:
        return set_number(id, launch_.tensors[instruction.tensor].shape()[instruction.axes[0]]);
      case Opcode::block_id:
        for (std::int64_t axis = instruction.axes[0], block = 0; block < count_; ++block) {
          reinterpret_cast<std::int64_t*>(vector_of(id))[block] =
              first_[axis] + (axis == 0 ? block : 0);
        }
        return;
      case Opcode::reshape:
      case Opcode::broadcast:
        return;
      default:
        run_loop(id, vector_of(id), {vectors_[a], vectors_[b], vectors_[c]}, granule);
    }
  }

  std::array<const Block*, 3> operands_of(ValueId id) {
    const auto [a, b, c] = steps_[id].operands;
    return {rows_of(a).data(), rows_of(b).data(), rows_of(c).data()};
  }

  void compute_rows(ValueId id) {
    const auto [a, b, c] = operands_of(id);
    for (std::int64_t block = 0; block < count_; ++block) {
      prefetcher_.advance(prefetch_bytes_);
      run_loop(id, buffer_of(id, block), {a[block], b[block], c[block]}, length_);
      states_[id].rows[block] = {buffer_of(id, block), false};
    }
  }

  /// Whether a row that ends early can be read in place, with the tensor's next elements instead of
  /// the fill value. They must exist, and must not reach a store or a reduction.
  bool may_overrun(const tile::Instruction& load, const std::byte* start,
                   std::int64_t prefix) const {
    return prefix >= used_length_ && ends_[load.tensor] &&
           ends_[load.tensor] - start >= length_ * size_of(load.type);
  }

  /// If these blocks' rows are consecutive in memory, prefetches those that follow for the next
  /// blocks.
  void prefetch_after(const tile::Instruction& access, const Starts& starts, std::int64_t prefix) {
    const std::int64_t bytes = prefix * size_of(access.type);
    if (count_ < 2 || starts[1] != starts[0] + bytes) return;
    if (launch_.tensors[access.tensor].numel() * size_of(access.type) <
        Prefetcher::least_tensor_bytes)
      return;
    prefetcher_.add(reinterpret_cast<std::uintptr_t>(starts[0]) + count_ * bytes, count_ * bytes);
  }

  void load(ValueId id) {
    const tile::Instruction& access = body_[id];
    const ValueId fill = access.operands.back();
    std::memcpy(vector_of(id), vectors_[fill].data(), uniform_bytes);
    Box& box = boxes_[states_[id].box];
    EachBlock& rows = states_[id].rows;
    // A tensor that the kernel writes may change while the row is in use.
    const bool is_read_only = !program_.function_.tensors[access.tensor].is_output;
    Starts starts;
    const std::int64_t prefix = is_read_only && steps_[id].count > 1
                                    ? box.direct_rows(vectors_.data(), count_, access.type, starts)
                                    : 0;
    if (prefix > 0) prefetch_after(access, starts, prefix);
    for (std::int64_t block = 0; block < count_; ++block) {
      if (prefix == length_ || (prefix > 0 && may_overrun(access, starts[block], prefix))) {
        rows[block] = {starts[block], false};
        continue;
      }
      if (prefix > 0 && block > 0 && starts[block] == starts[0] && steps_[fill].is_invariant) {
        rows[block] = rows[0];
        continue;
      }
      box.move_to(vectors_.data(), block);
      if (steps_[id].count == 1) {
        box.read(lane_of(id, block), access.type);
        continue;
      }
      std::byte* row = buffer_of(id, block);
      const std::int64_t covered = box.prefix() - box.prefix() % granule;
      steps_[id].broadcast(row + covered * size_of(access.type), lane_of(fill, block),
                           length_ - covered);
      box.read(row, access.type);
      rows[block] = {row, false};
    }
  }

  void store(ValueId id) {
    const DType type = body_[id].type;
    const ValueId value = body_[id].operands.back();
    Box& box = boxes_[states_[id].box];
    if (steps_[value].is_deferred) {
      Starts starts;
      const std::int64_t length = box.direct_rows(vectors_.data(), count_, type, starts);
      if (length >= granule) return store_directly(value, starts, length);
      compute_rows(value);
    }
    for (std::int64_t block = 0; block < count_; ++block) {
      prefetcher_.advance(prefetch_bytes_);
      box.move_to(vectors_.data(), block);
      box.write(steps_[id].count == 1 ? lane_of(value, block) : rows_of(value)[block].data(), type);
    }
  }

  /// Computes `value` straight into the tensor. No operand aliases that tensor, so a row's
  /// remainder can be written as a whole granule that overlaps the one before.
  void store_directly(ValueId value, const Starts& starts, std::int64_t length) {
    const std::array<const Block*, 3> operands = operands_of(value);
    const Step& step = steps_[value];
    const std::int64_t last = length - granule;
    for (std::int64_t i = 0; i < count_; ++i) {
      std::array<Block, 3> blocks = {operands[0][i], operands[1][i], operands[2][i]};
      prefetcher_.advance(prefetch_bytes_);
      step.loop(starts[i], blocks, length - length % granule);
      if (length % granule == 0) continue;
      for (std::size_t j = 0; j < blocks.size(); ++j) {
        if (blocks[j].uniform()) continue;
        const auto* first = static_cast<const std::byte*>(blocks[j].data());
        blocks[j] = {first + last * size_of(body_[step.operands[j]].type), false};
      }
      step.loop(starts[i] + last * size_of(body_[value].type), blocks, granule);
    }
  }

  void reduce(ValueId id) {
    const std::optional<std::int64_t> limit = limit_of(id);
    const std::int64_t length = limit.value_or(length_);
    if (length == 0) {
      std::memcpy(vector_of(id), vectors_[body_[id].operands[2]].data(), uniform_bytes);
      return;
    }
    const ValueId operand = body_[id].operands[0];
    const TileReduction& reduction = program_.reductions_[steps_[id].reduction];
    const bool is_deferred = steps_[operand].is_deferred;
    const auto [a, b, c] = is_deferred ? operands_of(operand) : std::array<const Block*, 3>();
    const int size = size_of(body_[id].type);
    std::byte* const results = vector_of(id);
    if (is_deferred && !a->uniform() && !b->uniform()) {
      for (std::int64_t i = 0; i < count_; ++i) {
        prefetcher_.advance(prefetch_bytes_);
        reduction.sum_products(results + i * size, a[i].data(), b[i].data(), length);
      }
    } else {
      if (is_deferred) compute_rows(operand);
      const TileReduction of_body = reduction.cut_to(length);
      const EachBlock& rows = rows_of(operand);
      std::byte* workspace = buffers_of(most_blocks_);
      for (std::int64_t i = 0; i < count_; ++i) {
        prefetcher_.advance(prefetch_bytes_);
        of_body.run(results + i * size, rows[i].data(), workspace);
      }
    }
    if (has_tails() && !limit) add_tail(id, operand);
  }

  void add_tail(ValueId id, ValueId operand) {
    const Step& step = steps_[id];
    Block tail = vectors_[operand];
    if (body_[id].combiner == Opcode::add) {
      std::byte* total = granule_of(id, 0);
      store_scalar(program_.row_length_ - length_, body_[id].type, total);
      step.broadcast(total, total, granule);
      step.multiply(total, {tail, Block(total, false), {}}, granule);
      tail = {total, false};
    }
    step.loop(vector_of(id), {vectors_[id], tail, {}}, granule);
  }

  const TileProgram& program_;
  const std::vector<tile::Instruction>& body_ = program_.function_.body;
  const std::vector<Step>& steps_ = program_.steps_;
  const tile::Launch& launch_;
  SmallVector<ValueId, 32> varying_;
  SmallVector<Block, 32> vectors_;
  std::vector<ValueState> states_;
  SmallVector<Box, 4> boxes_;
  SmallVector<const std::byte*, 8> ends_;  // Of the tensors that are contiguous.
  Prefetcher prefetcher_;
  std::byte* granules_;
  Scratch<std::byte> scratch_;
  Scratch<std::byte> buffers_;
  std::int64_t length_ = granule;    // Of a row, without its tail.
  std::int64_t used_length_ = 0;     // How many elements of a row reach a store or a reduction.
  std::int64_t prefetch_bytes_ = 0;  // Bytes to prefetch from each tensor before each loop.
  int element_size_ = 1;
  std::int64_t most_blocks_ = 1;
  std::array<std::int64_t, 3> first_ = {};
  std::int64_t count_ = 0;
  alignas(64) std::byte inline_memory_[24 * (1 + granule) * uniform_bytes];
};

void TileProgram::run_rows(const tile::Launch& launch) const {
  const std::array<std::int64_t, 3>& grid = launch.grid;
  parallel_for(grid[0] * grid[1] * grid[2], grain_, [&](std::int64_t begin, std::int64_t end) {
    RowBatch rows(*this, launch);
    std::array block = {begin % grid[0], begin / grid[0] % grid[1], begin / grid[0] / grid[1]};
    while (begin < end) {
      const std::int64_t count = std::min({rows.most_blocks(), end - begin, grid[0] - block[0]});
      rows.run(block, count);
      begin += count;
      block[0] += count - 1;
      for (int axis = 0; axis < 3 && ++block[axis] == grid[axis]; ++axis) block[axis] = 0;
    }
  });
}

}  // namespace weft::cpu
