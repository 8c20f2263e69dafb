// The rows to add are sorted by their destination row, so one thread completes each destination
// while it is in the L1 cache. Four rows are added in one pass, which keeps several streams of
// reads in flight.

#include "cpu/indexing/add_rows.h"

#include <algorithm>
#include <array>
#include <utility>

#include <weft/threads.h>

#include "cpu/copy/elements.h"
#include "cpu/scratch.h"

#ifndef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/indexing/add_rows.cpp"
#endif
#include <hwy/foreach_target.h>

#include "cpu/simd/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace weft::cpu::HWY_NAMESPACE {
namespace {

constexpr int rows_per_pass = 4;

/// Sets `out` to `from` plus `count` of the `rows`, which is at most `Count`.
template <int Count>
void add_pass(float* out, const float* from, const float* const* rows, std::int64_t count,
              std::int64_t length) {
  if constexpr (Count > 0) {
    if (count < Count) return add_pass<Count - 1>(out, from, rows, count, length);
  }
  using D = hn::ScalableTag<float>;
  const D d;
  // Vector stores may alias anything, so the pointers would be read again after each.
  std::array<const float*, Count> terms{};
  std::copy_n(rows, Count, terms.begin());
  std::int64_t i = 0;
  for (; i + lanes_of<D> <= length; i += lanes_of<D>) {
    auto sum = hn::LoadU(d, from + i);
    for (const float* term : terms) sum = hn::Add(sum, hn::LoadU(d, term + i));
    hn::StoreU(sum, d, out + i);
  }
  if (i == length) return;
  auto sum = load_partial(d, from + i, length - i);
  for (const float* term : terms) sum = hn::Add(sum, load_partial(d, term + i, length - i));
  store_partial(sum, d, out + i, length - i);
}

}  // namespace

void sum_into_row(float* out, const float* from, const float* const* rows, std::int64_t count,
                  std::int64_t length) {
  for (std::int64_t done = 0; done < count || from != out; done += rows_per_pass) {
    add_pass<rows_per_pass>(out, std::exchange(from, out), rows + done, count - done, length);
  }
}

}  // namespace weft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::cpu {

void add_rows(const AddRowsProblem& problem) {
  // A counting sort. `ends[i]` begins at the start of destination i's group, and ends at its end.
  const Scratch<std::int64_t> starts(problem.out_rows + 1);
  std::int64_t* const ends = starts.data() + 1;
  std::fill_n(starts.data(), problem.out_rows + 1, 0);
  for (std::int64_t i = 0; i < problem.item_rows; ++i) ++ends[problem.index[i]];
  std::int64_t start = 0;
  for (std::int64_t i = 0; i < problem.out_rows; ++i) start += std::exchange(ends[i], start);
  const std::int64_t length = problem.length;
  const Scratch<const float*> grouped(problem.item_rows);
  for (std::int64_t i = 0; i < problem.item_rows; ++i) {
    grouped[ends[problem.index[i]]++] = problem.items + i * length;
  }

  const auto sum = WEFT_DISPATCH(sum_into_row);
  const std::int64_t work = length * (1 + problem.item_rows / problem.out_rows);
  parallel_for(problem.out_rows, grain_for(work), [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t row = begin; row < end; ++row) {
      sum(problem.out + row * length, problem.initial + row * length, grouped.data() + starts[row],
          ends[row] - starts[row], length);
    }
  });
}

}  // namespace weft::cpu
#endif
