// A patch is a copy of the input that one window of a convolution's output reads. The copy has
// explicit zero padding, and is de-interleaved by the stride, so that for any tap neighbouring
// outputs read neighbouring elements. Loops over a patch therefore need no bounds checks and no
// gathers.

#pragma once

#include <cstdint>
#include <vector>

#include "cpu/convolution/problem.h"
#include "cpu/matmul/work_grid.h"
#include "cpu/scratch.h"

namespace weft::cpu {

/// A rectangle of output pixels that is contiguous in memory.
struct Window {
  Span rows = {};
  Span columns = {};
  Span pixels = {};
};

/// Cuts an output plane into windows: some whole rows each, or else parts of one row.
struct Windows {
  /// Windows of at most about `limit` pixels, cut from rows in multiples of `unit`.
  Windows(const Convolution& conv, int64_t limit, int64_t unit);

  Window at(int64_t band, Span part) const;

  int64_t width;  ///< Of the plane.
  bool whole_rows;
  int64_t bands;  ///< The plane as one band, or each row as a band.
  Split pixels;   ///< Of a band. Users may cut it finer.
};

/// One axis of a patch. Taps that are a multiple of the stride apart read the same strided run of
/// the input, each from its own offset, so the patch stores that run once. With stride 2 and three
/// taps, taps 0 and 2 share the even inputs, and tap 1 has the odd ones.
struct PatchAxis {
  /// The slots [begin, end) of a run hold the input from `first` on. The others are padding.
  struct Run {
    int64_t first = 0;
    int64_t begin = 0;
    int64_t end = 0;
  };

  PatchAxis(const ConvAxis& conv_axis, int64_t outputs);

  /// Finds the runs for a window that starts at `output`.
  void move_to(int64_t output);

  ConvAxis axis;
  int64_t shift = 0;   ///< Slots from one tap of a run to the next.
  int64_t length = 0;  ///< Of each run.
  std::vector<Run> runs;
};

/// The layout is [channel, run of y, run of x, slot of y, slot of x].
struct PatchLayout {
  /// For up to `channels` channels of any one of `windows`.
  PatchLayout(const Convolution& conv, const Windows& windows, int64_t channels);

  int64_t channel_size() const {
    return static_cast<int64_t>(y.runs.size() * x.runs.size()) * y.length * x.length;
  }

  PatchAxis y;
  PatchAxis x;
  /// Where the window's first output reads each tap of each channel. The next row of outputs
  /// reads `x.length` further on.
  std::vector<int64_t> offsets;
};

/// The spare elements needed at the end of each buffer that a Patch writes, since it writes whole
/// blocks of vectors.
inline constexpr int64_t patch_slack = 128;

template <class T>
class Patch {
 public:
  /// `input` is the convolution's whole input.
  Patch(const Convolution& conv, const T* input, const Windows& windows, int64_t channels);

  /// Copies what `window` reads from `channels` planes of the input, starting at `plane`.
  void load(int64_t plane, int64_t channels, const Window& window);

  /// Writes the im2col matrix, [channels * taps, pixels], as consecutive panels of `width` columns.
  /// `width` must be a whole number of vectors, and rows are written up to a whole vector.
  void unfold(int64_t width, T* panels) const;

  /// Computes the window for one output channel, with rows row_stride() apart.
  void correlate(const T* weights, T bias, T* sums) const;

  int64_t row_stride() const { return layout_.x.length; }

 private:
  PatchLayout layout_;
  Scratch<T> values_;
  const T* input_;
  const T* input_end_;
  Window window_;
  int64_t depth_ = 0;
};

}  // namespace weft::cpu
