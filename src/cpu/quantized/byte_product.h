// Exact products of matrices of u8 or i8 with zero points, on all threads.

#pragma once

#include "cpu/matmul/matrix.h"
#include "cpu/quantized/kernels.h"

namespace weft::cpu {

class Epilogue;

/// The columns in a panel of packed weights.
inline int64_t byte_panel_width(const IntegerKernels& kernels = best_integer_kernels()) {
  return kernels.tile_panels * panel_rows;
}

/// Packs a matrix as [panels, ceil(depth / 4) + 1, panel width] words. A word has four consecutive
/// elements of a column, plus 128 if they are signed. Each panel's last row has the columns' sums.
void pack_bytes(const AnyMatrix& from, int64_t depth, int64_t columns, std::uint32_t* to,
                const IntegerKernels& kernels = best_integer_kernels());

/// c = (a - a_zeros) (b - b_zeros). No size may be zero.
struct ByteProduct {
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t depth = 0;
  AnyMatrix a = {};  ///< With contiguous rows.
  const std::uint32_t* panels = nullptr;
  DType b_dtype = DType::u8;
  /// Optional. They have the dtype of their matrix, and broadcast to c.
  AnyMatrix a_zeros = {};
  AnyMatrix b_zeros = {};
  std::int32_t* c = nullptr;  ///< Contiguous.
  const Epilogue* epilogue = nullptr;
};

void multiply_bytes(const ByteProduct& problem,
                    const IntegerKernels& kernels = best_integer_kernels());

}  // namespace weft::cpu
