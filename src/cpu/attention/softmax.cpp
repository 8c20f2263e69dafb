#include "cpu/attention/softmax.h"

#include <limits>

#include "cpu/simd/target.h"

#ifndef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/attention/softmax.cpp"
#endif
#include <hwy/foreach_target.h>

#include "cpu/simd/math-inl.h"
#include "cpu/simd/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace weft::cpu::HWY_NAMESPACE {

template <class D, class T>
HWY_INLINE void scale_sums(D d, const RunningSoftmax<T>& running, int64_t column,
                           hn::Vec<D> factor) {
  for (int64_t i = 0; i < running.features; ++i) {
    T* sums = running.sums.data + i * running.sums.row_stride + column;
    hn::StoreU(hn::LoadU(d, sums) * factor, d, sums);
  }
}

template <class T>
void cap_columns(const ScoreBlock<T> block, T cap) {
  const hn::ScalableTag<T> d;
  for (int64_t i = 0; i < block.keys; ++i) {
    for (int64_t j = 0; j < block.columns; j += native_lanes<T>) {
      T* scores = &block.scores(i, j);
      hn::StoreU(hn::Set(d, cap) * tanh(d, hn::LoadU(d, scores) / hn::Set(d, cap)), d, scores);
    }
  }
}

template <class T>
void advance_columns(const ScoreBlock<T> block, const RunningSoftmax<T> running) {
  const hn::ScalableTag<T> d;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  const int64_t stride = block.scores.row_stride;
  const auto masked = hn::Set(d, -std::numeric_limits<T>::infinity());
  for (int64_t j = 0; j < block.columns; j += lanes) {
    T* scores = block.scores.data + j;
    const auto earlier = hn::LoadU(d, running.maxima + j);
    auto maximum = earlier;
    // Max may ignore a NaN score, but its exponential still makes the total NaN.
    const auto score = [&](int64_t i) HWY_ATTR { return hn::LoadU(d, scores + i * stride); };
    int64_t done = 0;
    for (; done + 4 <= block.keys; done += 4) {
      maximum = hn::Max(
          hn::Max(hn::Max(score(done), score(done + 1)), hn::Max(score(done + 2), score(done + 3))),
          maximum);
    }
    for (; done < block.keys; ++done) maximum = hn::Max(score(done), maximum);
    hn::StoreU(maximum, d, running.maxima + j);

    // While all of a query's keys are masked its maximum is -inf, and -inf minus -inf is NaN.
    const auto shift = hn::IfThenZeroElse(maximum == masked, maximum);
    auto total = hn::Zero(d);
    for (int64_t i = 0; i < block.keys; ++i) {
      const auto weight = exp_nonpositive(d, hn::LoadU(d, scores + i * stride) - shift);
      hn::StoreU(weight, d, scores + i * stride);
      total = total + weight;
    }

    const auto correction = exp_nonpositive(d, earlier - shift);
    hn::StoreU(hn::MulAdd(hn::LoadU(d, running.totals + j), correction, total), d,
               running.totals + j);
    scale_sums(d, running, j, correction);
  }
}

template <class T>
void finish_columns(const RunningSoftmax<T> running, int64_t queries) {
  const hn::ScalableTag<T> d;
  for (int64_t j = 0; j < queries; j += static_cast<int64_t>(hn::Lanes(d))) {
    const auto total = hn::LoadU(d, running.totals + j);
    const auto is_all_masked = total == hn::Zero(d);
    const auto factor = hn::IfThenZeroElse(is_all_masked, hn::Set(d, 1) / total);
    hn::StoreU(hn::IfThenZeroElse(is_all_masked, hn::LoadU(d, running.maxima + j)), d,
               running.maxima + j);
    hn::StoreU(factor, d, running.totals + j);
    scale_sums(d, running, j, factor);
  }
}

template <class T>
void differentiate_columns(const ScoreBlock<T> block, const FinishedSoftmax<T> softmax, T scale,
                           T* gradients) {
  const hn::ScalableTag<T> d;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  for (int64_t j = 0; j < block.columns; j += lanes) {
    const auto shift = hn::LoadU(d, softmax.shifts + j);
    const auto factor = hn::LoadU(d, softmax.factors + j);
    const auto mean = hn::LoadU(d, softmax.means + j);
    for (int64_t i = 0; i < block.keys; ++i) {
      const int64_t at = i * block.scores.row_stride + j;
      const auto weight = exp_nonpositive(d, hn::LoadU(d, block.scores.data + at) - shift) * factor;
      hn::StoreU(weight, d, block.scores.data + at);
      hn::StoreU(weight * ((hn::LoadU(d, gradients + at) - mean) * hn::Set(d, scale)), d,
                 gradients + at);
    }
  }
}

}  // namespace weft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::cpu {

template <class T>
void cap_scores(const ScoreBlock<T>& block, T cap) {
  WEFT_DISPATCH(cap_columns<T>)(block, cap);
}

template <class T>
void advance_softmax(const ScoreBlock<T>& block, const RunningSoftmax<T>& running) {
  WEFT_DISPATCH(advance_columns<T>)(block, running);
}

template <class T>
void finish_softmax(const RunningSoftmax<T>& running, int64_t queries) {
  WEFT_DISPATCH(finish_columns<T>)(running, queries);
}

template <class T>
void differentiate_softmax(const ScoreBlock<T>& block, const FinishedSoftmax<T>& softmax, T scale,
                           T* gradients) {
  WEFT_DISPATCH(differentiate_columns<T>)(block, softmax, scale, gradients);
}

template void cap_scores(const ScoreBlock<float>&, float);
template void cap_scores(const ScoreBlock<double>&, double);
template void advance_softmax(const ScoreBlock<float>&, const RunningSoftmax<float>&);
template void advance_softmax(const ScoreBlock<double>&, const RunningSoftmax<double>&);
template void finish_softmax(const RunningSoftmax<float>&, int64_t);
template void finish_softmax(const RunningSoftmax<double>&, int64_t);
template void differentiate_softmax(const ScoreBlock<float>&, const FinishedSoftmax<float>&, float,
                                    float*);
template void differentiate_softmax(const ScoreBlock<double>&, const FinishedSoftmax<double>&,
                                    double, double*);

}  // namespace weft::cpu
#endif
