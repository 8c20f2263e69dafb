#include "cpu/copy/copy.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include <weft/threads.h>

#include "core/arithmetic.h"
#include "core/dtypes.h"
#include "core/layout.h"
#include "core/tensor_impl.h"
#include "cpu/copy/elements.h"
#include "cpu/copy/transpose.h"

namespace weft::cpu {
namespace {

// A transposing copy goes through a buffer of this many rows and bytes per row. Both tensors are
// then accessed in whole cache lines, even if their strides map all rows to one cache set.
constexpr std::int64_t transpose_tile_rows = 64;
constexpr std::int64_t transpose_row_bytes = 256;
constexpr std::int64_t least_transposed_side = 4;
// Contiguous runs of the destination that are at least this long are written without a buffer.
constexpr std::int64_t least_in_place_run = 32;

/// The axes of a copy, merged where both sides allow, in the destination's memory order.
struct CopyAxes {
  CopyAxes(const Spec& destination, const Shape& source_strides) {
    for (const std::int64_t axis : axes_by_stride(destination)) {
      std::int64_t size = destination.shape[axis];
      if (!shape.empty() && to.back() == destination.strides[axis] * size &&
          from.back() == source_strides[axis] * size) {
        size *= shape.back();
        drop(shape.size() - 1);
      }
      shape.push_back(size);
      to.push_back(destination.strides[axis]);
      from.push_back(source_strides[axis]);
    }
  }

  void drop(std::size_t axis) {
    for (Shape* list : {&shape, &to, &from}) list->erase(list->begin() + axis);
  }

  Shape shape;
  Shape to;
  Shape from;
};

/// Copies where the destination is contiguous along its last axis, and the source along `across`.
void copy_transposed(void* to, void* from, DType dtype, CopyAxes axes, std::size_t across) {
  const int size = size_of(dtype);
  const std::int64_t rows = axes.shape.back();
  const std::int64_t columns = axes.shape[across];
  const std::int64_t from_stride = axes.from.back();
  const std::int64_t to_stride = axes.to[across];
  axes.drop(axes.shape.size() - 1);
  axes.drop(across);
  const Elements to_planes(to, dtype, axes.shape, axes.to);
  const Elements from_planes(from, dtype, axes.shape, axes.from);

  const std::int64_t tile_columns = transpose_row_bytes / size;
  const std::int64_t down = ceil_div(rows, transpose_tile_rows);
  const std::int64_t per_plane = down * ceil_div(columns, tile_columns);
  const std::int64_t tiles = Spec(dtype, axes.shape).numel() * per_plane;
  const std::int64_t tile_size =
      std::min(rows, transpose_tile_rows) * std::min(columns, tile_columns);
  parallel_for(tiles, grain_for(tile_size), [&](std::int64_t begin, std::int64_t end) {
    alignas(64) std::byte tile[transpose_tile_rows * transpose_row_bytes];
    for (std::int64_t index = begin; index < end; ++index) {
      const std::int64_t row = index % per_plane % down * transpose_tile_rows;
      const std::int64_t column = index % per_plane / down * tile_columns;
      const std::int64_t height = std::min(transpose_tile_rows, rows - row);
      const std::int64_t width = std::min(tile_columns, columns - column);
      const std::byte* source =
          from_planes.run_at(index / per_plane).first + (row * from_stride + column) * size;
      for (std::int64_t r = 0; r < height; ++r) {
        std::memcpy(tile + r * transpose_row_bytes, source + r * from_stride * size, width * size);
      }
      transpose(to_planes.run_at(index / per_plane).first + (column * to_stride + row) * size,
                to_stride, tile, tile_columns, height, width, size);
    }
  });
}

void copy_range(const Elements& to, const Elements& from, std::int64_t begin, std::int64_t end) {
  if (from.dtype() == to.dtype() && from.is_one_run() && from.stride() == 1) {
    return to.write(begin, end - begin, from.run_at(begin).first, to.dtype());
  }
  constexpr std::int64_t block = 1024;
  alignas(64) std::byte buffer[block * sizeof(double)];
  const bool in_place = to.stride() == 1 && to.run_at(0).length >= least_in_place_run;
  for (std::int64_t count = 0; begin < end; begin += count) {
    if (in_place) {
      const Elements::Run run = to.run_at(begin);
      count = std::min(run.length, end - begin);
      from.read(begin, count, run.first, to.dtype());
    } else {
      count = std::min(block, end - begin);
      from.read(begin, count, buffer, to.dtype());
      to.write(begin, count, buffer, to.dtype());
    }
  }
}

void copy_to_tensor(const Tensor& to, void* from, DType dtype, const Shape& strides) {
  if (to.numel() == 0) return;
  const CopyAxes axes(to.spec(), strides);
  if (dtype == to.dtype() && axes.shape.size() > 1 && axes.to.back() == 1 &&
      std::abs(axes.from.back()) > 1 && axes.shape.back() >= least_transposed_side) {
    const auto across = static_cast<std::size_t>(std::find(axes.from.begin(), axes.from.end(), 1) -
                                                 axes.from.begin());
    if (across < axes.shape.size() && axes.shape[across] >= least_transposed_side) {
      return copy_transposed(address_of(to), from, dtype, axes, across);
    }
  }
  const Elements destination(address_of(to), to.dtype(), axes.shape, axes.to);
  const Elements source(from, dtype, axes.shape, axes.from);
  parallel_for(to.numel(), parallel_grain, [&](std::int64_t begin, std::int64_t end) {
    copy_range(destination, source, begin, end);
  });
}

}  // namespace

void copy(const Tensor& to, const Tensor& from) {
  copy_to_tensor(to, address_of(from), from.dtype(), broadcast_strides(from.spec(), to.shape()));
}

void fill(const Tensor& to, Scalar value) {
  alignas(double) std::byte element[sizeof(double)];
  store_scalar(value, to.dtype(), element);
  copy_to_tensor(to, element, to.dtype(), Shape(to.shape().size(), 0));
}

}  // namespace weft::cpu
