// The SIMD loads of windows that max pooling and its gradient share.

#if defined(WEFT_CPU_WINDOWS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef WEFT_CPU_WINDOWS_INL_H
#undef WEFT_CPU_WINDOWS_INL_H
#else
#define WEFT_CPU_WINDOWS_INL_H
#endif

#include <algorithm>
#include <limits>

#include "cpu/pooling/problem.h"
#include "cpu/simd/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace weft::cpu::HWY_NAMESPACE {

template <class T>
constexpr T padding_value =
    std::numeric_limits<T>::has_infinity ? -std::numeric_limits<T>::infinity()
                                         : std::numeric_limits<T>::lowest();

/// Calls `body(first)` for vectors that cover `count` elements. The last may overlap its neighbour.
template <class D, class Body>
HWY_INLINE void for_each_vector(D /*d*/, std::int64_t count, const Body& body) {
  const std::int64_t last = count - lanes_of<D>;
  for (std::int64_t first = 0; first < last; first += lanes_of<D>) body(first);
  body(last);
}

/// Calls `body(d)` with the widest vector of at most `count` lanes, but not one below 128 bits.
template <class D, class Body>
HWY_INLINE void with_fitting_vector(D d, std::int64_t count, const Body& body) {
  if constexpr (lanes_of<D> * sizeof(hn::TFromD<D>) > 16) {
    if (count < lanes_of<D>) return with_fitting_vector(hn::Half<D>(), count, body);
  }
  body(d);
}

/// Whether the windows are 2x2 with stride 2 and no padding, and a row of them fills 128 bits.
template <class T>
bool are_2x2_windows(const PlaneWindows& windows) {
  const auto are_pairs = [](const PoolWindows& axis) {
    return axis.kernel == 2 && axis.stride == 2 && axis.padding == 0 && axis.dilation == 1 &&
           axis.count == axis.input / 2;
  };
  return are_pairs(windows.rows) && are_pairs(windows.columns) &&
         windows.columns.count * sizeof(T) >= 16;
}

/// The length of a buffer for one padded row. It covers the padding, all windows, and what a
/// strided load reads past the last.
template <class T>
std::int64_t padded_row_length(const PoolWindows& columns) {
  const std::int64_t reach = std::max((columns.count - 1) * columns.stride + columns.extent(),
                                      columns.padding + columns.input);
  return checked_add(reach, 2 * native_lanes<T>);
}

/// Calls `body(load)`, where `load(from, count)` gives `count` elements of a padded row, `stride`
/// apart.
template <class T, class Body>
HWY_INLINE void with_strided_load(std::int64_t stride, const Body& body) {
  using D = hn::ScalableTag<T>;
  if (stride == 1) {
    body([](const T* from, std::int64_t) HWY_ATTR { return hn::LoadU(D(), from); });
  } else if (stride == 2) {
    body([](const T* from, std::int64_t) HWY_ATTR {
      return hn::ConcatEven(D(), hn::LoadU(D(), from + lanes_of<D>), hn::LoadU(D(), from));
    });
  } else {
    body([stride](const T* from, std::int64_t count) HWY_ATTR {
      T picked[lanes_of<D>];
      for (std::int64_t i = 0; i < lanes_of<D>; ++i) {
        picked[i] = from[std::min(i, count - 1) * stride];
      }
      return hn::LoadU(D(), picked);
    });
  }
}

}  // namespace weft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
