#include "cpu/fold.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/fold.cpp"
#include <hwy/foreach_target.h>

#include "cpu/math-inl.h"
#include "cpu/row-inl.h"

HWY_BEFORE_NAMESPACE();
namespace weft::cpu::HWY_NAMESPACE {
namespace {

/// Independent totals, which hide the latency of combining.
constexpr int ways = 4;

template <Fold Kind, class D, class V = hn::Vec<D>>
HWY_INLINE V combine(D d, V a, V b) {
  if constexpr (Kind == Fold::sum) {
    return hn::Add(a, b);
  } else if constexpr (Kind == Fold::max) {
    return larger(a, b);
  } else if constexpr (Kind == Fold::min) {
    return smaller(a, b);
  } else if constexpr (hwy::IsFloat<hn::TFromD<D>>()) {
    return hn::Mul(a, b);
  } else {
    return each_lane(d, a, b, [](std::uint64_t x, std::uint64_t y) { return x * y; });
  }
}

/// `total` combined with `count` vectors, `stride` elements apart.
template <Fold Kind, class D>
HWY_INLINE hn::Vec<D> combine_all(D d, hn::Vec<D> total, const hn::TFromD<D>* values,
                                  std::int64_t count, std::int64_t stride) {
  for (std::int64_t i = 0; i < count; ++i) {
    total = combine<Kind>(d, total, hn::LoadU(d, values + i * stride));
  }
  return total;
}

/// A vector's lanes, combined by halves.
template <Fold Kind, class D, class T = hn::TFromD<D>>
HWY_INLINE hn::Vec<hn::CappedTag<T, 1>> combine_lanes(D d, hn::Vec<D> v) {
  if constexpr (lanes_of<D> * sizeof(T) > 16) {
    const hn::Half<D> half;
    return combine_lanes<Kind>(half,
                               combine<Kind>(half, hn::LowerHalf(half, v), hn::UpperHalf(half, v)));
  } else {
    const hn::CappedTag<T, 1> one;
    T parts[lanes_of<D>];
    hn::StoreU(v, d, parts);
    return combine_all<Kind>(one, hn::LoadU(one, parts), parts + 1, lanes_of<D> - 1, 1);
  }
}

template <Fold Kind, class T>
void fold(void* result, const void* source, std::int64_t count) {
  using D = hn::ScalableTag<T>;
  constexpr std::int64_t lanes = lanes_of<D>;
  const D d;
  const hn::CappedTag<T, 1> one;
  const auto* values = static_cast<const T*>(source);
  if (count >= lanes) {
    auto wide = hn::LoadU(d, values);
    std::int64_t done = lanes;
    if (count >= ways * lanes) {
      hn::Vec<D> totals[ways];
      for (int way = 0; way < ways; ++way) totals[way] = hn::LoadU(d, values + way * lanes);
      for (done = ways * lanes; done + ways * lanes <= count; done += ways * lanes) {
        for (int way = 0; way < ways; ++way) {
          totals[way] = combine<Kind>(d, totals[way], hn::LoadU(d, values + done + way * lanes));
        }
      }
      wide = combine<Kind>(d, combine<Kind>(d, totals[0], totals[1]),
                           combine<Kind>(d, totals[2], totals[3]));
    }
    wide = combine_all<Kind>(d, wide, values + done, (count - done) / lanes, lanes);
    done = count - count % lanes;
    if (done < count) {
      const auto is_done = hn::FirstN(d, lanes - (count - done));
      wide = hn::IfThenElse(is_done, wide,
                            combine<Kind>(d, wide, hn::LoadU(d, values + count - lanes)));
    }
    return hn::StoreU(combine_lanes<Kind>(d, wide), one, static_cast<T*>(result));
  }
  const auto total = combine_all<Kind>(one, hn::LoadU(one, values), values + 1, count - 1, 1);
  hn::StoreU(total, one, static_cast<T*>(result));
}

template <Fold Kind, std::int64_t Rows, class T>
HWY_INLINE void merge_rows(T* totals, const T* values, std::int64_t count, std::int64_t stride) {
  using D = hn::ScalableTag<T>;
  const D d;
  const hn::CappedTag<T, 1> one;
  std::int64_t i = 0;
  for (; i + lanes_of<D> <= count; i += lanes_of<D>) {
    const auto total = combine_all<Kind>(d, hn::LoadU(d, totals + i), values + i, Rows, stride);
    hn::StoreU(total, d, totals + i);
  }
  for (; i < count; ++i) {
    const auto total = combine_all<Kind>(one, hn::LoadU(one, totals + i), values + i, Rows, stride);
    hn::StoreU(total, one, totals + i);
  }
}

template <Fold Kind, class T>
void merge(void* destination, const void* source, std::int64_t count, std::int64_t rows,
           std::int64_t stride) {
  auto* totals = static_cast<T*>(destination);
  const auto* values = static_cast<const T*>(source);
  // A few rows at a time keep the reads sequential, and spare most of the stores.
  std::int64_t row = 0;
  for (; row + ways <= rows; row += ways)
    merge_rows<Kind, ways>(totals, values + row * stride, count, stride);
  for (; row < rows; ++row) merge_rows<Kind, 1>(totals, values + row * stride, count, stride);
}

template <class T>
void sum_products(void* result, const void* first, const void* second, std::int64_t count) {
  const auto* a = static_cast<const T*>(first);
  const auto* b = static_cast<const T*>(second);
  const auto product = [=](auto at) HWY_ATTR { return hn::Mul(at.load(a), at.load(b)); };
  // Squares need half the loads.
  const auto square = [=](auto at) HWY_ATTR { return hn::Mul(at.load(a), at.load(a)); };
  *static_cast<T*>(result) =
      static_cast<T>(a == b ? sum_row<T>(count, square) : sum_row<T>(count, product));
}

template <class T>
std::int64_t find(const void* wanted, const void* source, std::int64_t count) {
  using D = hn::ScalableTag<T>;
  const D d;
  const auto* values = static_cast<const T*>(source);
  const T value = *static_cast<const T*>(wanted);
  std::int64_t i = 0;
  if constexpr (hwy::IsFloat<T>()) {
    if (std::isnan(value)) {
      while (i < count && !std::isnan(values[i])) ++i;
      return i;
    }
  }
  for (; i + lanes_of<D> <= count; i += lanes_of<D>) {
    const std::intptr_t lane =
        hn::FindFirstTrue(d, hn::Eq(hn::LoadU(d, values + i), hn::Set(d, value)));
    if (lane >= 0) return i + lane;
  }
  while (i < count && values[i] != value) ++i;
  return i;
}

template <Fold Kind, class T>
FoldLoops loops_on(DType type = dtype_of<T>) {
  FoldLoops loops = {type, fold<Kind, T>, merge<Kind, T>, nullptr, find<T>};
  if constexpr (hwy::IsFloat<T>()) loops.sum_products = sum_products<T>;
  return loops;
}

template <Fold Kind>
FoldLoops loops_for(DType dtype) {
  if constexpr (Kind == Fold::max || Kind == Fold::min) {
    if (dtype == DType::boolean || dtype == DType::u8) return loops_on<Kind, std::uint8_t>(dtype);
  }
  if (!is_floating_point(dtype)) return loops_on<Kind, std::int64_t>();
  // The order of a product's factors decides where it overflows, so products get f64's range.
  if constexpr (Kind != Fold::prod) {
    if (dtype != DType::f64) return loops_on<Kind, float>();
  }
  return loops_on<Kind, double>();
}

}  // namespace

FoldLoops fold_loops(Fold kind, DType dtype) {
  if (kind == Fold::sum) return loops_for<Fold::sum>(dtype);
  if (kind == Fold::prod) return loops_for<Fold::prod>(dtype);
  return kind == Fold::max ? loops_for<Fold::max>(dtype) : loops_for<Fold::min>(dtype);
}

}  // namespace weft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::cpu {

FoldLoops fold_loops(Fold fold, DType dtype) { return WEFT_DISPATCH(fold_loops)(fold, dtype); }

}  // namespace weft::cpu
#endif
