#include "cpu/tiles/product_loop.h"

#include <algorithm>
#include <cstring>

#include "core/tensor_impl.h"
#include "cpu/copy/elements.h"
#include "cpu/matmul/gemm.h"
#include "cpu/matmul/micro_kernel.h"
#include "cpu/matmul/pack.h"
#include "cpu/matmul/work_grid.h"

namespace weft::cpu {
namespace {

using tile::Opcode;
using tile::ValueId;

/// Of the factor on this `side`, 0 for the left, in the last two axes of its tensor.
int depth_axis_of(int side, bool is_transposed) { return (side == 0) != is_transposed ? 1 : 0; }

/// A factor as `lines` rows or columns, of which the first `inside` are in its tensor.
struct FactorLines {
  /// Rows or columns outside are zeros, so such a factor is copied.
  AnyMatrix padded(Scratch<std::byte>& copy) const {
    if (inside == lines) return matrix;
    const std::int64_t line_bytes = depth * size_of(matrix.dtype);
    copy = Scratch<std::byte>(lines * line_bytes);
    Elements(const_cast<void*>(matrix.data), matrix.dtype, {inside, depth},
             {matrix.row_stride, matrix.column_stride})
        .read(0, inside * depth, copy.data(), matrix.dtype);
    std::memset(&copy[inside * line_bytes], 0, (lines - inside) * line_bytes);
    return {copy.data(), matrix.dtype, depth, 1};
  }

