#include "gpu/lowering/tensor_cores.h"

#include <algorithm>

#include "gpu/lowering/placement.h"

namespace weft::gpu::mma {
namespace {

using tile::Opcode;

/// The 16-bit dtypes that are known to hold every element of a value.
struct Exactness {
  Exactness operator&(Exactness other) const { return {f16 && other.f16, bf16 && other.bf16}; }

  bool f16 = false;
  bool bf16 = false;
};

Exactness exactness_of(const tile::Function& function, const tile::Instruction& instruction,
                       const std::vector<Exactness>& earlier) {
  const auto& operands = instruction.operands;
  if (instruction.type != DType::f32) return {};
  if (is_view(instruction.opcode)) return earlier[operands[0]];
  switch (instruction.opcode) {
    case Opcode::constant: {
      const bool is_zero = instruction.immediate.to_double() == 0;
      return {is_zero, is_zero};
    }
    case Opcode::select:
      return earlier[operands[1]] & earlier[operands[2]];
    case Opcode::load:
    case Opcode::gather: {
      const DType dtype = function.tensors[instruction.tensor].dtype;
      return Exactness{dtype == DType::f16, dtype == DType::bf16} & earlier[operands.back()];
    }
    default:
      return {};
  }
}

}  // namespace

std::map<tile::ValueId, DType> find_products(const tile::Function& function,
                                             std::int64_t shared_bytes) {
  std::map<tile::ValueId, DType> products;
  std::vector<Exactness> exact;
  for (const tile::Instruction& instruction : function.body) {
    const auto id = static_cast<tile::ValueId>(exact.size());
    exact.push_back(exactness_of(function, instruction, exact));
    if (instruction.opcode != Opcode::dot) continue;
    const Shape& shape = instruction.shape;
    const bool fits = shape[0] >= rows && shape[1] >= columns &&
                      function.shape_of(instruction.operands[0])[1] >= depth &&
                      (shape[0] + shape[1]) * (depth / 2 + line_padding) * 4 <= shared_bytes;
    const Exactness factors = exact[instruction.operands[0]] & exact[instruction.operands[1]];
    if (fits && (factors.f16 || factors.bf16))
      products[id] = factors.f16 ? DType::f16 : DType::bf16;
  }
  return products;
}

Layout layout_of_sums(const Shape& shape, int threads) {
  const int first_row_bit = bits_in(shape[1]);
  Layout layout(first_row_bit + bits_in(shape[0]), in_register);
  layout[1] = 0;
  layout[2] = 1;
  std::copy(line_in_warp.begin(), line_in_warp.end(), layout.begin() + first_row_bit);

  // Each further bit of the thread id halves the longer side of a warp's part of the matrix.
  int height = bits_in(shape[0]);
  int width = bits_in(shape[1]);
  for (int place = line_in_warp.back() + 1; place < bits_in(threads); ++place) {
    if (height > std::max(width, bits_in(rows))) {
      layout[first_row_bit + --height] = place;
    } else if (width > bits_in(columns)) {
      layout[--width] = place;
    }
  }
  return layout;
}

}  // namespace weft::gpu::mma
