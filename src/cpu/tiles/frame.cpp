// Running a planned kernel, block by block.

#include <algorithm>
#include <cstring>
#include <numeric>

#include <weft/threads.h>

#include "core/dtypes.h"
#include "cpu/copy/convert.h"
#include "cpu/scratch.h"
#include "cpu/tiles/access.h"
#include "cpu/tiles/program.h"
#include "cpu/tiles/shaping.h"

namespace weft::cpu {

using tile::Opcode;
using tile::ValueId;

/// One thread's memory for running a kernel. Each value has a granule of its own for when it is
/// uniform, as a value of one element always is. Larger ones have a buffer as well.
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
    room_ = memory_.data() + value_bytes;
    for (const Tensor& tensor : launch.tensors) data_.push_back(tensor.data_ptr());
    for (ValueId id = 0; id < std::ssize(body_); ++id) {
      // Loops run on whole granules, so the rest of a small tile's must hold something.
      if (steps_[id].count < granule) std::memset(home(id), 0, granule * size_of(body_[id].type));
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
        if (finish_round(opening, id))
          position = program_.partner_[position] + carry_count(opening);
      } else {
        execute(id);
      }
    }
  }

 private:
  std::byte* granule_of(ValueId id) const { return memory_.data() + id * uniform_bytes; }
  std::byte* home(ValueId id) const {
    return steps_[id].count == 1 ? granule_of(id) : buffers_ + steps_[id].buffer;
  }
  std::int64_t integer(ValueId id) const {
    return *static_cast<const std::int64_t*>(values_[id].data());
  }

  /// Notes that the value has been written to its home.
  void settle(ValueId id) {
    const bool is_single = steps_[id].count == 1;
    if (is_single) steps_[id].spread(granule_of(id), granule_of(id), granule);
    values_[id] = {home(id), is_single};
  }

  void set_number(ValueId id, Scalar number) {
    store_scalar(number, body_[id].type, granule_of(id));
    settle(id);
  }

  void set_integer(ValueId id, std::int64_t number) {
    steps_[id].spread(granule_of(id), &number, granule);
    values_[id] = {granule_of(id), true};
  }

  /// Writes out all elements of a block for a tile like `id`.
  void write_out(void* to, Block from, ValueId id) const {
    if (from.uniform())
      return steps_[id].spread(to, from.data(), std::max(steps_[id].count, granule));
    std::memmove(to, from.data(), steps_[id].count * size_of(body_[id].type));
  }

  /// The value with all of its elements in memory.
  const void* dense(ValueId id) {
    if (values_[id].uniform() && steps_[id].count > 1) assign(id, values_[id]);
    return values_[id].data();
  }

  /// Copies a block into the value's own memory.
  void assign(ValueId id, Block from) {
    write_out(home(id), from, id);
    values_[id] = {home(id), steps_[id].count == 1};
  }

  int carry_count(ValueId opening) const {
    int count = 0;
    while (body_[opening + count + 1].opcode == Opcode::carry) ++count;
    return count;
  }

  /// Starts a region's carries, and tells whether it runs at all.
  bool enter(ValueId opening) {
    for (ValueId id = opening + 1; body_[id].opcode == Opcode::carry; ++id)
      assign(id, values_[body_[id].operands[0]]);
    const auto& operands = body_[opening].operands;
    if (body_[opening].opcode == Opcode::when)
      return *static_cast<const std::uint8_t*>(values_[operands[0]].data()) != 0;
    set_integer(opening, integer(operands[0]));
    return integer(opening) < integer(operands[1]);
  }

  /// Passes on what was yielded, and tells whether the region runs again.
  bool finish_round(ValueId opening, ValueId end) {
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

  /// An elementwise instruction. Unless it is uniform, `count` elements go to `destination`.
  void compute(ValueId id, void* destination, std::int64_t count) {
    const Step& step = steps_[id];
    const std::array operands = {values_[step.operands[0]], values_[step.operands[1]],
                                 values_[step.operands[2]]};
    const bool is_uniform = operands[0].uniform() && operands[1].uniform() && operands[2].uniform();
    if (is_uniform) destination = granule_of(id);
    if (is_uniform || count < granule) count = granule;
    if (step.loop) {
      step.loop(destination, operands, count);
    } else {
      convert(destination, body_[id].type, operands[0].data(), body_[step.operands[0]].type, count);
    }
    values_[id] = {destination, is_uniform};
  }

  void compute(ValueId id) { compute(id, home(id), steps_[id].count); }

  using Blocks = SmallVector<Block, max_rank>;

  Blocks coordinates_of(const tile::Instruction& instruction) const {
    Blocks blocks;
    for (int axis = 0; axis < program_.function_.tensors[instruction.tensor].dim; ++axis) {
      blocks.push_back(values_[instruction.operands[axis]]);
    }
    return blocks;
  }

  Box box_of(const tile::Instruction& access) const {
    Box box(launch_.tensors[access.tensor].spec(), data_[access.tensor], access, values_.data());
    box.move_to(values_.data(), 0);
    return box;
  }

  void load(ValueId id) {
    const tile::Instruction& instruction = body_[id];
    const std::int64_t count = steps_[id].count;
    const Box box = box_of(instruction);
    // A tensor that the kernel writes may change while the tile is in use.
    const bool is_steady = !program_.function_.tensors[instruction.tensor].is_output;
    const void* own = box.direct(instruction.type);
    if (own && is_steady && box.prefix() == count && count >= granule) {
      values_[id] = {own, false};
      return;
    }
    if (box.inside() < count) {
      const std::int64_t covered = box.prefix() - box.prefix() % granule;
      steps_[id].spread(home(id) + covered * size_of(instruction.type),
                        values_[instruction.operands.back()].data(),
                        std::max(count, granule) - covered);
    }
    box.read(home(id), instruction.type);
    settle(id);
  }

  void store(const tile::Instruction& instruction) {
    const Box box = box_of(instruction);
    const ValueId value = instruction.operands.back();
    if (steps_[value].is_deferred) {
      void* own = box.direct(instruction.type);
      const bool writes_directly = own && box.prefix() > 0 && box.prefix() % granule == 0;
      writes_directly ? compute(value, own, box.prefix()) : compute(value);
      if (writes_directly && !values_[value].uniform()) return;
    }
    box.write(dense(value), instruction.type);
  }

  void reduce(ValueId id, ValueId operand) {
    const TileReduction& reduction = program_.reductions_[steps_[id].reduction];
    if (const Step& product = steps_[operand]; product.is_deferred) {
      const Block a = values_[product.operands[0]];
      const Block b = values_[product.operands[1]];
      if (!a.uniform() && !b.uniform())
        return reduction.run_on_factors(home(id), a.data(), b.data());
      compute(operand);
    }
    reduction.run(home(id), dense(operand), room_);
  }

  void access_scattered(ValueId id) {
    const tile::Instruction& instruction = body_[id];
    const Blocks coordinates = coordinates_of(instruction);
    const Block value = values_[instruction.operands[coordinates.size()]];
    const bool reads = instruction.opcode == Opcode::gather;
    const Places places(launch_.tensors[instruction.tensor], coordinates,
                        reads ? nullptr : &values_[instruction.operands.back()], steps_[id].count,
                        room_);
    if (reads) {
      places.gather(home(id), instruction.type, value);
      return settle(id);
    }
    if (value.uniform()) write_out(home(id), value, id);
    const void* tile = value.uniform() ? home(id) : value.data();
    instruction.opcode == Opcode::scatter ? places.scatter(tile, instruction.type)
                                          : places.add(tile);
  }

  void dot(ValueId id) {
    const auto& operands = body_[id].operands;
    multiply_tiles(body_[id], home(id), dense(operands[0]), dense(operands[1]),
                   body_[operands[0]].shape[1]);
    settle(id);
    steps_[id].loop(home(id), {values_[id], values_[operands[2]], {}},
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
        rearrange_tile(instruction, home(id), values_[first].data(), body_[first].shape);
        break;
      case Opcode::arange:
        std::iota(reinterpret_cast<std::int64_t*>(home(id)),
                  reinterpret_cast<std::int64_t*>(home(id)) + steps_[id].count, 0);
        break;
      case Opcode::reduce:
        reduce(id, first);
        break;
      case Opcode::scan:
        scan_tile(instruction, home(id), dense(first));
        break;
      default:
        return compute(id);
    }
    settle(id);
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
  std::byte* room_;  // For one instruction's own use.
};

void TileProgram::run(const tile::Launch& launch) const {
  if (line_length_ > 0) return run_lines(launch);
  const std::array<std::int64_t, 3>& grid = launch.grid;
  parallel_for(grid[0] * grid[1] * grid[2], grain_, [&](std::int64_t begin, std::int64_t end) {
    Frame frame(*this, launch);
    std::array block = {begin % grid[0], begin / grid[0] % grid[1], begin / grid[0] / grid[1]};
    for (; begin < end; ++begin) {
      frame.run_block(block);
      for (int axis = 0; axis < 3 && ++block[axis] == grid[axis]; ++axis) block[axis] = 0;
    }
  });
}

}  // namespace weft::cpu
