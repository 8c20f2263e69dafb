#include "cpu/elementwise/interpreter.h"

#include <algorithm>
#include <cstring>

#include <weft/threads.h>

#include "core/dtypes.h"
#include "cpu/copy/convert.h"
#include "cpu/copy/elements.h"
#include "cpu/elementwise/operand_order.h"
#include "cpu/elementwise/prefetcher.h"
#include "cpu/scratch.h"

namespace weft::cpu {
namespace {

using tile::Opcode;
using tile::ValueId;

// The buffers of a block take at most half of a common L1 cache, unless they are very many.
constexpr std::int64_t buffer_budget = 16 << 10;
constexpr std::int64_t smallest_block = 256;
constexpr std::int64_t largest_block = 1024;
/// On smaller blocks, compiling a chain for one call takes longer than it saves.
constexpr std::int64_t least_chain_block = 256;
/// Smaller tensors fit in the L1 cache, so the order in which they are visited does not matter.
constexpr std::int64_t least_reordered = 4096;

/// Roughly how many additions an instruction is worth.
int cost_of(Opcode opcode) {
  if (!is_elementwise(opcode)) return 0;
  const bool is_slow = is_math_function(opcode) || opcode == Opcode::rem || opcode == Opcode::pow ||
                       opcode == Opcode::atan2;
  return is_slow ? 4 : 1;
}

}  // namespace

ElementLoop::ElementLoop(tile::Function function) : function_(std::move(function)) {
  // Each result gets an instruction of its own, so that storing one cannot change another.
  std::vector<ValueId>& results = function_.results;
  for (auto result = results.begin(); result != results.end(); ++result) {
    const bool is_computed = is_elementwise(function_.body[*result].opcode);
    if (is_computed && std::find(results.begin(), result, *result) == result) continue;
    function_.body.push_back({Opcode::cast, function_.type_of(*result), {*result}});
    *result = static_cast<ValueId>(function_.body.size()) - 1;
  }

  int cost = 0;
  for (const tile::Instruction& instruction : function_.body) {
    Step& step = steps_.emplace_back();
    loops_.push_back(loop_for(function_, instruction));
    step.broadcast = broadcaster_for(instruction.type);
    element_size_ = std::max(element_size_, size_of(instruction.type));
    cost += cost_of(instruction.opcode);
  }
  assign_buffers();
  const auto is_source = [&](ValueId id) { return !is_elementwise(function_.body[id].opcode); };
  for (ValueId id = 0; id < std::ssize(function_.body); ++id) {
    (is_source(id) ? sources_ : computed_).push_back(id);
    if (!is_source(id) && std::ranges::all_of(function_.body[id].operands, is_source)) {
      first_computed_.push_back(id);
    }
  }
  is_one_instruction_ = computed_.size() == 1 && loops_.back();
  if (!is_one_instruction_ && Chain::can_run(function_)) {
    whole_chain_ = Chain(function_, computed_, loops_, std::vector<Block>(loops_.size()).data());
  }

  block_size_ = largest_block;
  while (block_size_ > smallest_block &&
         block_size_ * element_size_ * buffer_count_ > buffer_budget) {
    block_size_ /= 2;
  }
  grain_ = std::max<std::int64_t>(parallel_grain / std::max(cost, 1) / block_size_, 1);
}

void ElementLoop::assign_buffers() {
  const auto count = static_cast<ValueId>(function_.body.size());
  std::vector<ValueId> last_use(count, count);
  ValueId last_parameter_use = 0;
  for (ValueId id = 0; id < count; ++id) {
    const tile::Instruction& instruction = function_.body[id];
    for (int i = 0; i < operand_count(instruction.opcode); ++i) {
      last_use[instruction.operands[i]] = id;
      if (instruction.operands[i] < function_.parameter_count) last_parameter_use = id;
    }
  }
  for (std::size_t output = 0; output < function_.results.size(); ++output) {
    const ValueId result = function_.results[output];
    last_use[result] = count;
    // An output may be an input's memory, so it is written only once the inputs have been read.
    if (result >= last_parameter_use && loops_[result]) {
      steps_[result].output = static_cast<int>(output);
    }
  }

  std::vector<ValueId> busy_until;
  for (ValueId id = 0; id < count; ++id) {
    const Opcode opcode = function_.body[id].opcode;
    if (opcode == Opcode::constant || opcode == Opcode::check) continue;
    const auto free = std::find_if(busy_until.begin(), busy_until.end(),
                                   [&](ValueId until) { return until < id; });
    steps_[id].buffer = static_cast<int>(free - busy_until.begin());
    if (free == busy_until.end()) busy_until.push_back(0);
    busy_until[steps_[id].buffer] = last_use[id];
  }
  buffer_count_ = static_cast<int>(busy_until.size());
}

/// One thread's memory for running a loop.
class ElementLoop::Frame {
 public:
  Frame(const ElementLoop& loop, const Tensors& in, std::span<const Scalar> numbers,
        std::span<const Tensor> out, std::int64_t block_size)
      : loop_(loop), body_(loop.function_.body), buffer_bytes_(block_size * loop.element_size_) {
    const std::int64_t bytes =
        std::ssize(body_) * uniform_bytes + loop.buffer_count_ * buffer_bytes_;
    if (bytes > std::ssize(inline_memory_)) scratch_ = Scratch<std::byte>(bytes);
    memory_ = scratch_.data() ? scratch_.data() : inline_memory_;
    for (const Tensor& output : out) outputs_.emplace_back(output);

    values_.resize(body_.size());
    for (const ValueId id : loop.sources_) {
      if (body_[id].opcode == Opcode::constant) {
        set_number(id, body_[id].immediate);
      } else if (in[id].defined()) {
        bind(id, in[id], out[0].shape());
      } else {
        set_number(id, numbers[id]);
      }
    }
    const auto is_fixed = [&](ValueId id) { return has_uniform_operands(body_[id]); };
    if (std::ranges::any_of(loop.first_computed_, is_fixed)) {
      compute_fixed_values(block_size);
    } else {
      varying_ = loop.computed_;
      if (!loop.whole_chain_.empty()) chain_ = &loop.whole_chain_;
    }
    if (!chain_) return;
    for (const ValueId id : varying_) values_[id] = {buffer(id), false};
  }

