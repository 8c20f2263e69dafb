#include "cpu/tile_shaping.h"

#include <cstring>
#include <type_traits>

#include "core/axes.h"
#include "core/layout.h"
#include "cpu/convert.h"
#include "cpu/elements.h"
#include "cpu/fold.h"
#include "cpu/gemm.h"
#include "cpu/transpose.h"

namespace weft::cpu {
namespace {

using tile::Opcode;

Fold fold_of(Opcode combiner) {
  if (combiner == Opcode::add) return Fold::sum;
  if (combiner == Opcode::mul) return Fold::prod;
  return combiner == Opcode::max ? Fold::max : Fold::min;
}

template <class T>
void scan_as(Opcode combiner, void* destination, const void* source, AroundAxis parts) {
  // Integers add and multiply unsigned, since signed overflow is undefined.
  using Wrapping = typename std::conditional_t<std::is_integral_v<T>, std::make_unsigned<T>, std::type_identity<T>>::type;
  const auto scan = [&](auto combine) {
    auto* out = static_cast<T*>(destination);
    const auto* in = static_cast<const T*>(source);
    const std::int64_t plane = parts.size * parts.inner;
    for (std::int64_t outer = 0; outer < parts.outer; ++outer, out += plane, in += plane) {
      std::memcpy(out, in, parts.inner * sizeof(T));
      for (std::int64_t i = parts.inner; i < plane; ++i) out[i] = static_cast<T>(combine(out[i - parts.inner], in[i]));
    }
  };
  if (combiner == Opcode::add) scan([](Wrapping a, Wrapping b) { return a + b; });
  if (combiner == Opcode::mul) scan([](Wrapping a, Wrapping b) { return a * b; });
  if (combiner == Opcode::max) scan([](T a, T b) { return a >= b || a != a ? a : b; });
  if (combiner == Opcode::min) scan([](T a, T b) { return a <= b || a != a ? a : b; });
}

}  // namespace

void rearrange_tile(const tile::Instruction& instruction, void* out, const void* in, const Shape& from) {
  const DType type = instruction.type;
  if (instruction.axes == Shape{1, 0}) return transpose(out, from[0], in, from[1], from[0], from[1], size_of(type));
  const Spec source(type, from);
  Shape strides;
  if (instruction.opcode == Opcode::broadcast) strides = broadcast_strides(source, instruction.shape);
  for (const std::int64_t axis : instruction.axes) strides.push_back(source.strides[axis]);
  Elements(const_cast<void*>(in), type, instruction.shape, strides).read(0, tile::count_of(instruction.shape), out, type);
}

void reduce_tile(const tile::Instruction& instruction, void* out, const void* in, const Shape& from, std::byte* room) {
  const FoldLoops loops = fold_loops(fold_of(instruction.combiner), instruction.type);
  const AroundAxis parts(from, static_cast<int>(instruction.axes[0]));
  const std::int64_t size = size_of(loops.type);
  const std::int64_t count = parts.outer * parts.size * parts.inner;
  const auto* values = static_cast<const std::byte*>(in);
  auto* results = static_cast<std::byte*>(out);
  if (loops.type != instruction.type) {
    convert(room, loops.type, in, instruction.type, count);
    values = room;
    results = room + count * size;
  }
  for (std::int64_t outer = 0; outer < parts.outer; ++outer) {
    const std::byte* plane = values + outer * parts.size * parts.inner * size;
    std::byte* totals = results + outer * parts.inner * size;
    if (parts.inner == 1) {
      loops.fold(totals, plane, parts.size);
    } else {
      std::memcpy(totals, plane, parts.inner * size);
      loops.merge(totals, plane + parts.inner * size, parts.inner, parts.size - 1, parts.inner);
    }
  }
  if (results != out) convert(out, instruction.type, results, loops.type, parts.outer * parts.inner);
}

void scan_tile(const tile::Instruction& instruction, void* out, const void* in) {
  const AroundAxis parts(instruction.shape, static_cast<int>(instruction.axes[0]));
  if (instruction.type == DType::f32) scan_as<float>(instruction.combiner, out, in, parts);
  if (instruction.type == DType::f64) scan_as<double>(instruction.combiner, out, in, parts);
  if (instruction.type == DType::i32) scan_as<std::int32_t>(instruction.combiner, out, in, parts);
  if (instruction.type == DType::i64) scan_as<std::int64_t>(instruction.combiner, out, in, parts);
}

void multiply_tiles(const tile::Instruction& instruction, void* out, const void* a, const void* b, std::int64_t depth) {
  const DType type = instruction.type;
  const std::int64_t columns = instruction.shape[1];
  gemm({.rows = instruction.shape[0], .columns = columns, .depth = depth,
        .a = {.first = {a, type, depth, 1}}, .b = {.first = {b, type, columns, 1}}, .c = out, .c_dtype = type});
}

}  // namespace weft::cpu