  AnyMatrix matrix;  ///< [lines, depth]
  std::int64_t lines;
  std::int64_t inside;
  std::int64_t depth;
};

/// Whether the micro-kernel can take the left factor as it is, and the cache all of the right one.
bool suits_one_packing(const FactorLines& left, const FactorLines& right) {
  return left.matrix.dtype == DType::f32 && left.matrix.column_stride == 1 &&
         right.matrix.dtype == DType::f32 && left.lines >= 8 && right.lines >= 16 &&
         right.lines * right.depth * size_of(DType::f32) <= resident_bytes();
}

void multiply_with_packed(const FactorLines& left, const FactorLines& right, PackedFactor& packed,
                          float* sums) {
  const PackedFactor::Key key = {reinterpret_cast<std::intptr_t>(right.matrix.data),
                                 right.matrix.row_stride,
                                 right.matrix.column_stride,
                                 right.depth,
                                 right.lines,
                                 right.inside};
  Scratch<std::byte> copy;
  if (packed.key != key) {
    packed = {};  // With two blocks at once, malloc would grow and trim its heap for each.
    packed = {key, Scratch<float>(round_up(right.lines, panel_width<float>()) * right.depth)};
    pack_panels(right.padded(copy).transposed(), right.depth, right.lines, packed.panels.data());
  }
  multiply_panels<float>({.rows = left.lines,
                          .columns = right.lines,
                          .depth = left.depth,
                          .a = left.padded(copy).as<float>(),
                          .b = Panels<float>::packed(packed.panels.data(), right.depth),
                          .c = {sums, right.lines}});
}

}  // namespace

std::optional<ProductLoop> ProductLoop::at(const tile::Function& kernel, ValueId loop) {
  const std::vector<tile::Instruction>& body = kernel.body;
  ValueId end = loop + 1;
  const auto is_allowed = [](Opcode opcode) {
    return opcode == Opcode::carry || opcode == Opcode::constant || opcode == Opcode::load ||
           opcode == Opcode::permute || opcode == Opcode::dot || opcode == Opcode::yield;
  };
  while (is_allowed(body[end].opcode)) ++end;
  if (body[loop].opcode != Opcode::loop || body[end].opcode != Opcode::end ||
      body[loop + 1].opcode != Opcode::carry || body[loop + 2].opcode == Opcode::carry) {
    return {};
  }
  ProductLoop product;
  product.loop_ = loop;
  product.dot_ = body[end - 1].operands[1];
  const tile::Instruction& dot = body[product.dot_];
  if (dot.opcode != Opcode::dot || dot.operands[2] != loop + 1) return {};

  for (int side = 0; side < 2; ++side) {
    const tile::Instruction& factor = body[dot.operands[side]];
    const bool is_transposed = factor.opcode == Opcode::permute && factor.axes == Shape{1, 0};
    product.factors_[side] = {is_transposed ? factor.operands[0] : dot.operands[side],
                              is_transposed};
    const tile::Instruction& load = body[product.factors_[side].load];
    if (load.opcode != Opcode::load) return {};
    const auto& [dtype, dim, is_output] = kernel.tensors[load.tensor];
    const tile::Instruction& fill = body[load.operands.back()];
    const int depth_axis = depth_axis_of(side, is_transposed);
    const bool is_rounded = tile::precision_of(dot) != dot.type && tile::precision_of(dot) != dtype;
    if (is_rounded || !is_floating_point(dtype) || dtype == DType::f8 ||
        fill.opcode != Opcode::constant || fill.immediate.to_double() != 0 ||
        load.shape[depth_axis] != body[loop].immediate.to_integer()) {
      return {};
    }
    for (int axis = 0; axis < dim; ++axis) {
      const ValueId at = load.operands[axis];
      const bool is_fixed = at < loop || body[at].opcode == Opcode::constant;
      if (axis == dim - 2 + depth_axis ? at != loop : !is_fixed) return {};
    }
  }
  return product;
}

bool ProductLoop::run(const tile::Function& kernel, const tile::Launch& launch, const Block* values,
                      PackedFactor& packed, void* sums) const {
  const auto integer = [&](ValueId id) {
    return *static_cast<const std::int64_t*>(values[id].data());
  };
  const tile::Instruction& loop = kernel.body[loop_];
  const std::int64_t begin = integer(loop.operands[0]);
  const std::int64_t end = integer(loop.operands[1]);
  std::array<FactorLines, 2> sides;
  for (int side = 0; side < 2; ++side) {
    const tile::Instruction& load = kernel.body[factors_[side].load];
    const Tensor& tensor = launch.tensors[load.tensor];
    const Spec& spec = tensor.spec();
    const int depth_axis = depth_axis_of(side, factors_[side].is_transposed);
    const int along = spec.dim() - 2 + depth_axis;
    const int across = spec.dim() - 1 - depth_axis;
    std::int64_t offset = 0;
    for (int axis = 0; axis < spec.dim(); ++axis) {
      const std::int64_t at = axis == along ? begin : integer(load.operands[axis]);
      if (at < 0 || at >= spec.shape[axis] || spec.strides[axis] < 0) return false;
      offset += at * spec.strides[axis];
    }
    const std::int64_t lines = load.shape[1 - depth_axis];
    const std::int64_t stepped =
        round_up(std::min(end, spec.shape[along]) - begin, loop.immediate.to_integer());
    sides[side] = {
        AnyMatrix{address_of(tensor), spec.dtype, spec.strides[across], spec.strides[along]}
            .shifted(offset),
        lines, std::min(lines, spec.shape[across] - integer(load.operands[across])),
        std::min(stepped, spec.shape[along] - begin)};
  }
  if (sides[0].depth != sides[1].depth) return false;

  const bool right_may_change = kernel.tensors[kernel.body[factors_[1].load].tensor].is_output;
  if (!right_may_change && kernel.type_of(dot_) == DType::f32 &&
      suits_one_packing(sides[0], sides[1])) {
    multiply_with_packed(sides[0], sides[1], packed, static_cast<float*>(sums));
    return true;
  }
  std::array<Scratch<std::byte>, 2> copies;
  gemm({.rows = sides[0].lines,
        .columns = sides[1].lines,
        .depth = sides[0].depth,
        .a = {.first = sides[0].padded(copies[0])},
        .b = {.first = sides[1].padded(copies[1]).transposed()},
        .c = sums,
        .c_dtype = kernel.type_of(dot_)});
  return true;
}

}  // namespace weft::cpu
