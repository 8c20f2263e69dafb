// The tensor is seen as [outer, size, inner] and cut into tiles, each of which one block scans.
// Where the axis is longer than a tile, the tiles' totals are scanned first, in the same way, and
// each tile starts from the total before it. So rounding errors grow with the log of the length.

#include "ops/portable/scan.h"

#include <weft/tile.h>

#include "core/arithmetic.h"
#include "core/axes.h"
#include "core/immortal.h"
#include "core/tensor_impl.h"

namespace weft::portable {
namespace {

using tile::block_id;
using tile::Constant;
using tile::In;
using tile::Out;

/// The tile is longest along the axis that is contiguous in memory.
Shape scan_tile_shape(const Tensor& x) {
  if (x.size(2) >= 8) return {1, 16, 32};
  return x.size(1) <= 128 ? Shape{16, 32, 1} : Shape{1, 512, 1};
}

void scan_middle_axis(const Tensor& out, const Tensor& in) {
  static const Immortal<tile::Kernel> total_tiles(
      "cumsum_totals", [](Out totals, In x, Constant outer, Constant size, Constant inner) {
        const tile::Values origin{block_id(2) * outer, block_id(1) * size, block_id(0) * inner};
        totals.store({origin[0], block_id(1), origin[2]},
                     sum(x.load(origin, {outer, size, inner}), 1));
      });
  static const Immortal<tile::Kernel> scan_tiles(
      "cumsum", [](Out y, In x, In totals, Constant outer, Constant size, Constant inner) {
        const tile::Values origin{block_id(2) * outer, block_id(1) * size, block_id(0) * inner};
        const auto before = totals.load({origin[0], block_id(1) - 1, origin[2]}, {outer, 1, inner});
        y.store(origin, before + tile::cumsum(x.load(origin, {outer, size, inner}), 1));
      });

  const Shape box = scan_tile_shape(in);
  const Shape grid{ceil_div(in.size(2), box[2]), ceil_div(in.size(1), box[1]),
                   ceil_div(in.size(0), box[0])};
  // The first tile reads no total, so with one tile any tensor will do.
  Tensor running = in;
  if (grid[1] > 1) {
    const Spec spec(in.dtype(), {in.size(0), grid[1], in.size(2)}, in.device());
    const Tensor totals = allocate_tensor(spec);
    total_tiles->launch(grid, totals, in, box[0], box[1], box[2]);
    running = allocate_tensor(spec);
    scan_middle_axis(running, totals);
  }
  scan_tiles->launch(grid, out, in, running, box[0], box[1], box[2]);
}

}  // namespace

void cumsum(const Tensor& out, const Tensor& x, int axis) {
  if (out.numel() == 0) return;
  const AroundAxis extent(x.shape(), axis);
  const Shape shape{extent.outer, extent.size, extent.inner};
  scan_middle_axis(out.view(shape), x.view(shape));
}

}  // namespace weft::portable
