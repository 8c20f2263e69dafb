// Vectors run along whichever axes have the smallest stride: the reduced ones (fold_each), or the
// kept ones, for a block of outputs at once (fold_across). Up to 1,024 elements along, or 32 rows
// across, are combined in the elements' type and those partial results in f64, so the error of an
// f32 sum does not grow with its length. With few outputs, the reduced axes are also split among
// threads, into chunks that depend only on the shape.

#include "cpu/reduction/reduce.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <utility>

#include <weft/threads.h>

#include "core/arithmetic.h"
#include "core/layout.h"
#include "core/tensor_impl.h"
#include "cpu/copy/convert.h"
#include "cpu/copy/elements.h"
#include "cpu/scratch.h"

namespace weft::cpu {
namespace {

constexpr std::int64_t reduce_block = 1024;       // Elements read at once.
constexpr std::int64_t narrow_sum_terms = 32;     // Rows combined before widening to f64.
constexpr std::int64_t least_vector_side = 16;    // Fewer elements than this are not worth vectors.
constexpr std::int64_t least_across_outputs = 6;  // Fewer are better gathered one by one.
constexpr std::int64_t least_uncopied_run = 128;
constexpr std::int64_t least_group = 128;
constexpr std::int64_t enough_tasks = 64;
constexpr std::int64_t chunk_elements = 64 * reduce_block;
constexpr std::int64_t least_chunk_rows = 8 * narrow_sum_terms;

struct alignas(64) BlockBuffer {
  std::byte bytes[reduce_block * sizeof(double)];
};

const void* view_block(const Elements& elements, std::int64_t position, std::int64_t count,
                       DType type, BlockBuffer& buffer) {
  if (const void* own = elements.direct(position, count, type)) return own;
  elements.read(position, count, buffer.bytes, type);
  return buffer.bytes;
}

/// How many of `count` elements to take at once. It stops at the end of a contiguous run that is
/// long enough, since going on would need a copy.
std::int64_t piece_at(const Elements& elements, std::int64_t position, std::int64_t count,
                      std::int64_t least_run) {
  if (elements.stride() != 1 || elements.run_at(0).length < least_run) return count;
  return std::min(count, elements.run_at(position).length);
}

/// The elements of `x` along `axes` only. With `in_memory_order`, those axes are sorted by stride.
Elements elements_along(const Tensor& x, AxisSet axes, bool in_memory_order) {
  Shape shape;
  Shape strides;
  const auto take = [&](std::int64_t axis) {
    if (!axes[axis]) return;
    shape.push_back(x.shape()[axis]);
    strides.push_back(x.strides()[axis]);
  };
  if (in_memory_order) {
    std::ranges::for_each(axes_by_stride(x.spec()), take);
  } else {
    for (int axis = 0; axis < x.dim(); ++axis) take(axis);
  }
  return {address_of(x), x.dtype(), shape, strides};
}

class Reducer {
 public:
  Reducer(Fold fold, const Tensor& out, const Tensor& x, DType dtype, AxisSet axes, double divisor)
      : loops_(fold_loops(fold, dtype)),
        wide_(loops_.type == DType::f32 ? fold_loops(fold, DType::f64) : loops_),
        out_(out),
        kept_(elements_along(x, ~axes, false)),
        reduced_(elements_along(x, axes, true)),
        outputs_(out.numel()),
        length_(x.numel() / outputs_),
        divisor_(divisor) {
    const bool kept_is_closer = std::abs(kept_.stride()) < std::abs(reduced_.stride());
    // Short rows are faster with vectors across the outputs, unless they can be read in place.
    const bool is_in_place = reduced_.direct(0, length_, loops_.type) && kept_.is_one_run();
    across_ = kept_is_closer
                  ? outputs_ >= least_across_outputs
                  : outputs_ >= least_vector_side && length_ < least_vector_side && !is_in_place;
  }

