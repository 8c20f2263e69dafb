// Runs any tile kernel, one block of the grid at a time.

#include <algorithm>
#include <cstring>
#include <numeric>

#include <weft/threads.h>

#include "core/dtypes.h"
#include "core/tensor_impl.h"
#include "cpu/copy/convert.h"
#include "cpu/scratch.h"
#include "cpu/tiles/access.h"
#include "cpu/tiles/program.h"
#include "cpu/tiles/shaping.h"

namespace weft::cpu {

using tile::Opcode;
using tile::ValueId;

/// One thread's memory for running a kernel. Each value has a granule, which holds it while it is
/// uniform (the same in all elements), as a scalar always is. Larger values have a buffer as well.
class TileProgram::Frame {
 public:
  Frame(const TileProgram& program, const tile::Launch& launch)
      : program_(program),
        body_(program.function_.body),
        steps_(program.steps_),
        launch_(launch),
        values_(body_.size()) {
    const std::int64_t value_bytes = std::ssize(body_) * uniform_bytes + program.buffer_bytes_;
    memory_ = Scratch<std::byte>(value_bytes + 16 * program.largest_count_);
    buffers_ = memory_.data() + body_.size() * uniform_bytes;
    workspace_ = memory_.data() + value_bytes;
    for (const Tensor& tensor : launch.tensors) data_.push_back(address_of(tensor));
    for (ValueId id = 0; id < std::ssize(body_); ++id) {
      // Loops read whole granules, so the elements past the end of a small tile must be
      // initialized.
      if (steps_[id].count < granule)
        std::memset(storage_of(id), 0, granule * size_of(body_[id].type));
      if (steps_[id].is_invariant) execute(id);
    }
  }

  void run_block(std::array<std::int64_t, 3> block) {
    block_ = block;
    const std::vector<ValueId>& schedule = program_.schedule_;
    for (int position = 0; position < std::ssize(schedule); ++position) {
      const ValueId id = schedule[position];
      const Opcode opcode = body_[id].opcode;
      if (is_elementwise(opcode) && opcode != Opcode::check) {
        compute(id);
      } else if (opcode == Opcode::loop || opcode == Opcode::when) {
        const bool runs = enter(id);
        position = runs ? position + carry_count(id) : program_.partner_[position];
      } else if (opcode == Opcode::end) {
        const ValueId opening = body_[id].operands[0];
        if (finish_iteration(opening, id))
          position = program_.partner_[position] + carry_count(opening);
      } else {
        execute(id);
      }
    }
  }

 private:
  std::byte* granule_of(ValueId id) const { return memory_.data() + id * uniform_bytes; }
  std::byte* storage_of(ValueId id) const {
    return steps_[id].count == 1 ? granule_of(id) : buffers_ + steps_[id].buffer;
  }
  std::int64_t integer(ValueId id) const {
    return *static_cast<const std::int64_t*>(values_[id].data());
  }

  /// Records that the value is now in its own storage. A scalar is broadcast to its whole granule.
  void mark_written(ValueId id) {
    const bool is_single = steps_[id].count == 1;
    if (is_single) steps_[id].broadcast(granule_of(id), granule_of(id), granule);
    values_[id] = {storage_of(id), is_single};
  }

  void set_number(ValueId id, Scalar number) {
    store_scalar(number, body_[id].type, granule_of(id));
    mark_written(id);
  }

  void set_integer(ValueId id, std::int64_t number) {
    steps_[id].broadcast(granule_of(id), &number, granule);
    values_[id] = {granule_of(id), true};
  }

  /// Copies `from` to `to` as a dense tile with the type and size of `id`, expanding it if it is
  /// uniform.
  void write_out(void* to, Block from, ValueId id) const {
    if (from.uniform())
      return steps_[id].broadcast(to, from.data(), std::max(steps_[id].count, granule));
    std::memmove(to, from.data(), steps_[id].count * size_of(body_[id].type));
  }

