// The interpreter of a chain. The accumulator is 8 vectors, and all links run on those elements
// before the next are loaded. A comparison leaves a mask of 32 bits in each lane. Every link
// computes what its instruction's own loop would, bit for bit.

#include "cpu/elementwise/chain.h"

#include <cmath>
#include <utility>

#ifndef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/elementwise/chain.cpp"
#endif
#include <hwy/foreach_target.h>

#include "cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace weft::cpu::HWY_NAMESPACE {
namespace {

using ChainTag = hn::CappedTag<float, granule>;
using ChainVector = hn::Vec<ChainTag>;

constexpr std::int64_t chain_lanes = lanes_of<ChainTag>;
/// Enough to hide the latency of an instruction and the dispatch of the next, with registers to
/// spare.
constexpr int accumulator_vectors = 8;

template <ChainOp Code>
HWY_INLINE ChainVector chain_result(ChainVector x, ChainVector a) {
  const ChainTag d;
  // clang-format off
  if constexpr (Code == ChainOp::neg) return hn::Neg(x);
  else if constexpr (Code == ChainOp::abs) return hn::Abs(x);
  else if constexpr (Code == ChainOp::sqrt) return hn::Sqrt(x);
  else if constexpr (Code == ChainOp::exp) return exp(d, x);
  else if constexpr (Code == ChainOp::tanh) return tanh(d, x);
  else if constexpr (Code == ChainOp::erf) return erf(d, x);
  else if constexpr (Code == ChainOp::square) return hn::Mul(x, x);
  else if constexpr (Code == ChainOp::add) return hn::Add(x, a);
  else if constexpr (Code == ChainOp::mul) return hn::Mul(x, a);
  else if constexpr (Code == ChainOp::eq) return hn::VecFromMask(d, hn::Eq(x, a));
  else if constexpr (Code == ChainOp::ne) return hn::VecFromMask(d, hn::Not(hn::Eq(x, a)));
  else if constexpr (Code == ChainOp::sub) return hn::Sub(x, a);
  else if constexpr (Code == ChainOp::div) return hn::Div(x, a);
  else if constexpr (Code == ChainOp::min) return smaller(x, a);
  else if constexpr (Code == ChainOp::max) return larger(x, a);
  else if constexpr (Code == ChainOp::lt) return hn::VecFromMask(d, hn::Lt(x, a));
  else return hn::VecFromMask(d, hn::Le(x, a));
  // clang-format on
}

/// The compiler keeps an array of vectors in registers only if every index is a constant
/// expression. So the vectors are visited by fold expressions, not loops.
template <std::size_t... I>
struct Accumulator {
  static HWY_INLINE const float* address(Block block, std::int64_t position) {
    return static_cast<const float*>(block.data()) + (block.uniform() ? 0 : position);
  }

  template <ChainOp Code>
  HWY_INLINE void apply() {
    if constexpr (Code == ChainOp::erf && chain_lanes < 16) {
      // A whole erf is too long for out-of-order execution to overlap it with the next. Half is
      // not.
      ((x[I] = erf_exponent(ChainTag(), x[I])), ...);
      ((x[I] = erf_from_exponent(ChainTag(), x[I])), ...);
    } else {
      ((x[I] = chain_result<Code>(x[I], x[I])), ...);
    }
  }

  template <ChainOp Code, bool Swapped>
  static HWY_INLINE ChainVector ordered(ChainVector held, ChainVector a) {
    return Swapped ? chain_result<Code>(a, held) : chain_result<Code>(held, a);
  }

  template <ChainOp Code, bool Swapped = false>
  HWY_INLINE void combine(Block operand, std::int64_t position) {
    const float* from = address(operand, position);
    if (!operand.uniform()) {
      ((x[I] = ordered<Code, Swapped>(x[I], hn::LoadU(ChainTag(), from + I * chain_lanes))), ...);
      return;
    }
    const ChainVector a = hn::LoadU(ChainTag(), from);
    if constexpr (!Swapped && (Code == ChainOp::min || Code == ChainOp::max)) {
      if (HWY_LIKELY(!std::isnan(*from))) {
        ((x[I] = Code == ChainOp::min ? at_most(x[I], a) : at_least(x[I], a)), ...);
        return;
      }
    }
    ((x[I] = ordered<Code, Swapped>(x[I], a)), ...);
  }

  HWY_INLINE void store(Block target, std::int64_t position) const {
    auto* to = const_cast<float*>(address(target, position));
    (hn::StoreU(x[I], ChainTag(), to + I * chain_lanes), ...);
  }

  /// Calls `use(vector_at)`, where `vector_at(i)` loads the block's vector i from `position` on.
  template <class Use>
  static HWY_INLINE void read(Block block, std::int64_t position, const Use& use) {
    const float* from = address(block, position);
    if (!block.uniform()) {
      return use([from](std::size_t i)
                     HWY_ATTR { return hn::LoadU(ChainTag(), from + i * chain_lanes); });
    }
    use([same = hn::LoadU(ChainTag(), from)](std::size_t) HWY_ATTR { return same; });
  }

  HWY_INLINE void load(Block source, std::int64_t position) {
    read(source, position, [&](const auto& a) HWY_ATTR { ((x[I] = a(I)), ...); });
  }

  HWY_INLINE void select(Block if_true, Block if_false, std::int64_t position) {
    read(if_true, position, [&](const auto& a) HWY_ATTR {
      read(if_false, position,
           [&](const auto& b) HWY_ATTR { ((x[I] = hn::IfVecThenElse(x[I], a(I), b(I))), ...); });
    });
  }

