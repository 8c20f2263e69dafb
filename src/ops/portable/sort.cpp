// A merge sort in which each lane computes the rank of one element, so that all lanes are busy in
// every pass, however few the rows. Values are mapped to integer keys, which are sorted in
// ascending order. Short runs are sorted by counting each key's predecessors. Then runs are merged
// in pairs: a key's rank is its rank in its own run, plus the number of keys before it in the
// other, which a binary search finds. Neighbouring lanes hold neighbouring keys, so their searches
// read the same memory.
//
// Each run keeps only as many keys as are wanted in the end, so topk halves its work in each pass.

#include "ops/portable/sort.h"

#include <algorithm>
#include <bit>
#include <limits>

#include <weft/tile.h>

#include "core/dtypes.h"
#include "core/immortal.h"
#include "core/tensor_impl.h"
#include "ops/portable/parts/kernel_body.h"
#include "ops/portable/parts/lanes.h"

namespace weft::portable {
namespace {

using tile::In;
using tile::Out;
using tile::Value;

constexpr std::int64_t first_run_length = 32;

Value sort_key(const Value& x) {
  if (!is_floating_point(x.dtype())) {
    return x.dtype() == DType::boolean ? cast(x, DType::i32) : x;
  }
  const bool is_wide = x.dtype() == DType::f64;
  const std::int64_t largest = std::numeric_limits<std::int64_t>::max() >> (is_wide ? 0 : 32);
  const Value bits = bit_cast(x, is_wide ? DType::i64 : DType::i32);
  const Value magnitude = bits & largest;
  return where(isnan(x), largest, where(bits < 0, -magnitude, magnitude));
}

/// A matrix with a row for each row of `x`.
Tensor make_keys(const Tensor& x, bool descending) {
  static const Immortal<tile::Kernel> kernel(
      "sort_keys", [](Out keys, In values, tile::Scalar<bool> reversed) {
        const Value key = sort_key(values.load({first_lane()}, {lanes_per_block}));
        keys.store({first_lane()}, where(reversed, ~key, key));
      });
  const DType dtype = size_of(compute_dtype(x.dtype())) == 8 ? DType::i64 : DType::i32;
  const Tensor keys = allocate_tensor({dtype, {x.numel()}, x.device()});
  kernel->launch(lane_grid(x.numel()), keys, x.flatten(), descending);
  return keys.view({-1, x.size(-1)});
}

/// Rows of keys, with the positions that they came from, in sorted runs of `length`. A row's last
/// run may be shorter.
struct Runs {
  Tensor keys;
  Tensor indices;
  std::int64_t length;
};

/// Allocates the output of a pass that sorts each `span` keys of a row into one run. In the last
/// pass, the indices go straight to `result`.
Runs allocate_runs(const Tensor& keys, std::int64_t span, const Tensor& result) {
  const std::int64_t length = std::min(span, result.size(1));
  const std::int64_t width = keys.size(1) / span * length + std::min(keys.size(1) % span, length);
  const Shape shape{keys.size(0), width};
  return {allocate_tensor({keys.dtype(), shape, keys.device()}),
          width == length ? result : allocate_tensor({DType::i64, shape, keys.device()}), length};
}

Runs first_runs(const Tensor& unsorted, const Tensor& result) {
  static const Immortal<tile::Kernel> kernel(
      "sort_runs", [](Out sorted, Out indices, In keys, Integer kept) {
        const tile::Values at = keys.unravel(lane_numbers());
        const Value key = keys.gather(at);
        const Value run = at[1] / first_run_length;
        Value rank = tile::zeros({lanes_per_block}, DType::i64);
        tile::loop(0, minimum(keys.size(1), first_run_length), 1, {rank}, [&](Value i) {
          const Value column = run * first_run_length + i;
          const Value other = keys.gather({at[0], column});
          const Value precedes = (other < key) | ((other == key) & (column < at[1]));
          rank += cast(precedes & (column < keys.size(1)), DType::i64);
        });
        const tile::Values place{at[0], run * kept + rank};
        sorted.scatter(place, key, rank < kept);
        indices.scatter(place, at[1], rank < kept);
      });
  Runs runs = allocate_runs(unsorted, first_run_length, result);
  kernel->launch(lane_grid(unsorted.numel()), runs.keys, runs.indices, unsorted, runs.length);
  return runs;
}

Runs merge_runs(const Runs& runs, const Tensor& result) {
  static const Immortal<tile::Kernel> kernel(
      "sort_merge", [](Out new_keys, Out new_indices, In keys, In indices, Integer length,
                       Integer search_steps, Integer kept) {
        const tile::Values at = keys.unravel(lane_numbers());
        const Value key = keys.gather(at);
        const Value run = at[1] / length;
        const Value other_start = (run ^ 1) * length;
        const Value other_length = minimum(keys.size(1) - other_start, length);
        // Among equals, those of the earlier run come first.
        const Value is_later = (run & 1) == 1;
        Value before = tile::zeros({lanes_per_block}, DType::i64);
        tile::loop(0, search_steps, 1, {before}, [&](Value i) {
          const Value guess = before + (1 << (search_steps - 1 - i));
          const Value other = keys.gather({at[0], other_start + guess - 1});
          const Value precedes = (other < key) | ((other == key) & is_later);
          before = where(precedes & (guess <= other_length), guess, before);
        });
        const Value rank = at[1] - run * length + before;
        const tile::Values place{at[0], (run >> 1) * kept + rank};
        new_keys.scatter(place, key, rank < kept);
        new_indices.scatter(place, indices.gather(at), rank < kept);
      });
  Runs next = allocate_runs(runs.keys, 2 * runs.length, result);
  kernel->launch(lane_grid(runs.keys.numel()), next.keys, next.indices, runs.keys, runs.indices,
                 runs.length, std::bit_width(static_cast<std::uint64_t>(runs.length)), next.length);
  return next;
}

}  // namespace

void sort_indices(const Tensor& indices, const Tensor& x, bool descending) {
  if (indices.numel() == 0) return;
  const Tensor result = indices.view({-1, indices.size(-1)});
  Runs runs = first_runs(make_keys(x, descending), result);
  while (!runs.indices.is_same(result)) runs = merge_runs(runs, result);
}

}  // namespace weft::portable
