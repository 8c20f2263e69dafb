// Each value becomes an integer key whose rising order is the wanted one, so NaN and the direction
// are dealt with once, on vectors. Keys are then sorted with their indices by a radix sort, which
// is stable and has no branches to mispredict.
//
// For top-k with a small k, an upper bound on the k smallest keys is found first. A SIMD scan then
// picks the keys within that bound, usually a few more than k, and only those are sorted.

#include "cpu/reduction/sort.h"

#include <algorithm>
#include <bit>
#include <limits>

#include <weft/threads.h>

#include "cpu/copy/elements.h"
#include "cpu/scratch.h"

#ifndef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/reduction/sort.cpp"
#endif
#include <hwy/foreach_target.h>

#include "cpu/simd/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace weft::cpu::HWY_NAMESPACE {
namespace {

constexpr std::int64_t longest_rank_sort = 56;
// From this length on, fewer passes make up for the larger tables of wide digits.
constexpr std::int64_t least_for_wide_digits = 2048;
// Up to this many groups, comparing all pairs on vectors beats a selection with branches.
constexpr std::int64_t most_ranked_groups = 128;

template <class Key>
struct SortEntry {
  Key key;
  Key index;
};

template <class T, class Key>
void make_keys(Key* HWY_RESTRICT keys, const T* HWY_RESTRICT values, std::int64_t count,
               bool descending) {
  constexpr Key largest = std::numeric_limits<Key>::max();
  const Key flip = descending ? -1 : 0;
  for (std::int64_t i = 0; i < count; ++i) {
    Key key = std::bit_cast<Key>(values[i]);
    if constexpr (std::is_floating_point_v<T>) {
      constexpr Key infinity = std::bit_cast<Key>(std::numeric_limits<T>::infinity());
      const Key magnitude = key & largest;
      key = key < 0 ? -magnitude : magnitude;
      key = magnitude > infinity ? largest : key;
    }
    keys[i] = key ^ flip;
  }
}

/// Sorts the rows of one thread, and owns the memory for that.
template <class Key>
class RowSorter {
 public:
  RowSorter(std::int64_t length, std::int64_t kept)
      : length_(length),
        kept_(kept),
        groups_(round_up(2 * kept + lanes, lanes)),
        keys_(length + groups_),
        entries_(2 * length + lanes),
        counts_(length > longest_rank_sort ? passes<11> << 11 : 0) {}

  Key* keys() const { return keys_.data(); }

  /// The entries of the smallest keys, in order.
  const SortEntry<Key>* sort() const {
    const std::int64_t count = 2 * groups_ <= length_ ? take_up_to(find_bound()) : take_all();
    if (count <= longest_rank_sort) return rank_sort(count);
    return count < least_for_wide_digits ? radix_sort<8>(count) : radix_sort<11>(count);
  }

 private:
  using D = hn::ScalableTag<Key>;
  static constexpr std::int64_t lanes = lanes_of<D>;
  static constexpr int key_bits = 8 * sizeof(Key);
  template <int Bits>
  static constexpr int passes = (key_bits + Bits - 1) / Bits;

  /// An upper bound on the `kept_` smallest keys. The keys are split into `groups_` groups, and the
  /// bound is the `kept_`-th smallest of their minima.
  Key find_bound() const {
    const D d;
    const Key* keys = keys_.data();
    Key* minima = keys_.data() + length_;
    for (std::int64_t group = 0; group < groups_; group += lanes) {
      auto least = hn::LoadU(d, keys + group);
      for (std::int64_t i = group + groups_; i + lanes <= length_; i += groups_) {
        least = hn::Min(least, hn::LoadU(d, keys + i));
      }
      hn::StoreU(least, d, minima + group);
    }
    if (groups_ > most_ranked_groups) {
      std::nth_element(minima, minima + kept_ - 1, minima + groups_);
      return minima[kept_ - 1];
    }
    auto bound = hn::Set(d, std::numeric_limits<Key>::min());
    for (std::int64_t group = 0; group < groups_; group += lanes) {
      const auto own = hn::LoadU(d, minima + group);
      auto rank = hn::Zero(d);
      for (std::int64_t other = 0; other < groups_; ++other) {
        rank = hn::Sub(rank, hn::VecFromMask(d, hn::Lt(hn::Set(d, minima[other]), own)));
      }
      const auto is_kept = hn::Lt(rank, hn::Set(d, static_cast<Key>(kept_)));
      bound = hn::IfThenElse(is_kept, hn::Max(bound, own), bound);
    }
    return hn::GetLane(hn::MaxOfLanes(d, bound));
  }

  /// Makes entries of the keys that do not exceed `bound`, and counts them.
  std::int64_t take_up_to(Key bound) const {
    constexpr std::int64_t word_bits = 64;
    const D d;
    const Key* keys = keys_.data();
    SortEntry<Key>* end = entries_.data();
    std::int64_t first = 0;
    for (; first + word_bits <= length_; first += word_bits) {
      std::uint64_t above = 0;
#pragma GCC unroll 8
      for (std::int64_t i = 0; i < word_bits; i += lanes) {
        std::uint8_t bytes[8] = {};
        hn::StoreMaskBits(d, hn::Gt(hn::LoadU(d, keys + first + i), hn::Set(d, bound)), bytes);
        above |= (bytes[0] | std::uint64_t{bytes[1]} << 8) << i;
      }
      for (std::uint64_t within = ~above; within != 0; within &= within - 1) {
        const std::int64_t i = first + std::countr_zero(within);
        *end++ = {keys[i], static_cast<Key>(i)};
      }
    }
    for (std::int64_t i = first; i < length_; ++i) {
      if (keys[i] <= bound) *end++ = {keys[i], static_cast<Key>(i)};
    }
    return end - entries_.data();
  }

