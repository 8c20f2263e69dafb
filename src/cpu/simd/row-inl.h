// Loops over a contiguous row, with one body for both the whole vectors and the partial one at the
// end. The body loads and stores through the cursor that it is given: a WholeVector or a
// PartialVector.

#if defined(WEFT_CPU_ROW_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef WEFT_CPU_ROW_INL_H
#undef WEFT_CPU_ROW_INL_H
#else
#define WEFT_CPU_ROW_INL_H
#endif

#include <algorithm>

#include "cpu/simd/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace weft::cpu::HWY_NAMESPACE {

template <class T>
struct WholeVector {
  using D = hn::ScalableTag<T>;

  HWY_INLINE hn::Vec<D> load(const T* row, T /*fill*/ = 0) const {
    return hn::LoadU(D(), row + at);
  }
  HWY_INLINE void store(hn::Vec<D> v, T* row) const { hn::StoreU(v, D(), row + at); }

  std::int64_t at;
};

template <class T>
struct PartialVector {
  using D = hn::ScalableTag<T>;

  HWY_INLINE hn::Vec<D> load(const T* row, T fill = 0) const {
    return load_partial(D(), row + at, count, fill);
  }
  HWY_INLINE void store(hn::Vec<D> v, T* row) const { store_partial(v, D(), row + at, count); }

  std::int64_t at;
  std::int64_t count;
};

template <class T, class Body>
HWY_INLINE void for_row(std::int64_t length, const Body& body) {
  constexpr std::int64_t lanes = native_lanes<T>;
  std::int64_t at = 0;
  for (; at + lanes <= length; at += lanes) body(WholeVector<T>{at});
  if (at < length) body(PartialVector<T>{at, length - at});
}

/// The sum of `term(cursor)` over a row. Four accumulators hide the latency of adding. They are
/// flushed to an f64 every 256 vectors, so that the error does not grow with the length.
template <class T, class Term>
HWY_INLINE double sum_row(std::int64_t length, const Term& term) {
  const hn::ScalableTag<T> d;
  constexpr std::int64_t lanes = native_lanes<T>;
  constexpr std::int64_t flush_interval = 256 * lanes;
  double total = 0;
  for (std::int64_t at = 0; at < length;) {
    const std::int64_t end = std::min(length, at + flush_interval);
    auto a = hn::Zero(d);
    auto b = a;
    auto c = a;
    auto e = a;
    for (; at + 4 * lanes <= end; at += 4 * lanes) {
      a = hn::Add(a, term(WholeVector<T>{at}));
      b = hn::Add(b, term(WholeVector<T>{at + lanes}));
      c = hn::Add(c, term(WholeVector<T>{at + 2 * lanes}));
      e = hn::Add(e, term(WholeVector<T>{at + 3 * lanes}));
    }
    for (; at + lanes <= end; at += lanes) a = hn::Add(a, term(WholeVector<T>{at}));
    if (at < end) {
      const auto last = term(PartialVector<T>{at, end - at});
      b = hn::Add(b, hn::IfThenElseZero(hn::FirstN(d, end - at), last));
      at = end;
    }
    total += sum_lanes(d, hn::Add(hn::Add(a, b), hn::Add(c, e)));
  }
  return total;
}

/// The mean of a row that is not empty. Summing differences from the first element makes it exact
/// for a constant row, where a norm would magnify any rounding error by 1 / sqrt(eps).
template <class T>
HWY_INLINE double mean_of_row(const T* x, std::int64_t length) {
  const auto first = hn::Set(hn::ScalableTag<T>(), x[0]);
  const double total =
      sum_row<T>(length, [=](auto at) HWY_ATTR { return hn::Sub(at.load(x), first); });
  return x[0] + total / static_cast<double>(length);
}

}  // namespace weft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