  void run() const {
    // A task is a group of outputs, and one chunk of their elements.
    std::int64_t group = across_
                             ? reduce_block
                             : std::clamp<std::int64_t>(parallel_grain / length_, 1, reduce_block);
    std::int64_t groups = ceil_div(outputs_, group);
    const std::int64_t least =
        across_ ? std::max(least_chunk_rows, chunk_elements / outputs_) : chunk_elements;
    const std::int64_t chunk = std::max(least, ceil_div(length_, ceil_div(enough_tasks, groups)));
    const std::int64_t chunks = ceil_div(length_, chunk);
    // Narrower groups give more threads work, and leave the order of each sum as it is.
    while (across_ && group > least_group && chunks * groups < 2 * std::int64_t{num_threads()})
      groups = ceil_div(outputs_, group /= 2);
    const int size = size_of(wide_.type);
    Scratch<std::byte> partial;
    if (chunks > 1) partial = Scratch<std::byte>(chunks * outputs_ * size);

    const std::int64_t grain = grain_for(std::min(group, outputs_) * std::min(chunk, length_));
    parallel_for(chunks * groups, grain, [&](std::int64_t begin, std::int64_t end) {
      BlockBuffer own;
      for (std::int64_t task = begin; task < end; ++task) {
        const std::int64_t first = task % groups * group;
        const std::int64_t count = std::min(group, outputs_ - first);
        const std::int64_t from = task / groups * chunk;
        std::byte* totals =
            chunks > 1 ? &partial[(task / groups * outputs_ + first) * size] : own.bytes;
        const std::int64_t to = std::min(from + chunk, length_);
        if (!across_) fold_each(totals, first, count, from, to);
        for (std::int64_t done = 0, piece = 0; across_ && done < count; done += piece) {
          piece = piece_at(kept_, first + done, count - done, least_vector_side);
          fold_across(totals + done * size, first + done, piece, from, to);
        }
        if (chunks == 1) store(totals, first, count);
      }
    });
    if (chunks == 1) return;
    wide_.merge(partial.data(), &partial[outputs_ * size], outputs_, chunks - 1, outputs_);
    store(partial.data(), 0, outputs_);
  }

 private:
  /// Widens `layers` rows of `count` partial results, and combines them into `totals`. With
  /// `is_first`, the totals are overwritten.
  void accumulate(void* totals, const std::byte* values, std::int64_t count, std::int64_t layers,
                  bool is_first) const {
    if (is_first) {
      convert(totals, wide_.type, values, loops_.type, count);
      values += count * size_of(loops_.type);
      if (--layers == 0) return;
    }
    BlockBuffer widened;
    convert(widened.bytes, wide_.type, values, loops_.type, count * layers);
    wide_.merge(totals, widened.bytes, count, layers, count);
  }

  void fold_each(std::byte* totals, std::int64_t first, std::int64_t count, std::int64_t from,
                 std::int64_t to) const {
    Elements elements = reduced_;
    BlockBuffer buffer;
    BlockBuffer results;
    std::int64_t layers = 0;
    bool is_first = true;
    for (std::int64_t position = from, length = 0; position < to; position += length) {
      length =
          piece_at(reduced_, position, std::min(reduce_block, to - position), least_uncopied_run);
      for (std::int64_t i = 0; i < count;) {
        const Elements::Run run = kept_.run_at(first + i);
        elements.move_to(run.first);
        const void* values = view_block(elements, position, length, loops_.type, buffer);
        const std::int64_t rows = values == buffer.bytes ? 1 : std::min(run.length, count - i);
        loops_.fold(results.bytes + (layers * count + i) * size_of(loops_.type), values, length,
                    rows, kept_.stride());
        i += rows;
      }
      if ((++layers + 1) * count <= reduce_block && position + length < to) continue;
      accumulate(totals, results.bytes, count, std::exchange(layers, 0),
                 std::exchange(is_first, false));
    }
  }