  std::int64_t take_all() const {
    const Key* HWY_RESTRICT keys = keys_.data();
    SortEntry<Key>* HWY_RESTRICT entries = entries_.data();
    const auto count = static_cast<Key>(length_);
    for (Key i = 0; i < count; ++i) entries[i] = {keys[i], i};
    return count;
  }

  /// For few entries. An entry's position is the number of entries that precede it, which is
  /// counted without branches.
  const SortEntry<Key>* rank_sort(std::int64_t count) const {
    const D d;
    const SortEntry<Key>* entries = entries_.data();
    SortEntry<Key>* sorted = entries_.data() + count;
    for (std::int64_t first = 0; first < count; first += lanes) {
      auto keys = hn::Zero(d);
      auto indices = hn::Zero(d);
      hn::LoadInterleaved2(d, &entries[first].key, keys, indices);
      auto ranks = hn::Zero(d);
      for (std::int64_t other = 0; other < count; ++other) {
        const auto key = hn::Set(d, entries[other].key);
        const auto is_earlier = hn::Lt(hn::Set(d, entries[other].index), indices);
        const auto precedes = hn::Or(hn::Lt(key, keys), hn::And(hn::Eq(key, keys), is_earlier));
        ranks = hn::Sub(ranks, hn::VecFromMask(d, precedes));
      }
      Key places[lanes];
      hn::StoreU(ranks, d, places);
      for (std::int64_t i = first; i < std::min(first + lanes, count); ++i) {
        sorted[places[i - first]] = entries[i];
      }
    }
    return sorted;
  }

  /// One pass for each digit of `Bits` bits, starting with the lowest.
  template <int Bits>
  const SortEntry<Key>* radix_sort(std::int64_t count) const {
    using Unsigned = std::make_unsigned_t<Key>;
    const auto digit = [](Key key, int pass) {
      const Unsigned biased = static_cast<Unsigned>(key) ^ (Unsigned{1} << (key_bits - 1));
      return (biased >> (pass * Bits)) & ((1U << Bits) - 1);
    };
    SortEntry<Key>* from = entries_.data();
    SortEntry<Key>* to = from + count;
    Key* const counts = counts_.data();
    std::fill_n(counts, passes<Bits> << Bits, 0);
    for (std::int64_t i = 0; i < count; ++i) {
      const Key key = from[i].key;
#pragma GCC unroll 8
      for (int pass = 0; pass < passes<Bits>; ++pass) ++counts[(pass << Bits) + digit(key, pass)];
    }
    for (int pass = 0; pass < passes<Bits>; ++pass) {
      Key* const next = counts + (pass << Bits);
      if (next[digit(from[0].key, pass)] == count) continue;  // All keys share this digit.
      Key start = 0;
      for (int value = 0; value < 1 << Bits; ++value) start += std::exchange(next[value], start);
      for (std::int64_t i = 0; i < count; ++i) to[next[digit(from[i].key, pass)]++] = from[i];
      std::swap(from, to);
    }
    return from;
  }

  std::int64_t length_;
  std::int64_t kept_;
  std::int64_t groups_;
  Scratch<Key> keys_;  // The row's keys, and then the minimum of each group.
  Scratch<SortEntry<Key>> entries_;
  Scratch<Key> counts_;
};

template <class T>
void sort_rows_of(const SortProblem& problem, std::int64_t begin, std::int64_t end) {
  const std::int64_t kept = problem.kept;
  const RowSorter<hwy::MakeSigned<T>> sorter(problem.length, kept);
  for (std::int64_t row = begin; row < end; ++row) {
    const T* input = static_cast<const T*>(problem.input) + row * problem.length;
    T* values = static_cast<T*>(problem.values) + row * kept;
    std::int64_t* indices = problem.indices + row * kept;
    make_keys(sorter.keys(), input, problem.length, problem.descending);
    const auto* sorted = sorter.sort();
    for (std::int64_t i = 0; i < kept; ++i) {
      values[i] = input[sorted[i].index];
      indices[i] = sorted[i].index;
    }
  }
}

}  // namespace

void sort_rows(const SortProblem& problem, std::int64_t begin, std::int64_t end) {
  switch (problem.dtype) {
    case DType::i32:
      return sort_rows_of<std::int32_t>(problem, begin, end);
    case DType::i64:
      return sort_rows_of<std::int64_t>(problem, begin, end);
    case DType::f32:
      return sort_rows_of<float>(problem, begin, end);
    default:
      return sort_rows_of<double>(problem, begin, end);
  }
}

}  // namespace weft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::cpu {

void sort(const SortProblem& problem) {
  if (problem.kept == 0) return;
  const auto sort_range = WEFT_DISPATCH(sort_rows);
  parallel_for(problem.rows, grain_for(problem.length + 4 * problem.kept),
               [&](std::int64_t begin, std::int64_t end) { sort_range(problem, begin, end); });
}

}  // namespace weft::cpu
#endif