  /// Keeps the accumulator where `mask` equals `KeptIfTrue`, and takes `other` elsewhere. `mask`
  /// must not be uniform.
  template <bool KeptIfTrue>
  HWY_INLINE void keep(Block mask, Block other, std::int64_t position) {
    const float* truths = static_cast<const float*>(mask.data()) + position;
    read(other, position, [&](const auto& b) HWY_ATTR {
      ((x[I] = hn::IfVecThenElse(hn::LoadU(ChainTag(), truths + I * chain_lanes),
                                 KeptIfTrue ? x[I] : b(I), KeptIfTrue ? b(I) : x[I])),
       ...);
    });
  }

  HWY_INLINE void call(const Chain::Link& link, const Block* values, std::int64_t position) {
    const auto at_position = [&](tile::ValueId id) {
      return Block(address(values[id], position), values[id].uniform());
    };
    auto* to = const_cast<float*>(address(values[link.result], position));
    link.loop(to, {at_position(link.a), at_position(link.b), {}}, sizeof...(I) * chain_lanes);
    ((x[I] = hn::LoadU(ChainTag(), to + I * chain_lanes)), ...);
  }

  ChainVector x[sizeof...(I)];
};

template <std::size_t... I>
HWY_NOINLINE HWY_FLATTEN void run_chain_between(std::span<const Chain::Link> links,
                                                const Block* values, std::int64_t begin,
                                                std::int64_t end,
                                                std::index_sequence<I...> /*vectors*/) {
  // An implicit constructor would lack the target's attribute, which NEON's vectors need.
  Accumulator<I...> held{{(void(I), hn::Zero(ChainTag()))...}};
  for (std::int64_t at = begin; at < end; at += std::int64_t{sizeof...(I)} * chain_lanes) {
    for (const Chain::Link& link : links) {
      if (link.loaded >= 0) held.load(values[link.loaded], at);
      const Block a = values[link.a];
      // clang-format off
      switch (link.op) {
        case ChainOp::none: break;
        case ChainOp::neg: held.template apply<ChainOp::neg>(); break;
        case ChainOp::abs: held.template apply<ChainOp::abs>(); break;
        case ChainOp::sqrt: held.template apply<ChainOp::sqrt>(); break;
        case ChainOp::exp: held.template apply<ChainOp::exp>(); break;
        case ChainOp::tanh: held.template apply<ChainOp::tanh>(); break;
        case ChainOp::erf: held.template apply<ChainOp::erf>(); break;
        case ChainOp::square: held.template apply<ChainOp::square>(); break;
        case ChainOp::add: held.template combine<ChainOp::add>(a, at); break;
        case ChainOp::mul: held.template combine<ChainOp::mul>(a, at); break;
        case ChainOp::eq: held.template combine<ChainOp::eq>(a, at); break;
        case ChainOp::ne: held.template combine<ChainOp::ne>(a, at); break;
        case ChainOp::sub: held.template combine<ChainOp::sub>(a, at); break;
        case ChainOp::div: held.template combine<ChainOp::div>(a, at); break;
        case ChainOp::min: held.template combine<ChainOp::min>(a, at); break;
        case ChainOp::max: held.template combine<ChainOp::max>(a, at); break;
        case ChainOp::lt: held.template combine<ChainOp::lt>(a, at); break;
        case ChainOp::le: held.template combine<ChainOp::le>(a, at); break;
        case ChainOp::sub_swapped: held.template combine<ChainOp::sub, true>(a, at); break;
        case ChainOp::div_swapped: held.template combine<ChainOp::div, true>(a, at); break;
        case ChainOp::min_swapped: held.template combine<ChainOp::min, true>(a, at); break;
        case ChainOp::max_swapped: held.template combine<ChainOp::max, true>(a, at); break;
        case ChainOp::lt_swapped: held.template combine<ChainOp::lt, true>(a, at); break;
        case ChainOp::le_swapped: held.template combine<ChainOp::le, true>(a, at); break;
        case ChainOp::select: held.select(a, values[link.b], at); break;
        case ChainOp::keep_if: held.template keep<true>(a, values[link.b], at); break;
        case ChainOp::keep_unless: held.template keep<false>(a, values[link.b], at); break;
        case ChainOp::call: held.call(link, values, at); break;
      }
      // clang-format on
      if (link.stored >= 0) held.store(values[link.stored], at);
    }
  }
}

/// Processes `Vectors` vectors at a time, and the remainder with half as many.
template <std::int64_t Vectors>
HWY_INLINE void run_chain_from(std::span<const Chain::Link> links, const Block* values,
                               std::int64_t begin, std::int64_t end) {
  const std::int64_t whole = end - (end - begin) % (Vectors * chain_lanes);
  if (whole > begin)
    run_chain_between(links, values, begin, whole, std::make_index_sequence<Vectors>());
  if constexpr (Vectors * chain_lanes > granule)
    run_chain_from<Vectors / 2>(links, values, whole, end);
}

}  // namespace

void run_links(std::span<const Chain::Link> links, const Block* values, std::int64_t count) {
  run_chain_from<accumulator_vectors>(links, values, 0, count);
}

}  // namespace weft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::cpu {

void Chain::run(const Block* values, std::int64_t count) const {
  WEFT_DISPATCH(run_links)({links_.data(), links_.size()}, values, count);
}

}  // namespace weft::cpu
#endif