  /// Writes out each input that is a short run broadcast over and over, such as a bias, long enough
  /// that every block finds its part contiguous. It pays only over many blocks.
  void unroll_periods(std::int64_t block_size) {
    for (Input& input : inputs_) {
      const std::int64_t period = input.elements.period();
      if (period == 0 || period > 2 * largest_block) continue;
      const DType type = body_[input.id].type;
      input.unrolled = Scratch<std::byte>((period + block_size) * size_of(type));
      input.elements.read(0, period + block_size, input.unrolled.data(), type);
    }
  }

  /// Finds the large contiguous tensors, whose next block is prefetched while one is computed.
  void find_streams(const Tensors& in, std::span<const Tensor> out, std::int64_t block_size) {
    if (varying_.size() < 2 || chain_) return;
    const auto consider = [&](const Tensor& tensor, const Elements& elements) {
      const std::int64_t size = size_of(tensor.dtype());
      if (elements.is_one_run() && elements.stride() == 1 &&
          tensor.numel() * size >= Prefetcher::least_tensor_bytes) {
        streamed_.push_back(&elements);
        prefetch_bytes_ =
            std::max(prefetch_bytes_, ceil_div(block_size * size, std::ssize(varying_)));
      }
    };
    for (const Input& input : inputs_) consider(in[input.id], input.elements);
    for (std::size_t i = 0; i < out.size(); ++i) consider(out[i], outputs_[i]);
  }

  void run_block(std::int64_t position, std::int64_t count) {
    for (const Input& input : inputs_) load(input, position, count);
    chain_ ? run_chain(position, count) : run_instructions(position, count);
    for (std::size_t output = 0; output < outputs_.size(); ++output) {
      store(loop_.function_.results[output], outputs_[output], position, count);
    }
  }

 private:
  struct Input {
    Input(ValueId parameter, const Tensor& tensor, const Shape& shape)
        : id(parameter), elements(tensor, shape) {}

    ValueId id;
    Elements elements;
    Scratch<std::byte> unrolled;
  };