  /// The value with all of its elements in memory.
  const void* dense(ValueId id) {
    if (values_[id].uniform() && steps_[id].count > 1) assign(id, values_[id]);
    return values_[id].data();
  }

  /// Copies a block into the value's own memory.
  void assign(ValueId id, Block from) {
    write_out(storage_of(id), from, id);
    values_[id] = {storage_of(id), steps_[id].count == 1};
  }

  int carry_count(ValueId opening) const {
    int count = 0;
    while (body_[opening + count + 1].opcode == Opcode::carry) ++count;
    return count;
  }

  /// Initializes the carried values of a `loop` or a `when`, and returns whether its body runs at
  /// all.
  bool enter(ValueId opening) {
    for (ValueId id = opening + 1; body_[id].opcode == Opcode::carry; ++id)
      assign(id, values_[body_[id].operands[0]]);
    const auto& operands = body_[opening].operands;
    if (body_[opening].opcode == Opcode::when)
      return *static_cast<const std::uint8_t*>(values_[operands[0]].data()) != 0;
    set_integer(opening, integer(operands[0]));
    return integer(opening) < integer(operands[1]) && !run_as_product(opening);
  }

  bool run_as_product(ValueId loop) {
    const std::optional<ProductLoop>& product = steps_[loop].product;
    if (!product ||
        !product->run(program_.function_, launch_, values_.data(), packed_, workspace_)) {
      return false;
    }
    const ValueId carry = loop + 1;
    steps_[product->dot()].loop(storage_of(carry), {values_[carry], Block(workspace_, false), {}},
                                std::max(steps_[carry].count, granule));
    mark_written(carry);
    return true;
  }

  /// Copies the yielded values to the carried ones, and returns whether the loop runs again.
  bool finish_iteration(ValueId opening, ValueId end) {
    for (ValueId id = end - carry_count(opening); id < end; ++id)
      assign(body_[id].operands[0], values_[id]);
    std::int64_t next = 0;
    if (body_[opening].opcode == Opcode::when ||
        __builtin_add_overflow(integer(opening), body_[opening].immediate.to_integer(), &next)) {
      return false;
    }
    set_integer(opening, next);
    return next < integer(body_[opening].operands[1]);
  }

  /// Runs the expression of `id` on `rows` consecutive rows of its operands.
  void evaluate(ValueId id, void* to, StreamForm result, std::int64_t rows, std::int64_t length) {
    const auto& [function, leaves] = *steps_[id].expression;
    SmallVector<Stream, 8> streams;
    SmallVector<StreamForm, 8> forms;
    for (const ValueId leaf : leaves) {
      const Block block = values_[leaf];
      const DType type = body_[leaf].type;
      streams.push_back({static_cast<std::byte*>(const_cast<void*>(block.data())),
                         block.uniform() ? 0 : length * size_of(type)});
      forms.push_back({type, block.uniform()});
    }
    streams.push_back({static_cast<std::byte*>(to), size_of(result.dtype)});
    forms.push_back(result);
    function.kernel({forms.data(), forms.size()}).run(streams.data(), rows, length);
  }

  /// An elementwise instruction. If all its operands are uniform, so is its result.
  void compute(ValueId id) {
    const Step& step = steps_[id];
    const tile::Instruction& instruction = body_[id];
    const auto is_uniform = [&](ValueId operand) { return values_[operand].uniform(); };
    const bool stays_uniform = step.expression
                                   ? std::ranges::all_of(step.expression->leaves, is_uniform)
                                   : std::ranges::all_of(instruction.operands, is_uniform);
    std::byte* const to = stays_uniform ? granule_of(id) : storage_of(id);
    const ValueId first = instruction.operands[0];
    if (step.expression) {
      evaluate(id, to, {instruction.type}, 1, stays_uniform ? granule : step.count);
    } else if (step.loop) {
      step.loop(to, blocks_of(instruction, values_.data()), granule);
    } else {
      convert(to, instruction.type, values_[first].data(), body_[first].type, granule);
    }
    values_[id] = {to, stays_uniform};
  }

