// The rows that share a position, such as a token's heads, share one table of sines and cosines.

#include "cpu/attention/rotary.h"

#include <algorithm>

#include <weft/threads.h>

#include "core/tensor_impl.h"
#include "cpu/matmul/work_grid.h"
#include "cpu/scratch.h"

#ifndef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/attention/rotary.cpp"
#endif
#include <hwy/foreach_target.h>

#include "cpu/simd/row-inl.h"
#include "cpu/simd/trigonometry-inl.h"

HWY_BEFORE_NAMESPACE();
namespace weft::cpu::HWY_NAMESPACE {

/// Turns the pairs of `rows` rows that have one position. `table` has room for two rows of pairs.
void rotate_rows(Matrix<const float> x, int64_t rows, float position, const float* frequencies,
                 int64_t pairs, bool interleaved, float* table, Matrix<float> out) {
  const hn::ScalableTag<float> d;
  const float* cosines = table;
  const float* sines = table + pairs;
  for_row<float>(pairs, [&](auto at) HWY_ATTR {
    const auto angles = at.load(frequencies) * hn::Set(d, position);
    at.store(cos(d, angles), table);
    at.store(sin(d, angles), table + pairs);
  });
  for (int64_t row = 0; row < rows; ++row) {
    const float* __restrict from = &x(row, 0);
    float* __restrict to = &out(row, 0);
    if (interleaved) {
      for (int64_t i = 0; i < pairs; ++i) {
        to[2 * i] = from[2 * i] * cosines[i] - from[2 * i + 1] * sines[i];
        to[2 * i + 1] = from[2 * i + 1] * cosines[i] + from[2 * i] * sines[i];
      }
      continue;
    }
    for_row<float>(pairs, [&](auto at) HWY_ATTR {
      const auto first = at.load(from);
      const auto second = at.load(from + pairs);
      at.store(first * at.load(cosines) - second * at.load(sines), to);
      at.store(second * at.load(cosines) + first * at.load(sines), to + pairs);
    });
  }
}

}  // namespace weft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::cpu {

void rotate_pairs(const Tensor& x, const Tensor& positions, const Tensor& frequencies,
                  bool interleaved, const Tensor& out) {
  // The longest axis along which the position stays the same becomes the rows of one call.
  Shape others = positions.shape();
  int64_t rows = 1;
  size_t shared = 0;
  for (size_t axis = 0; axis < others.size(); ++axis) {
    if (positions.spec().strides[axis] != 0 || others[axis] <= rows) continue;
    rows = others[axis];
    shared = axis;
  }
  if (rows > 1) others[shared] = 1;

  const int64_t features = x.size(-1);
  const int64_t pairs = frequencies.size(0);
  const auto rotate = WEFT_DISPATCH(rotate_rows);
  constexpr int64_t element_cost = 8;
  const int64_t grain = grain_for_work(static_cast<double>(rows * features * element_cost));
  parallel_for(count_matrices(others), grain, [&](int64_t begin, int64_t end) {
    const Scratch<float> table(2 * pairs + 1);
    for (int64_t i = begin; i < end; ++i) {
      const auto rows_of = [&](const Tensor& tensor) {
        const Shape& strides = tensor.spec().strides;
        return Matrix<float>{
            static_cast<float*>(address_of(tensor)) + batch_offset(others, strides, i),
            strides[shared]};
      };
      const Matrix<const float> from = rows_of(x).read_only();
      const Matrix<float> to = rows_of(out);
      const int64_t position = static_cast<const int64_t*>(
          address_of(positions))[batch_offset(others, positions.spec().strides, i)];
      rotate(from, rows, static_cast<float>(position),
             static_cast<const float*>(address_of(frequencies)), pairs, interleaved, table.data(),
             to);
      for (int64_t row = 0; row < rows && 2 * pairs < features; ++row) {
        std::copy_n(&from(row, 2 * pairs), features - 2 * pairs, &to(row, 2 * pairs));
      }
    }
  });
}

}  // namespace weft::cpu
#endif
