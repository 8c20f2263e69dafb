// A comparison leaves a mask of 32 bits in each lane. Every move computes what the instruction's
// own loop would, bit for bit.

#include "cpu/elementwise/chain.h"

#include <cmath>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/elementwise/chain.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace weft::cpu::HWY_NAMESPACE {
namespace {

using Move = Chain::Move;
using D = hn::CappedTag<float, granule>;
using V = hn::Vec<D>;

constexpr std::int64_t lanes = lanes_of<D>;
/// Enough to hide the latency of an instruction and the jump to the next, with registers to spare.
constexpr int accumulator_vectors = 8;

template <Move Code>
HWY_INLINE V moved(V x, V a) {
  const D d;
  // clang-format off
  if constexpr (Code == Move::neg) return hn::Neg(x);
  else if constexpr (Code == Move::abs) return hn::Abs(x);
  else if constexpr (Code == Move::sqrt) return hn::Sqrt(x);
  else if constexpr (Code == Move::exp) return exp(d, x);
  else if constexpr (Code == Move::tanh) return tanh(d, x);
  else if constexpr (Code == Move::erf) return erf(d, x);
  else if constexpr (Code == Move::square) return hn::Mul(x, x);
  else if constexpr (Code == Move::add) return hn::Add(x, a);
  else if constexpr (Code == Move::mul) return hn::Mul(x, a);
  else if constexpr (Code == Move::eq) return hn::VecFromMask(d, hn::Eq(x, a));
  else if constexpr (Code == Move::ne) return hn::VecFromMask(d, hn::Not(hn::Eq(x, a)));
  else if constexpr (Code == Move::sub) return hn::Sub(x, a);
  else if constexpr (Code == Move::div) return hn::Div(x, a);
  else if constexpr (Code == Move::min) return smaller(x, a);
  else if constexpr (Code == Move::max) return larger(x, a);
  else if constexpr (Code == Move::lt) return hn::VecFromMask(d, hn::Lt(x, a));
  else return hn::VecFromMask(d, hn::Le(x, a));
  // clang-format on
}

/// A compiler keeps the vectors in registers only if each index is a constant from the start, so
/// they are visited by folds, not loops.
template <std::size_t... I>
struct Accumulator {
  static HWY_INLINE const float* address(Block block, std::int64_t position) {
    return static_cast<const float*>(block.data()) + (block.uniform() ? 0 : position);
  }

  template <Move Code>
  HWY_INLINE void apply() {
    if constexpr (Code == Move::erf && lanes < 16) {
      // A processor looks too few instructions ahead to overlap whole erfs, but halves it does.
      ((x[I] = erf_exponent(D(), x[I])), ...);
      ((x[I] = erf_from_exponent(D(), x[I])), ...);
    } else {
      ((x[I] = moved<Code>(x[I], x[I])), ...);
    }
  }

  template <Move Code, bool Swapped>
  static HWY_INLINE V ordered(V held, V a) {
    return Swapped ? moved<Code>(a, held) : moved<Code>(held, a);
  }

  template <Move Code, bool Swapped = false>
  HWY_INLINE void combine(Block operand, std::int64_t position) {
    const float* from = address(operand, position);
    if (!operand.uniform()) {
      ((x[I] = ordered<Code, Swapped>(x[I], hn::LoadU(D(), from + I * lanes))), ...);
      return;
    }
    const V a = hn::LoadU(D(), from);
    if constexpr (!Swapped && (Code == Move::min || Code == Move::max)) {
      if (HWY_LIKELY(!std::isnan(*from))) {
        ((x[I] = Code == Move::min ? at_most(x[I], a) : at_least(x[I], a)), ...);
        return;
      }
    }
    ((x[I] = ordered<Code, Swapped>(x[I], a)), ...);
  }

  HWY_INLINE void store(Block target, std::int64_t position) const {
    auto* to = const_cast<float*>(address(target, position));
    (hn::StoreU(x[I], D(), to + I * lanes), ...);
  }