  using Blocks = SmallVector<Block, max_rank>;

  Blocks coordinates_of(const tile::Instruction& instruction) const {
    Blocks blocks;
    for (int axis = 0; axis < program_.function_.tensors[instruction.tensor].dim; ++axis) {
      blocks.push_back(values_[instruction.operands[axis]]);
    }
    return blocks;
  }

  Box box_of(const tile::Instruction& access) const {
    return {launch_.tensors[access.tensor].spec(), data_[access.tensor], access, values_.data()};
  }

  void load(ValueId id) {
    const tile::Instruction& instruction = body_[id];
    const std::int64_t count = steps_[id].count;
    const Box box = box_of(instruction);
    // A tensor that the kernel writes may change while the tile is in use.
    const bool is_read_only = !program_.function_.tensors[instruction.tensor].is_output;
    const void* own = box.direct(instruction.type);
    if (own && is_read_only && box.prefix() == count && count >= granule) {
      values_[id] = {own, false};
      return;
    }
    if (box.inside() < count) {
      const std::int64_t covered = box.prefix() - box.prefix() % granule;
      steps_[id].broadcast(storage_of(id) + covered * size_of(instruction.type),
                           values_[instruction.operands.back()].data(),
                           std::max(count, granule) - covered);
    }
    box.read(storage_of(id), instruction.type);
    mark_written(id);
  }

  void store(const tile::Instruction& instruction) {
    const Box box = box_of(instruction);
    const ValueId value = instruction.operands.back();
    if (steps_[value].is_deferred) {
      const DType dtype = program_.function_.tensors[instruction.tensor].dtype;
      if (box.prefix() > 0 && can_stream(dtype, instruction.type)) {
        return evaluate(value, box.direct(dtype), {dtype}, 1, box.prefix());
      }
      compute(value);
    }
    box.write(dense(value), instruction.type);
  }

  void reduce(ValueId id, ValueId operand) {
    if (const std::optional<TileReduction>& reduction = steps_[id].reduction) {
      return reduction->run(storage_of(id), dense(operand), workspace_);
    }
    evaluate(id, storage_of(id), {body_[id].type, true}, steps_[id].count,
             body_[operand].shape.back());
  }

  void access_scattered(ValueId id) {
    const tile::Instruction& instruction = body_[id];
    const Blocks coordinates = coordinates_of(instruction);
    const Block value = values_[instruction.operands[coordinates.size()]];
    const bool reads = instruction.opcode == Opcode::gather;
    const ScatteredAccess elements(launch_.tensors[instruction.tensor], coordinates,
                                   reads ? nullptr : &values_[instruction.operands.back()],
                                   steps_[id].count, workspace_);
    if (reads) {
      elements.gather(storage_of(id), instruction.type, value);
      return mark_written(id);
    }
    if (value.uniform()) write_out(storage_of(id), value, id);
    const void* tile = value.uniform() ? storage_of(id) : value.data();
    instruction.opcode == Opcode::scatter ? elements.scatter(tile, instruction.type)
                                          : elements.add(tile);
  }

  void dot(ValueId id) {
    const auto& operands = body_[id].operands;
    std::array<Scratch<float>, 2> copies;
    const auto factor = [&](int side) -> const void* {
      const DType precision = tile::precision_of(body_[id]);
      if (precision == body_[id].type) return dense(operands[side]);
      const std::int64_t count = steps_[operands[side]].count;
      const Scratch<std::uint16_t> rounded(count);
      copies[side] = Scratch<float>(count);
      convert(rounded.data(), precision, dense(operands[side]), DType::f32, count);
      convert(copies[side].data(), DType::f32, rounded.data(), precision, count);
      return copies[side].data();
    };
    multiply_tiles(body_[id], storage_of(id), factor(0), factor(1), body_[operands[0]].shape[1]);
    mark_written(id);
    steps_[id].loop(storage_of(id), {values_[id], values_[operands[2]], {}},
                    std::max(steps_[id].count, granule));
  }

