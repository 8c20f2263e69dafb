// The description of a batched matrix product, which gemm() and each of its paths take.

#pragma once

#include <cstdint>

#include "cpu/matmul/matrix.h"

namespace weft::cpu {

class Epilogue;

/// c = a b + bias for each matrix of a batch, with a of [rows, depth] and b of [depth, columns].
/// The depth is what BLAS calls k. a and b have strides that are not negative, and one dtype,
/// float or integer, except that f32, f16 and bf16 may be mixed.
struct Gemm {
  Shape batch = {};
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t depth = 0;
  MatrixBatch a = {};
  MatrixBatch b = {};
  /// Optional: `columns` contiguous values, f32 for narrow floats and otherwise of a's dtype.
  const void* bias = nullptr;
  void* c = nullptr;  ///< Contiguous [batch..., rows, columns].
  /// That of a, though narrow floats may also give f32.
  DType c_dtype = DType::f32;
  const Epilogue* epilogue = nullptr;
  bool has_bf16_pairs = false;  ///< As in `PanelProduct`. Only the blocked path takes it.
  /// If b is over 64 columns of a wider matrix, the width of that. The result then has the very
  /// bits of those columns of the whole product.
  int64_t whole_columns = 0;
};

}  // namespace weft::cpu
