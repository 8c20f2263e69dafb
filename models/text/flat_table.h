#pragma once

#include <cstdint>
#include <vector>

namespace weft::models {

/// A hash table with open addressing, for a known number of entries. Filling the tables of a large
/// vocabulary is most of a tokenizer's start, and this one allocates nothing for an entry.
/// A `Slot` converts to false while it is free, which it is at first.
template <class Slot>
class FlatTable {
 public:
  /// It has room for `count` entries, which are fewer than 2^31.
  explicit FlatTable(std::size_t count = 0) : slots_(2 * count + 1) {}

  /// The slot of `key` for which `matches` holds, or else the free one where that belongs.
  template <class Test>
  Slot& find(std::uint64_t key, const Test& matches) {
    return slots_[place_of(key, matches)];
  }
  template <class Test>
  const Slot& find(std::uint64_t key, const Test& matches) const {
    return slots_[place_of(key, matches)];
  }

  /// All slots, the free ones too.
  auto begin() { return slots_.begin(); }
  auto begin() const { return slots_.begin(); }
  auto end() const { return slots_.end(); }

 private:
  template <class Test>
  std::size_t place_of(std::uint64_t key, const Test& matches) const {
    constexpr std::uint64_t golden_ratio = 0x9E3779B97F4A7C15;
    key *= golden_ratio;
    const std::uint64_t mixed = ((key ^ (key >> 32)) * golden_ratio) >> 32;
    std::size_t place = (mixed * slots_.size()) >> 32;
    while (slots_[place] && !matches(slots_[place])) {
      if (++place == slots_.size()) place = 0;
    }
    return place;
  }

  std::vector<Slot> slots_;
};

}  // namespace weft::models