  void execute(ValueId id) {
    const tile::Instruction& instruction = body_[id];
    const ValueId first = instruction.operands.empty() ? id : instruction.operands[0];
    switch (instruction.opcode) {
      case Opcode::parameter:
        return set_number(id, launch_.scalars[id]);
      case Opcode::constant:
        return set_number(id, instruction.immediate);
      case Opcode::block_id:
        return set_integer(id, block_[instruction.axes[0]]);
      case Opcode::size:
        return set_integer(id, launch_.tensors[instruction.tensor].shape()[instruction.axes[0]]);
      case Opcode::check:
        if (std::memchr(values_[first].data(), 0,
                        values_[first].uniform() ? 1 : steps_[id].count)) {
          const tile::Failure& failure =
              program_.function_.failures[instruction.immediate.to_integer()];
          throw Error(failure.kind, failure.message);
        }
        return;
      case Opcode::reshape:
      case Opcode::result:
        values_[id] = values_[first];
        return;
      case Opcode::yield:
        // A copy is needed only of memory that another yield may overwrite first.
        values_[id] = values_[instruction.operands[1]];
        if (!is_elementwise(body_[instruction.operands[1]].opcode) &&
            body_[instruction.operands[1]].opcode != Opcode::dot)
          assign(id, values_[id]);
        return;
      case Opcode::load:
        return load(id);
      case Opcode::store:
        return store(instruction);
      case Opcode::gather:
      case Opcode::scatter:
      case Opcode::atomic_add:
        return access_scattered(id);
      case Opcode::dot:
        return dot(id);
      case Opcode::broadcast:
      case Opcode::permute:
        values_[id] = values_[first];
        if (values_[first].uniform()) return;
        rearrange_tile(instruction, storage_of(id), values_[first].data(), body_[first].shape);
        break;
      case Opcode::arange:
        std::iota(reinterpret_cast<std::int64_t*>(storage_of(id)),
                  reinterpret_cast<std::int64_t*>(storage_of(id)) + steps_[id].count, 0);
        break;
      case Opcode::reduce:
        reduce(id, first);
        break;
      case Opcode::scan:
        scan_tile(instruction, storage_of(id), dense(first));
        break;
      default:
        return compute(id);
    }
    mark_written(id);
  }

  const TileProgram& program_;
  const std::vector<tile::Instruction>& body_;
  const std::vector<Step>& steps_;
  const tile::Launch& launch_;
  std::vector<Block> values_;
  SmallVector<void*, 8> data_;  // Of each tensor.
  std::array<std::int64_t, 3> block_ = {};
  Scratch<std::byte> memory_;
  std::byte* buffers_;
  std::byte* workspace_;  // For one instruction's own use.
  PackedFactor packed_;
};

void TileProgram::run(const tile::Launch& launch) const {
  const std::array<std::int64_t, 3>& grid = launch.grid;
  parallel_for(grid[0] * grid[1] * grid[2], grain_, [&](std::int64_t begin, std::int64_t end) {
    std::optional<Frame> frame;
    std::array block = {begin % grid[0], begin / grid[0] % grid[1], begin / grid[0] / grid[1]};
    while (begin < end) {
      std::int64_t done =
          rows_ ? rows_->run(launch, block, std::min(end - begin, grid[0] - block[0])) : 0;
      if (done == 0) {
        if (!frame) frame.emplace(*this, launch);
        frame->run_block(block);
        done = 1;
      }
      begin += done;
      block[0] += done - 1;
      for (int axis = 0; axis < 3 && ++block[axis] == grid[axis]; ++axis) block[axis] = 0;
    }
  });
}

}  // namespace weft::cpu
