#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <utility>
#include <vector>

#include <weft/small_vector.h>

namespace weft::plan {

/// A hash map from addresses, with open addressing. The passes fill many maps with an entry for
/// each buffer, where `std::unordered_map` would spend most of its time on allocating nodes.
/// Entries are listed in the order of insertion. An insertion invalidates references to values.
template <class Pointee, class Value>
class PointerMap {
 public:
  struct Entry {
    const Pointee* key;
    Value value;
  };

  /// Null if the key is absent.
  const Value* find(const Pointee* key) const {
    const std::size_t position = position_of(key);
    return position < size() ? &entries_[position].value : nullptr;
  }
  bool contains(const Pointee* key) const { return position_of(key) < size(); }

  /// The key's value, which is `value` if the key is new, and whether it is.
  std::pair<Value&, bool> try_emplace(const Pointee* key, Value value = Value()) {
    if (size() == capacity()) reserve(4 * size());
    std::uint32_t* slot = table_.empty() ? nullptr : &table_[slot_of(key)];
    const std::size_t position = slot ? *slot : position_of(key);
    if (position < size()) return {entries_[position].value, false};
    entries_.push_back({key, std::move(value)});
    if (slot) *slot = static_cast<std::uint32_t>(size() - 1);
    return {entries_.back().value, true};
  }
  Value& operator[](const Pointee* key) { return try_emplace(key).first; }

  void reserve(std::size_t count) {
    if (count <= capacity()) return;
    entries_.reserve(count);
    table_ = std::vector<std::uint32_t>(std::bit_ceil(2 * count), vacant);
    for (std::uint32_t i = 0; i < size(); ++i) table_[slot_of(entries_[i].key)] = i;
  }

  std::size_t size() const { return entries_.size(); }
  bool empty() const { return entries_.empty(); }
  const Entry* begin() const { return entries_.begin(); }
  const Entry* end() const { return entries_.end(); }

 private:
  /// So many entries are searched one by one, and need no allocation.
  static constexpr std::size_t few = 8;
  static constexpr std::uint32_t vacant = ~std::uint32_t{0};

  std::size_t capacity() const { return std::max(few, table_.size() / 2); }

  /// At least `size()` if the key is absent.
  std::size_t position_of(const Pointee* key) const {
    if (!table_.empty()) return table_[slot_of(key)];
    return std::ranges::find(entries_, key, &Entry::key) - begin();
  }

  /// The slot of the table that has the key, or else the vacant one where it belongs.
  std::size_t slot_of(const Pointee* key) const {
    // Fibonacci hashing: the high bits of this product depend on all bits of the address.
    const std::uint64_t hash = reinterpret_cast<std::uintptr_t>(key) * 0x9e3779b97f4a7c15;
    std::size_t slot = hash >> (64 - std::countr_zero(table_.size()));
    while (table_[slot] != vacant && entries_[table_[slot]].key != key) {
      slot = (slot + 1) & (table_.size() - 1);
    }
    return slot;
  }

  SmallVector<Entry, few> entries_;
  std::vector<std::uint32_t> table_;  // Positions in `entries_`. It is at most half full.
};

template <class Pointee>
class PointerSet {
 public:
  /// False if it was there before.
  bool insert(const Pointee* key) { return map_.try_emplace(key).second; }
  bool contains(const Pointee* key) const { return map_.contains(key); }
  std::size_t size() const { return map_.size(); }
  bool empty() const { return map_.empty(); }

 private:
  PointerMap<Pointee, bool> map_;
};

}  // namespace weft::plan
