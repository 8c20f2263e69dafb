// Elements that keep their dtype move as integers of their size. That keeps every bit of a NaN or
// a subnormal, needs no f64 of the device, and lets dtypes share their kernels.

#include "ops/portable/copy.h"

#include <cstdlib>

#include "core/arithmetic.h"
#include "core/dtypes.h"
#include "core/immortal.h"
#include "core/tensor_impl.h"
#include "ops/portable/parts/elementwise_launch.h"

namespace weft::portable {
namespace {

using tile::In;
using tile::Out;
using tile::Value;

constexpr std::int64_t square_side = 32;

Tensor as_integers(const Tensor& x) {
  Spec spec = x.spec();
  for (const DType dtype : {DType::u8, DType::i16, DType::i32, DType::i64}) {
    if (size_of(dtype) == size_of(x.dtype())) spec.dtype = dtype;
  }
  return tensor_on(impl_of(x).storage, spec);
}

/// The axis of `x` with the smallest stride, if that is not the last, and both are long enough for
/// a tiled transpose to pay.
std::optional<int> axis_to_transpose(const Tensor& x) {
  if (x.dim() < 2 || x.size(-1) < square_side / 2) return {};
  std::optional<int> closest;
  for (int axis = 0; axis < x.dim() - 1; ++axis) {
    if (x.stride(axis) == 0 || x.size(axis) < square_side / 2) continue;
    if (std::abs(x.stride(axis)) < std::abs(x.stride(closest.value_or(-1)))) closest = axis;
  }
  return closest;
}

/// A tiled transpose. A block reads a square along `axis` and writes it along the last axis, so
/// both are coalesced.
void copy_transposed(Tensors pair, int axis) {
  static const Immortal<tile::Kernel> kernel("transpose", [](Out to, In from) {
    const Value column = tile::block_id(0) * square_side;
    const Value row = tile::block_id(1) * square_side;
    const Value matrix = tile::block_id(2);
    const Value values =
        from.load(origin_in_matrix(to, matrix, column, row), {square_side, square_side});
    to.store(origin_in_matrix(to, matrix, row, column), transpose(values));
  });
  move_axis_last(pair, axis);
  pad_rank(pair);
  const std::int64_t columns = pair[0].size(-2);
  const std::int64_t rows = pair[0].size(-1);
  kernel->launch({ceil_div(columns, square_side), ceil_div(rows, square_side),
                  pair[0].numel() / (rows * columns)},
                 pair[0].transpose(-2, -1), pair[1]);
}

}  // namespace

void copy(const Tensor& to, const Tensor& from) {
  static const Immortal<tile::Kernel> kernel("copy", [](Out y, In x) {
    const ElementBlock block(y);
    block.write(y, block.read(x));
  });
  if (to.numel() == 0) return;
  const ElementwiseLaunch pair(
      to.dtype() == from.dtype() ? Tensors{as_integers(to), as_integers(from)} : Tensors{to, from});
  if (const std::optional<int> axis = axis_to_transpose(pair.views[1])) {
    copy_transposed(pair.views, *axis);
  } else {
    kernel->launch(pair.grid, pair.views[0], pair.views[1]);
  }
}

void fill(const Tensor& to, Scalar value) {
  static const Immortal<tile::Kernel> kernel(
      "fill", [](Out y, tile::Scalar<std::int64_t> bits) { ElementBlock(y).write(y, bits); });
  if (to.numel() == 0) return;
  // The element lands in the low bytes, which are the ones that a narrowing store keeps.
  std::int64_t bits = 0;
  store_scalar(value, to.dtype(), &bits);
  const ElementwiseLaunch target({as_integers(to)});
  kernel->launch(target.grid, target.views[0], bits);
}

}  // namespace weft::portable
