// Products with a right operand that was packed ahead, on all threads.

#pragma once

#include <cstdint>

#include "cpu/matmul/matrix.h"
#include "cpu/matmul/work_grid.h"

namespace weft::cpu {

class Epilogue;

/// Supplies the left operand a few rows at a time, so that it need not exist as a whole.
class RowSource {
 public:
  virtual ~RowSource() = default;

  /// The floats of workspace that rows() needs for this many rows.
  virtual int64_t workspace_size(int64_t rows) const = 0;
  virtual Matrix<const float> rows(Span rows, float* workspace) const = 0;
};

/// The rows of a matrix of any strides and float dtype but f64.
class MatrixRows final : public RowSource {
 public:
  MatrixRows(const AnyMatrix& matrix, int64_t depth) : matrix_(matrix), depth_(depth) {}

  int64_t workspace_size(int64_t rows) const override;
  Matrix<const float> rows(Span rows, float* workspace) const override;

 private:
  bool is_read_in_place() const {
    return matrix_.dtype == DType::f32 && matrix_.column_stride == 1;
  }

  AnyMatrix matrix_;
  int64_t depth_;
};

/// c = a b + bias. No size may be zero.
struct PackedGemm {
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t depth = 0;
  const float* panels = nullptr;  ///< b, as pack_panels() leaves it.
  const float* bias = nullptr;    ///< Optional, with a value for each column.
  Matrix<float> c = {};           ///< With a column stride of 1.
  const Epilogue* epilogue = nullptr;
};

/// The result does not depend on the number of threads.
void gemm_packed(const PackedGemm& problem, const RowSource& a);

/// pack_panels() on all threads.
void pack_all_panels(const AnyMatrix& from, int64_t rows, int64_t columns, float* to);

}  // namespace weft::cpu
