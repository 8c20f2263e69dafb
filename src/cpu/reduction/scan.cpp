// Along a row of f32, each vector gets its own prefix sums in log2(lanes) steps, so only one
// addition per vector depends on the vector before. Along any other axis, each lane sums a column.

#include "cpu/reduction/scan.h"

#include <algorithm>

#include <weft/threads.h>

#include "core/arithmetic.h"
#include "cpu/copy/elements.h"

#ifndef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/reduction/scan.cpp"
#endif
#include <hwy/foreach_target.h>

#include "cpu/simd/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace weft::cpu::HWY_NAMESPACE {
namespace {

// The sums of this many columns stay in the L1 cache.
constexpr std::int64_t scan_block_width = 512;
// A row of f32 does its compensated addition once in this many elements.
constexpr std::int64_t scan_carry_interval = 128;
// A shorter row would spend its time on the last, partial vector.
constexpr std::int64_t least_vector_scan = 16;

template <class T>
using RunningSum = std::conditional_t<std::is_floating_point_v<T>, double, std::uint64_t>;

/// The prefix sums of a vector's lanes, given those within each group of `GroupLanes` lanes
/// (Sklansky's scan): the upper group of each pair adds the total of the lower. In this order, the
/// sums of non-negative terms never decrease, however they round.
template <std::int64_t GroupLanes, class D>
HWY_INLINE hn::Vec<D> scan_lanes(D d, hn::Vec<D> v) {
  if constexpr (GroupLanes >= lanes_of<D>) {
    return v;
  } else {
    const hn::RebindToSigned<D> di;
    const auto lane = hn::Iota(di, 0);
    const auto is_upper = hn::RebindMask(d, hn::TestBit(lane, hn::Set(di, GroupLanes)));
    auto totals = GroupLanes == 1 ? hn::DupEven(v) : hn::Broadcast<1>(v);
    if constexpr (GroupLanes > 2) {
      const auto lower_last =
          hn::Or(hn::AndNot(hn::Set(di, GroupLanes), lane), hn::Set(di, GroupLanes - 1));
      totals = hn::TableLookupLanes(v, hn::IndicesFromVec(d, lower_last));
    }
    return scan_lanes<2 * GroupLanes>(d, hn::Add(v, hn::IfThenElseZero(is_upper, totals)));
  }
}

template <class T>
void scan_row(T* out, const T* in, std::int64_t length) {
  RunningSum<T> sum = 0;
  for (std::int64_t i = 0; i < length; ++i) {
    sum += static_cast<RunningSum<T>>(in[i]);
    out[i] = static_cast<T>(sum);
  }
}

/// Compensated summation. The sum so far is `base + carry`. At each interval the carry is added to
/// the base, and becomes the rounding error of that addition (Knuth's two-sum), so a long row does
/// not drift.
void scan_row(float* out, const float* in, std::int64_t length) {
  using D = hn::ScalableTag<float>;
  if (length < least_vector_scan) return scan_row<float>(out, in, length);
  const D d;
  const auto last = hn::IndicesFromVec(d, hn::Set(hn::RebindToSigned<D>(), lanes_of<D> - 1));
  auto base = hn::Zero(d);
  auto carry = hn::Zero(d);
  const std::int64_t whole = length - length % lanes_of<D>;
  for (std::int64_t i = 0; i < whole;) {
    for (const std::int64_t end = std::min(i + scan_carry_interval, whole); i < end;
         i += lanes_of<D>) {
      const auto sums = scan_lanes<1>(d, hn::LoadU(d, in + i));
      hn::StoreU(hn::Add(base, hn::Add(carry, sums)), d, out + i);
      carry = hn::Add(carry, hn::TableLookupLanes(sums, last));
    }
    const auto total = hn::Add(base, carry);
    const auto moved = hn::Sub(total, base);
    const auto error = hn::Add(hn::Sub(base, hn::Sub(total, moved)), hn::Sub(carry, moved));
    carry = hn::IfThenElseZero(hn::IsFinite(error), error);
    base = total;
  }
  if (whole == length) return;
  const auto sums = scan_lanes<1>(d, load_partial(d, in + whole, length - whole));
  store_partial(hn::Add(base, hn::Add(carry, sums)), d, out + whole, length - whole);
}

/// The compiler vectorizes the plain loop for each target.
template <class T>
void scan_columns(T* HWY_RESTRICT out, const T* HWY_RESTRICT in, const AroundAxis& extent,
                  std::int64_t columns) {
  RunningSum<T> sums[scan_block_width];
  std::fill_n(sums, columns, 0);
  for (std::int64_t row = 0; row < extent.size; ++row) {
    const std::int64_t first = row * extent.inner;
    for (std::int64_t i = 0; i < columns; ++i) {
      sums[i] += static_cast<RunningSum<T>>(in[first + i]);
      out[first + i] = static_cast<T>(sums[i]);
    }
  }
}

template <class T>
void cumsum_of(void* sums, const void* terms, const AroundAxis& extent) {
  auto* const out = static_cast<T*>(sums);
  const auto* const in = static_cast<const T*>(terms);
  const std::int64_t blocks = ceil_div(extent.inner, scan_block_width);
  const auto sum_blocks = [&](std::int64_t begin, std::int64_t end) HWY_ATTR {
    for (std::int64_t block = begin; block < end; ++block) {
      if (extent.inner == 1) {
        scan_row(out + block * extent.size, in + block * extent.size, extent.size);
      } else {
        const std::int64_t column = block % blocks * scan_block_width;
        const std::int64_t first = block / blocks * extent.size * extent.inner + column;
        scan_columns(out + first, in + first, extent,
                     std::min(scan_block_width, extent.inner - column));
      }
    }
  };
  parallel_for(extent.outer * blocks,
               grain_for(extent.size * std::min(extent.inner, scan_block_width)), sum_blocks);
}

}  // namespace

void cumsum(void* out, const void* in, DType dtype, const AroundAxis& extent) {
  if (dtype == DType::f32) return cumsum_of<float>(out, in, extent);
  if (dtype == DType::f64) return cumsum_of<double>(out, in, extent);
  cumsum_of<std::int64_t>(out, in, extent);
}

}  // namespace weft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::cpu {

void cumsum(void* out, const void* in, DType dtype, const AroundAxis& extent) {
  if (extent.size > 0) WEFT_DISPATCH(cumsum)(out, in, dtype, extent);
}

}  // namespace weft::cpu
#endif