  std::byte* uniform(ValueId id) const { return memory_ + id * uniform_bytes; }
  std::byte* buffer(ValueId id) const {
    return memory_ + body_.size() * uniform_bytes + loop_.steps_[id].buffer * buffer_bytes_;
  }

  /// Computes the values that depend only on uniform ones, once for all blocks.
  void compute_fixed_values(std::int64_t block_size) {
    for (const ValueId id : loop_.computed_) {
      has_uniform_operands(body_[id]) ? execute(id, granule, nullptr) : remaining_.push_back(id);
    }
    varying_ = {remaining_.data(), remaining_.size()};
    if (loop_.whole_chain_.empty() || varying_.empty() || block_size < least_chain_block) return;
    remaining_chain_ = Chain(loop_.function_, varying_, loop_.loops_, values_.data());
    chain_ = &remaining_chain_;
  }

  /// The output's own memory, if the instruction may write there.
  void* destination_of(ValueId id, std::int64_t position, std::int64_t count) const {
    const int output = loop_.steps_[id].output;
    if (output < 0 || count % granule != 0) return nullptr;
    return outputs_[output].direct(position, count, body_[id].type);
  }

  void run_instructions(std::int64_t position, std::int64_t count) {
    if (!streamed_.empty()) prefetch_after(position + count, count);
    for (const ValueId id : varying_) {
      prefetcher_.advance(prefetch_bytes_);
      execute(id, count, destination_of(id, position, count));
    }
  }

  void run_chain(std::int64_t position, std::int64_t count) {
    for (const ValueId id : loop_.function_.results) {
      if (values_[id].uniform()) continue;
      void* own = destination_of(id, position, count);
      values_[id] = {own ? own : buffer(id), false};
    }
    chain_->run(values_.data(), round_up(count, granule));
  }

  void prefetch_after(std::int64_t position, std::int64_t count) {
    prefetcher_.clear();
    for (const Elements* elements : streamed_) {
      prefetcher_.add(reinterpret_cast<std::uintptr_t>(elements->run_at(position).first),
                      count * size_of(elements->dtype()));
    }
  }

  void mark_uniform(ValueId id) {
    loop_.steps_[id].broadcast(uniform(id), uniform(id), granule);
    values_[id] = {uniform(id), true};
  }

  void set_number(ValueId id, Scalar number) {
    store_scalar(number, body_[id].type, uniform(id));
    mark_uniform(id);
  }

  void bind(ValueId id, const Tensor& tensor, const Shape& shape) {
    const Input& input = inputs_.emplace_back(id, tensor, shape);
    if (input.elements.is_one_run() && input.elements.stride() == 0) {
      load(input, 0, 1);
      inputs_.pop_back();
    }
  }

  void load(const Input& input, std::int64_t position, std::int64_t count) {
    const auto& [id, elements, unrolled] = input;
    const DType type = body_[id].type;
    if (unrolled.data() && count % granule == 0) {
      values_[id] = {&unrolled[position % elements.period() * size_of(type)], false};
      return;
    }
    if (const void* own = elements.direct(position, count, type); own && count % granule == 0) {
      values_[id] = {own, false};
      return;
    }
    if (elements.stride() == 0) {
      if (const Elements::Run run = elements.run_at(position); run.length >= count) {
        convert(uniform(id), type, run.first, elements.dtype(), 1);
        return mark_uniform(id);
      }
    }
    elements.read(position, count, buffer(id), type);
    std::memset(buffer(id) + count * size_of(type), 0, (-count & (granule - 1)) * size_of(type));
    values_[id] = {buffer(id), false};
  }

  bool has_uniform_operands(const tile::Instruction& instruction) const {
    const ValueId* first = instruction.operands.data();
    return std::all_of(first, first + operand_count(instruction.opcode),
                       [&](ValueId operand) { return values_[operand].uniform(); });
  }

