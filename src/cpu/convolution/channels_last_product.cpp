// Convolution by im2col: each output pixel is a row of the inputs that it reads, and those rows are
// multiplied by the packed weight. Only a few rows are unfolded at a time.

#include <algorithm>
#include <cstring>

#include "cpu/convolution/channels_last.h"
#include "cpu/matmul/gemm_packed.h"
#include "cpu/matmul/pack.h"

namespace weft::cpu {
namespace {

/// Short runs are copied this many floats at a time. The last copy reads and writes past the run's
/// end.
constexpr int64_t copy_width = 4;
constexpr int64_t longest_short_run = 32;

[[gnu::noinline]] void copy_short_runs(Matrix<const float> from, int64_t count, int64_t length,
                                       Matrix<float> to) {
  for (int64_t j = 0; j < length; j += copy_width) {
    for (int64_t i = 0; i < count; ++i)
      std::memcpy(&to(i, j), &from(i, j), copy_width * sizeof(float));
  }
}

/// The rows of the im2col matrix. The input is [batch, planes, y, x, inner], where the channels are
/// `inner` if they are last, and otherwise `planes`.
class UnfoldedRows final : public RowSource {
 public:
  UnfoldedRows(const Convolution& conv, bool is_channels_last, const float* input)
      : y_(conv.y),
        x_(conv.x),
        whole_(conv.x.dilation == 1 ? conv.x.whole_windows() : Span()),
        planes_(is_channels_last ? 1 : conv.in_channels),
        inner_(is_channels_last ? conv.in_channels : 1),
        stride_(scratch_stride<float>(conv.in_channels * conv.taps() + copy_width)),
        input_(input),
        size_(conv.batch * conv.in_channels * conv.input_pixels()) {}

  int64_t workspace_size(int64_t rows) const override { return rows * stride_; }

  Matrix<const float> rows(Span rows, float* workspace) const override {
    for (int64_t done = 0; done < rows.size;) {
      const int64_t batch_row = (rows.begin + done) / x_.output;
      const int64_t column = (rows.begin + done) % x_.output;
      const int64_t count = std::min(x_.output - column, rows.size - done);
      unfold_output_row(batch_row / y_.output, batch_row % y_.output, {column, count},
                        workspace + done * stride_);
      done += count;
    }
    return {workspace, stride_};
  }

 private:
  /// Unfolds some pixels of one output row. The matrix is filled from left to right, one row of the
  /// kernel at a time, so each copy overwrites what the one before wrote past its end.
  void unfold_output_row(int64_t image, int64_t row, Span columns, float* to) const {
    const int64_t run = x_.kernel * inner_;
    for (int64_t plane = image * planes_; plane < (image + 1) * planes_; ++plane) {
      for (int64_t tap = 0; tap < y_.kernel; ++tap, to += run) {
        const int64_t y = y_.position(row, tap);
        if (y >= 0 && y < y_.input) {
          unfold_taps((plane * y_.input + y) * x_.input * inner_, columns, to);
          continue;
        }
        for (int64_t i = 0; i < columns.size; ++i) std::fill_n(to + i * stride_, run, 0.0F);
      }
    }
  }

  void unfold_taps(int64_t row_offset, Span columns, float* to) const {
    const float* from = input_ + row_offset;
    const int64_t first = std::clamp(whole_.begin, columns.begin, columns.end());
    const int64_t end = std::clamp(whole_.end(), first, columns.end());
    const auto row_of = [&](int64_t column) { return to + (column - columns.begin) * stride_; };
    for (int64_t x = columns.begin; x < first; ++x) unfold_each_tap(from, x, row_of(x));
    for (int64_t x = end; x < columns.end(); ++x) unfold_each_tap(from, x, row_of(x));
    if (first == end) return;
    const Matrix<const float> runs{from + x_.position(first, 0) * inner_, x_.stride * inner_};
    const int64_t run = x_.kernel * inner_;
    if (run <= longest_short_run && row_offset + x_.input * inner_ + copy_width <= size_) {
      copy_short_runs(runs, end - first, run, {row_of(first), stride_});
    } else {
      copy_matrix(any_matrix(runs.data, runs.row_stride), end - first, run, row_of(first), stride_);
    }
  }

  void unfold_each_tap(const float* input_row, int64_t column, float* to) const {
    for (int64_t tap = 0; tap < x_.kernel; ++tap, to += inner_) {
      const int64_t x = x_.position(column, tap);
      if (x >= 0 && x < x_.input) {
        std::copy_n(input_row + x * inner_, inner_, to);
      } else {
        std::fill_n(to, inner_, 0.0F);
      }
    }
  }

  ConvAxis y_;
  ConvAxis x_;
  Span whole_;  // Output columns for which a row of the kernel reads adjacent input pixels.
  int64_t planes_;
  int64_t inner_;
  int64_t stride_;
  const float* input_;
  int64_t size_;
};

}  // namespace

void convolve_into_channels_last(const Convolution& conv, bool input_is_channels_last,
                                 const PackedOperands& operands) {
  const PackedGemm product{
      .rows = conv.batch * conv.output_pixels(),
      .columns = conv.out_channels,
      .depth = conv.in_channels * conv.taps(),
      .panels = operands.weight,
      .bias = operands.bias,
      .c = {operands.output, std::max(operands.pixel_stride, conv.out_channels)},
      .epilogue = operands.epilogue};
  if (input_is_channels_last && conv.is_pointwise()) {
    gemm_packed(product, MatrixRows(any_matrix(operands.input, product.depth), product.depth));
  } else {
    gemm_packed(product, UnfoldedRows(conv, input_is_channels_last, operands.input));
  }
}

}  // namespace weft::cpu
