// A row is read from memory once, and the later passes over it hit the cache.

#include "cpu/normalization/softmax.h"

#include <weft/threads.h>

#include "cpu/copy/elements.h"

#ifndef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/normalization/softmax.cpp"
#endif
#include <hwy/foreach_target.h>

#include "cpu/simd/math-inl.h"
#include "cpu/simd/row-inl.h"

HWY_BEFORE_NAMESPACE();
namespace weft::cpu::HWY_NAMESPACE {

/// The maximum may ignore a NaN, whose exponential still makes the whole row NaN.
template <class T>
HWY_INLINE T row_maximum(const T* x, std::int64_t width) {
  const hn::ScalableTag<T> d;
  constexpr T lowest = -std::numeric_limits<T>::infinity();
  auto first = hn::Set(d, lowest);
  auto second = first;
  for_row<T>(width, [&](auto at) HWY_ATTR {
    const auto next = hn::Max(first, at.load(x, lowest));
    first = second;
    second = next;
  });
  return hn::GetLane(hn::MaxOfLanes(d, hn::Max(first, second)));
}

template <class T>
void softmax_rows(SoftmaxShape shape, const T* x, T* y) {
  const hn::ScalableTag<T> d;
  const std::int64_t width = shape.width;
  for (std::int64_t row = 0; row < shape.rows; ++row, x += width, y += width) {
    // Subtracting the row's maximum keeps exp() finite.
    const auto top = hn::Set(d, row_maximum(x, width));
    const double total = sum_row<T>(width, [=](auto at) HWY_ATTR {
      const auto term = exp_nonpositive(d, hn::Sub(at.load(x), top));
      at.store(term, y);
      return term;
    });
    if (shape.logarithm) {
      const auto shift = splat(d, std::log(total));
      for_row<T>(width,
                 [=](auto at) HWY_ATTR { at.store(hn::Sub(hn::Sub(at.load(x), top), shift), y); });
    } else {
      const auto scale = splat(d, 1 / total);
      for_row<T>(width, [=](auto at) HWY_ATTR { at.store(hn::Mul(at.load(y), scale), y); });
    }
  }
}

template <class T>
void softmax_backward_rows(SoftmaxShape shape, const T* y, const T* grad, T* grad_x) {
  const hn::ScalableTag<T> d;
  const std::int64_t width = shape.width;
  for (std::int64_t row = 0; row < shape.rows; ++row, y += width, grad += width, grad_x += width) {
    if (shape.logarithm) {
      const auto total =
          splat(d, sum_row<T>(width, [=](auto at) HWY_ATTR { return at.load(grad); }));
      for_row<T>(width, [=](auto at) HWY_ATTR {
        at.store(hn::NegMulAdd(exp_nonpositive(d, at.load(y)), total, at.load(grad)), grad_x);
      });
    } else {
      const auto dot = splat(d, sum_row<T>(width, [=](auto at) HWY_ATTR {
                               return hn::Mul(at.load(y), at.load(grad));
                             }));
      for_row<T>(width, [=](auto at) HWY_ATTR {
        at.store(hn::Mul(at.load(y), hn::Sub(at.load(grad), dot)), grad_x);
      });
    }
  }
}

}  // namespace weft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::cpu {
namespace {

/// Runs `kernel` on ranges of rows, with each array moved to the range's first row.
template <class Kernel, class... Pointers>
void on_rows(Kernel kernel, SoftmaxShape shape, Pointers... arrays) {
  if (shape.width == 0) return;
  // A row costs about as much as this many elements of cheap work.
  const std::int64_t cost = 4 * shape.width + 128;
  parallel_for(shape.rows, grain_for(cost), [&](std::int64_t begin, std::int64_t end) {
    kernel({end - begin, shape.width, shape.logarithm}, (arrays + begin * shape.width)...);
  });
}

}  // namespace

template <class T>
void softmax(SoftmaxShape shape, const T* x, T* y) {
  on_rows(WEFT_DISPATCH(softmax_rows<T>), shape, x, y);
}

template <class T>
void softmax_backward(SoftmaxShape shape, const T* y, const T* grad, T* grad_x) {
  on_rows(WEFT_DISPATCH(softmax_backward_rows<T>), shape, y, grad, grad_x);
}

template void softmax(SoftmaxShape, const float*, float*);
template void softmax(SoftmaxShape, const double*, double*);
template void softmax_backward(SoftmaxShape, const float*, const float*, float*);
template void softmax_backward(SoftmaxShape, const double*, const double*, double*);

}  // namespace weft::cpu
#endif
