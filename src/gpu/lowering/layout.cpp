#include "gpu/lowering/layout.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "core/fail.h"
#include "gpu/lowering/tensor_cores.h"

namespace weft::gpu {
namespace {

using tile::Opcode;

constexpr std::string_view thread_id_name = "thread_id";
constexpr std::int64_t most_threads_per_block = 256;
constexpr std::int64_t usual_warp_size = 32;
/// A block of 4 by 4 sums does 16 multiplications for 8 reads of shared memory.
constexpr std::int64_t sums_per_thread = 16;
/// A block gets enough threads that none holds more elements of a tile than this, if the device
/// allows.
constexpr std::int64_t elements_per_thread = 32;

bool can_vectorize(const tile::Instruction& instruction) {
  return is_box(instruction) && !instruction.shape.empty() &&
         instruction.shape.back() >= vector_width;
}

int choose_threads(const tile::Function& function, const Capabilities& device) {
  std::int64_t largest = 1;
  std::int64_t largest_dot = 0;
  std::int64_t most_vectors = 0;
  for (const tile::Instruction& instruction : function.body) {
    const std::int64_t count = tile::count_of(instruction.shape);
    largest = std::max(largest, count);
    if (instruction.opcode == Opcode::dot) largest_dot = std::max(largest_dot, count);
    if (can_vectorize(instruction)) most_vectors = std::max(most_vectors, count / vector_width);
  }
  const std::int64_t fewest = std::max(largest / elements_per_thread, usual_warp_size);
  std::int64_t wanted = largest;
  if (largest_dot > 0) {
    wanted = std::max(largest_dot / sums_per_thread, fewest);
  } else if (device.wide_accesses &&
             most_vectors >= std::max<std::int64_t>(fewest, device.warp_size)) {
    wanted = most_vectors;
  }
  const std::int64_t allowed =
      std::bit_floor(static_cast<unsigned>(std::max(device.max_threads_per_block, 1)));
  return static_cast<int>(std::min({wanted, largest, most_threads_per_block, allowed}));
}

}  // namespace

int bits_in(std::int64_t size) { return std::countr_zero(static_cast<std::uint64_t>(size)); }

AxisBits::AxisBits(const Shape& shape, std::int64_t axis) : count(bits_in(shape[axis])) {
  for (std::int64_t later = axis + 1; later < std::ssize(shape); ++later) {
    first += bits_in(shape[later]);
  }
}

int register_count(const Layout& layout) {
  return 1 << std::count(layout.begin(), layout.end(), in_register);
}

Index index_at(const Layout& layout, const std::string& counter) {
  Index index;
  int next = 0;
  for (const int place : layout) {
    index.push_back(place == in_register ? Bit{counter, next++}
                                         : Bit{std::string(thread_id_name), place});
  }
  return index;
}

Layout layout_of(const Index& index) {
  Layout layout;
  for (const Bit& bit : index)
    layout.push_back(bit.variable == thread_id_name ? bit.place : in_register);
  return layout;
}

std::string to_expression(const Index& index) {
  std::string text;
  int terms = 0;
  for (int first = 0, end = 0; first < std::ssize(index); first = end, ++terms) {
    const auto& [variable, place] = index[first];
    while (end < std::ssize(index) && index[end].variable == variable &&
           index[end].place == place + end - first) {
      ++end;
    }
    const int mask = (1 << end) - (1 << first);
    if (terms > 0) text += " | ";
    if (place == first) {
      text += fmt::format("({} & {}u)", variable, mask);
    } else {
      text += fmt::format("({} {} {} & {}u)", variable, place < first ? "<<" : ">>",
                          std::abs(place - first), mask);
    }
  }
  if (terms == 0) return "0u";
  return terms == 1 ? text : "(" + text + ")";
}

std::string is_first_owner(const Layout& layout, int threads) {
  int unused = threads - 1;
  for (const int place : layout) {
    if (place != in_register) unused &= ~(1 << place);
  }
  return unused == 0 ? "" : fmt::format("(thread_id & {}u) == 0u", unused);
}

std::vector<int> operand_bits(const tile::Instruction& view, const Shape& operand_shape) {
  std::vector<int> bits(bits_in(tile::count_of(operand_shape)));
  std::iota(bits.begin(), bits.end(), 0);
  if (view.opcode == Opcode::reshape || bits.empty()) return bits;
  for (std::int64_t axis = 0; axis < std::ssize(view.shape); ++axis) {
    const AxisBits from(operand_shape, view.opcode == Opcode::permute ? view.axes[axis] : axis);
    std::iota(bits.begin() + from.first, bits.begin() + from.first + from.count,
              AxisBits(view.shape, axis).first);
  }
  return bits;
}

bool is_box(const tile::Instruction& access) {
  return access.opcode == Opcode::load || access.opcode == Opcode::store;
}

std::string RegisterTile::at(const Index& index) const {
  Index number;
  for (std::size_t i = 0; i < layout.size(); ++i) {
    if (layout[i] == in_register) number.push_back(index[i]);
  }
  return element(to_expression(number));
}

std::string RegisterTile::element(std::string_view counter) const {
  return register_count(layout) == 1 ? name : fmt::format("{}[{}]", name, counter);
}

Layouts::Layouts(const tile::Function& function, const Capabilities& device)
    : threads_(choose_threads(function, device)) {
  if (device.tensor_cores && threads_ >= usual_warp_size) {
    mma_products_ = mma::find_products(function, device.shared_memory_bytes);
  }
  for (const auto& [id, dtype] : mma_products_) {
    chosen_.emplace_back(function.shape_of(id),
                         mma::layout_of_sums(function.shape_of(id), threads_));
  }
  if (device.wide_accesses) choose_vectorized_shapes(function);
  for (const tile::Instruction& instruction : function.body) {
    if (instruction.opcode != Opcode::dot) continue;
    chosen_.emplace_back(instruction.shape, in_register_blocks(instruction.shape));
  }
  // A reduction's result is replicated in all the threads that took part, so broadcasting it back
  // to the operand's shape needs no exchange.
  for (const tile::Instruction& instruction : function.body) {
    if (instruction.opcode != Opcode::reduce) continue;
    const Shape& whole = function.shape_of(instruction.operands[0]);
    chosen_.emplace_back(instruction.shape,
                         AxisBits(whole, instruction.axes[0]).removed_from(of(whole)));
  }
}

void Layouts::choose_vectorized_shapes(const tile::Function& function) {
  for (const tile::Instruction& instruction : function.body) {
    const std::int64_t each = tile::count_of(instruction.shape) / threads_;
    if (can_vectorize(instruction) && each >= vector_width && each <= elements_per_thread) {
      vectorized_shapes_.push_back(instruction.shape);
    }
  }
}

Layout Layouts::of(const Shape& shape) const {
  for (const auto& [chosen_shape, layout] : chosen_) {
    if (chosen_shape == shape) return layout;
  }
  // Adjacent threads take adjacent elements, or adjacent vectors, so that accesses coalesce.
  Layout layout(bits_in(tile::count_of(shape)), in_register);
  const bool has_vectors = std::find(vectorized_shapes_.begin(), vectorized_shapes_.end(), shape) !=
                           vectorized_shapes_.end();
  const auto first = layout.begin() + (has_vectors ? bits_in(vector_width) : 0);
  std::iota(first, first + std::min<int>(bits_in(threads_), layout.size()), 0);
  return layout;
}

bool Layouts::is_vectorized(const tile::Instruction& instruction) const {
  const Shape& shape = instruction.shape;
  if (!is_box(instruction) || std::find(vectorized_shapes_.begin(), vectorized_shapes_.end(),
                                        shape) == vectorized_shapes_.end()) {
    return false;
  }
  const Layout layout = of(shape);
  return register_count({layout.begin(), layout.begin() + bits_in(vector_width)}) == vector_width;
}

std::optional<DType> Layouts::mma_dtype(tile::ValueId dot) const {
  const auto found = mma_products_.find(dot);
  if (found == mma_products_.end()) return {};
  return found->second;
}

/// The layout of a `dot`'s accumulator. The threads form a grid that is as square as the matrix
/// allows, and that grid repeats over the matrix.
Layout Layouts::in_register_blocks(const Shape& shape) const {
  const int thread_bits = bits_in(threads_);
  const int row_bits = bits_in(shape[0]);
  const int column_bits = bits_in(shape[1]);
  const int across = std::min(column_bits, std::max((thread_bits + 1) / 2, thread_bits - row_bits));
  const int down = std::min(row_bits, thread_bits - across);
  Layout layout(row_bits + column_bits, in_register);
  std::iota(layout.begin(), layout.begin() + across, 0);
  std::iota(layout.begin() + column_bits, layout.begin() + column_bits + down, across);
  return layout;
}

}  // namespace weft::gpu