  void fold_across(std::byte* totals, std::int64_t first, std::int64_t count, std::int64_t from,
                   std::int64_t to) const {
    Elements row = kept_;
    BlockBuffer buffer;
    BlockBuffer results;
    for (std::int64_t start = from; start < to; start += narrow_sum_terms) {
      const std::int64_t end = std::min(start + narrow_sum_terms, to);
      row.move_to(reduced_.run_at(start).first);
      row.read(first, count, results.bytes, loops_.type);
      for (std::int64_t position = start + 1; position < end;) {
        const Elements::Run run = reduced_.run_at(position);
        row.move_to(run.first);
        const void* values = view_block(row, first, count, loops_.type, buffer);
        const std::int64_t rows = values == buffer.bytes ? 1 : std::min(run.length, end - position);
        loops_.merge(results.bytes, values, count, rows, reduced_.stride());
        position += rows;
      }
      accumulate(totals, results.bytes, count, 1, start == from);
    }
  }

  void store(std::byte* totals, std::int64_t first, std::int64_t count) const {
    if (divisor_ != 1) {
      auto* values = reinterpret_cast<double*>(totals);
      for (std::int64_t i = 0; i < count; ++i) values[i] /= divisor_;
    }
    out_.write(first, count, totals, wide_.type);
  }

  FoldLoops loops_;
  FoldLoops wide_;
  Elements out_;
  Elements kept_;
  Elements reduced_;
  std::int64_t outputs_;
  std::int64_t length_;
  double divisor_;
  bool across_;
};

}  // namespace

void reduce(Fold fold, const Tensor& out, const Tensor& x, DType dtype, AxisSet axes,
            double divisor) {
  if (out.numel() > 0) Reducer(fold, out, x, dtype, axes, divisor).run();
}

void find_extremes(Fold fold, const Tensor& positions, const Tensor& x) {
  const FoldLoops loops = fold_loops(fold, x.dtype());
  const int size = size_of(loops.type);
  const Elements elements(x);
  const std::int64_t length = x.size(-1);
  const std::int64_t blocks = ceil_div(length, reduce_block);
  auto* results = elements_of<std::int64_t>(positions);
  const auto search_short_rows = [&](std::int64_t begin, std::int64_t end) {
    BlockBuffer buffer;
    BlockBuffer extremes;
    for (std::int64_t row = begin, rows = 0; row < end; row += rows) {
      rows = std::min(reduce_block / length, end - row);
      const void* values = view_block(elements, row * length, rows * length, loops.type, buffer);
      loops.fold(extremes.bytes, values, length, rows, length);
      loops.find(results + row, extremes.bytes, values, length, rows);
    }
  };
  if (blocks == 1) return parallel_for(positions.numel(), grain_for(length), search_short_rows);

  parallel_for(positions.numel(), grain_for(length), [&](std::int64_t begin, std::int64_t end) {
    // Each block is reduced first, so that only the one with the extreme has to be searched.
    const Scratch<std::byte> extremes((blocks + 1) * size);
    std::byte* best = &extremes[blocks * size];
    BlockBuffer buffer;
    for (std::int64_t row = begin; row < end; ++row) {
      const auto count_in = [&](std::int64_t index) {
        return std::min(reduce_block, length - index * reduce_block);
      };
      const auto values_in = [&](std::int64_t index) {
        return view_block(elements, row * length + index * reduce_block, count_in(index),
                          loops.type, buffer);
      };
      for (std::int64_t i = 0; i < blocks; ++i)
        loops.fold(&extremes[i * size], values_in(i), count_in(i), 1, 0);
      loops.fold(best, extremes.data(), blocks, 1, 0);
      std::int64_t index = 0;
      loops.find(&index, best, extremes.data(), blocks, 1);
      loops.find(results + row, best, values_in(index), count_in(index), 1);
      results[row] += index * reduce_block;
    }
  });
}

}  // namespace weft::cpu