  /// Writes to `destination` if that is given, and the value is not uniform.
  void execute(ValueId id, std::int64_t count, void* destination) {
    const tile::Instruction& instruction = body_[id];
    const ValueId a = instruction.operands[0];
    const bool is_uniform = has_uniform_operands(instruction);
    if (is_uniform) count = 1;
    if (is_uniform || !destination) destination = is_uniform ? uniform(id) : buffer(id);
    const std::int64_t padded = round_up(count, granule);
    if (const InstructionLoop loop = loop_.loops_[id]) {
      loop(destination, blocks_of(instruction, values_.data()), padded);
    } else if (instruction.opcode == Opcode::cast) {
      convert(destination, instruction.type, values_[a].data(), body_[a].type, padded);
    } else if (std::memchr(values_[a].data(), 0, count)) {
      const tile::Failure& failure = loop_.function_.failures[instruction.immediate.to_integer()];
      throw Error(failure.kind, failure.message);
    }
    values_[id] = {destination, is_uniform};
  }

  void store(ValueId id, const Elements& output, std::int64_t position, std::int64_t count) {
    const DType type = body_[id].type;
    const void* data = values_[id].data();
    if (values_[id].uniform()) {
      loop_.steps_[id].broadcast(buffer(id), data, round_up(count, granule));
      data = buffer(id);
    } else if (data != buffer(id)) {
      return;  // The instruction wrote the output's own memory.
    }
    output.write(position, count, data, type);
  }

  const ElementLoop& loop_;
  const std::vector<tile::Instruction>& body_;
  std::int64_t buffer_bytes_;
  SmallVector<Input, 4> inputs_;
  SmallVector<Elements, 1> outputs_;
  SmallVector<Block, 64> values_;
  // What each block computes: all of the loop's instructions, or those that are not uniform.
  std::span<const ValueId> varying_;
  const Chain* chain_ = nullptr;
  SmallVector<ValueId, 32> remaining_;
  Chain remaining_chain_;
  SmallVector<const Elements*, 8> streamed_;
  Prefetcher prefetcher_;
  std::int64_t prefetch_bytes_ = 0;  // Bytes to prefetch from each tensor before each instruction.
  // A granule for each value, followed by the block buffers.
  std::byte* memory_;
  Scratch<std::byte> scratch_;
  alignas(64) std::byte inline_memory_[buffer_budget + 32 * uniform_bytes];
};

void ElementLoop::run(const Tensors& in, std::span<const Scalar> numbers,
                      std::span<const Tensor> out) const {
  if (out[0].numel() >= least_reordered) {
    if (const std::optional<ElementOperands> ordered = in_memory_order(in, out)) {
      return run_in_order(ordered->in, numbers, {ordered->out.data(), ordered->out.size()});
    }
  }
  run_in_order(in, numbers, out);
}

void ElementLoop::run_in_order(const Tensors& in, std::span<const Scalar> numbers,
                               std::span<const Tensor> out) const {
  const std::int64_t count = out[0].numel();
  if (count == 0 || (is_one_instruction_ && run_directly(in, numbers, out[0]))) return;
  if (count <= block_size_) {
    return Frame(*this, in, numbers, out, round_up(count, granule)).run_block(0, count);
  }
  parallel_for(ceil_div(count, block_size_), grain_, [&](std::int64_t begin, std::int64_t end) {
    Frame frame(*this, in, numbers, out, block_size_);
    frame.find_streams(in, out, block_size_);
    // With this many blocks, the tensor has all the elements that unroll_periods() reads.
    if ((end - begin - 2) * block_size_ >= 2 * largest_block) frame.unroll_periods(block_size_);
    for (std::int64_t position = begin * block_size_; begin < end;
         ++begin, position += block_size_) {
      frame.run_block(position, std::min(block_size_, count - position));
    }
  });
}

void ElementLoop::run_rows(const Tensors& in, std::span<const Scalar> numbers, const Tensor& out,
                           Rows rows) const {
  if (rows.length == rows.stride) rows = {rows.first, 1, rows.count * rows.length, 0};
  Frame frame(*this, in, numbers, {&out, 1}, block_size_);
  for (std::int64_t row = 0; row < rows.count; ++row) {
    for (std::int64_t done = 0, count = 0; done < rows.length; done += count) {
      // Only blocks of whole granules avoid buffers, so a long row's remainder is a separate block.
      count = std::min(block_size_, rows.length - done);
      if (count > 8 * granule) count -= count % granule;
      frame.run_block(rows.first + row * rows.stride + done, count);
    }
  }
}

}  // namespace weft::cpu