  /// Calls `use` with a function from a vector's number to that vector of the block.
  template <class Use>
  static HWY_INLINE void read(Block block, std::int64_t position, const Use& use) {
    const float* from = address(block, position);
    if (!block.uniform()) {
      return use([from](std::size_t i) HWY_ATTR { return hn::LoadU(D(), from + i * lanes); });
    }
    use([same = hn::LoadU(D(), from)](std::size_t) HWY_ATTR { return same; });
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

  /// The mask is never uniform.
  template <bool KeptIfTrue>
  HWY_INLINE void keep(Block mask, Block other, std::int64_t position) {
    const float* truths = static_cast<const float*>(mask.data()) + position;
    read(other, position, [&](const auto& b) HWY_ATTR {
      ((x[I] = hn::IfVecThenElse(hn::LoadU(D(), truths + I * lanes), KeptIfTrue ? x[I] : b(I),
                                 KeptIfTrue ? b(I) : x[I])),
       ...);
    });
  }

  HWY_INLINE void call(const Chain::Link& link, const Block* values, std::int64_t position) {
    const auto at_position = [&](tile::ValueId id) {
      return Block(address(values[id], position), values[id].uniform());
    };
    auto* to = const_cast<float*>(address(values[link.result], position));
    link.loop(to, {at_position(link.a), at_position(link.b), {}}, sizeof...(I) * lanes);
    ((x[I] = hn::LoadU(D(), to + I * lanes)), ...);
  }

  V x[sizeof...(I)];
};

template <std::size_t... I>
HWY_NOINLINE HWY_FLATTEN void run_between(std::span<const Chain::Link> links, const Block* values,
                                          std::int64_t begin, std::int64_t end,
                                          std::index_sequence<I...> /*vectors*/) {
  // An implicit constructor would lack the target's attribute, which NEON's vectors need.
  Accumulator<I...> held{{(void(I), hn::Zero(D()))...}};
  for (std::int64_t at = begin; at < end; at += std::int64_t{sizeof...(I)} * lanes) {
    for (const Chain::Link& link : links) {
      if (link.loaded >= 0) held.load(values[link.loaded], at);
      const Block a = values[link.a];
      // clang-format off
      switch (link.move) {
        case Move::none: break;
        case Move::neg: held.template apply<Move::neg>(); break;
        case Move::abs: held.template apply<Move::abs>(); break;
        case Move::sqrt: held.template apply<Move::sqrt>(); break;
        case Move::exp: held.template apply<Move::exp>(); break;
        case Move::tanh: held.template apply<Move::tanh>(); break;
        case Move::erf: held.template apply<Move::erf>(); break;
        case Move::square: held.template apply<Move::square>(); break;
        case Move::add: held.template combine<Move::add>(a, at); break;
        case Move::mul: held.template combine<Move::mul>(a, at); break;
        case Move::eq: held.template combine<Move::eq>(a, at); break;
        case Move::ne: held.template combine<Move::ne>(a, at); break;
        case Move::sub: held.template combine<Move::sub>(a, at); break;
        case Move::div: held.template combine<Move::div>(a, at); break;
        case Move::min: held.template combine<Move::min>(a, at); break;
        case Move::max: held.template combine<Move::max>(a, at); break;
        case Move::lt: held.template combine<Move::lt>(a, at); break;
        case Move::le: held.template combine<Move::le>(a, at); break;
        case Move::sub_swapped: held.template combine<Move::sub, true>(a, at); break;
        case Move::div_swapped: held.template combine<Move::div, true>(a, at); break;
        case Move::min_swapped: held.template combine<Move::min, true>(a, at); break;
        case Move::max_swapped: held.template combine<Move::max, true>(a, at); break;
        case Move::lt_swapped: held.template combine<Move::lt, true>(a, at); break;
        case Move::le_swapped: held.template combine<Move::le, true>(a, at); break;
        case Move::select: held.select(a, values[link.b], at); break;
        case Move::keep_if: held.template keep<true>(a, values[link.b], at); break;
        case Move::keep_unless: held.template keep<false>(a, values[link.b], at); break;
        case Move::call: held.call(link, values, at); break;
      }
      // clang-format on
      if (link.stored >= 0) held.store(values[link.stored], at);
    }
  }
}

/// Takes `Vectors` at a time while it can, and what is left with half as many.
template <std::int64_t Vectors>
HWY_INLINE void run_from(std::span<const Chain::Link> links, const Block* values,
                         std::int64_t begin, std::int64_t end) {
  const std::int64_t whole = end - (end - begin) % (Vectors * lanes);
  if (whole > begin) run_between(links, values, begin, whole, std::make_index_sequence<Vectors>());
  if constexpr (Vectors * lanes > granule) run_from<Vectors / 2>(links, values, whole, end);
}

}  // namespace

void run_links(std::span<const Chain::Link> links, const Block* values, std::int64_t count) {
  run_from<accumulator_vectors>(links, values, 0, count);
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
