#include "ops/portable/parts/tiled_product.h"

#include <weft/tile/control.h>
#include <weft/tile/math.h>
#include <weft/tile/shaping.h>

#include <utility>

#include "core/arithmetic.h"

namespace weft::portable {
namespace {

using tile::Value;

// The operands of the largest `dot` take 16 KiB of shared memory in f64.
constexpr std::int16_t small_side = 16;
constexpr std::int16_t large_side = 64;
constexpr std::int16_t dot_depth = 16;

/// The most steps of one block in one launch. Mesa's software driver ends a thread's loops after
/// 65,535 iterations in all, including those inside a `dot`.
std::int64_t most_steps_of(const Tiling& tiling) {
  constexpr std::int64_t most_dot_depth = 1024;
  constexpr std::int64_t most_row_steps = 256;
  return tiling.rows < small_side ? most_row_steps / tiling.rows : most_dot_depth / tiling.depth;
}

}  // namespace

bool is_tiny(const ProductSizes& sizes) {
  double work = 1;
  for (const std::int64_t size : {sizes.batch, sizes.rows, sizes.columns, sizes.depth}) {
    work *= static_cast<double>(size);
  }
  return work < 1 << 17;
}

Tiling Tiling::choose(const ProductSizes& sizes, bool a_transposed, bool b_transposed) {
  if (is_tiny(sizes)) return {small_side, small_side, dot_depth};
  const auto side = [](std::int64_t size) {
    return size > large_side / 2 ? large_side : small_side;
  };
  return {side(sizes.rows), side(sizes.columns), dot_depth, a_transposed, b_transposed};
}

void launch_product(const EpilogueKernel& kernel, const ProductSizes& sizes, Tiling tiling,
                    const Tensor& result, tile::Arguments operands, EpilogueCall& epilogue) {
  const SplitK split(
      {ceil_div(sizes.columns, tiling.columns), ceil_div(sizes.rows, tiling.rows), sizes.batch},
      ceil_div(sizes.depth, tiling.depth), most_steps_of(tiling));
  const Tensor partials = split.partials_for(result);
  operands.insert(operands.begin(), {partials, tiling.packed()});
  if (epilogue.kernels && partials.shares_storage(result)) {
    operands.insert(operands.begin(), epilogue.arguments.begin(), epilogue.arguments.end());
    epilogue.is_done = true;
    return split.launch(epilogue.kernels->kernel_for(kernel), std::move(operands));
  }
  split.launch(kernel.plain(), std::move(operands));
  SplitK::reduce_partials(partials, result);
}

ProductTile::ProductTile(tile::Constant packed_tiling, DType index)
    : tiling_(std::bit_cast<Tiling>(packed_tiling)), index_(index) {}

Value ProductTile::positions(const Value& number, std::int64_t count, int axis) const {
  const Value offsets = unsqueeze(cast(tile::arange(count), index_), 1 - axis);
  return cast(number * count, index_) + offsets;
}

Value ProductTile::rows() const { return positions(tile::block_id(1), tiling_.rows, 0); }

Value ProductTile::columns() const { return positions(tile::block_id(0), tiling_.columns, 1); }

Value ProductTile::multiply(const SplitKBlock& split, DType dtype, const Fetch& a,
                            const Fetch& b) const {
  if (tiling_.rows == 1) return multiply_row(split, dtype, a, b);
  const int a_depth_axis = tiling_.a_transposed ? 0 : 1;
  const int b_depth_axis = tiling_.b_transposed ? 1 : 0;
  const Value row = positions(tile::block_id(1), tiling_.rows, 1 - a_depth_axis);
  const Value column = positions(tile::block_id(0), tiling_.columns, 1 - b_depth_axis);
  Value total = tile::zeros({tiling_.rows, tiling_.columns}, dtype);
  tile::loop(split.begin, split.end, 1, {total}, [&](const Value& step) {
    const Value left = a(row, positions(step, tiling_.depth, a_depth_axis));
    const Value right = b(positions(step, tiling_.depth, b_depth_axis), column);
    total = dot(tiling_.a_transposed ? transpose(left) : left,
                tiling_.b_transposed ? transpose(right) : right, total);
  });
  return total;
}

Value ProductTile::multiply_row(const SplitKBlock& split, DType dtype, const Fetch& a,
                                const Fetch& b) const {
  const int depth_axis = tiling_.b_transposed ? 1 : 0;
  const Value column = positions(tile::block_id(0), tiling_.columns, 1 - depth_axis);
  Shape shape{tiling_.columns, tiling_.columns};
  shape[depth_axis] = tiling_.depth;
  // Each thread accumulates on its own, so there is only one reduction across threads, at the end.
  Value totals = tile::zeros(shape, dtype);
  tile::loop(split.begin, split.end, 1, {totals}, [&](const Value& step) {
    const Value inner = positions(step, tiling_.depth, depth_axis);
    totals += a(rows(), inner) * b(inner, column);
  });
  return reshape(sum(totals, depth_axis), {1, tiling_.columns});
}

tile::Values batch_coordinates(const tile::In& x, int axes, Value number) {
  tile::Values coordinates;
  for (int axis = axes - 1; axis >= 0; --axis) {
    coordinates.insert(coordinates.begin(), axis == 0 ? number : number % x.size(axis));
    number /= x.size(axis);
  }
  return coordinates;
}

}  // namespace weft::portable
