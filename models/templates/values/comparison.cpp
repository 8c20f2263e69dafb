// Equality, order and hashes, and the dict that rests on them.

#include <algorithm>
#include <bit>
#include <functional>
#include <list>

#include "templates/values/value.h"

namespace weft::models::jinja {
namespace {

constexpr std::size_t max_entries_without_table = 8;

/// Equal values, such as 1 and 1.0, have the same hash.
std::size_t hash_of(const Value& key) {
  if (!Dict::can_be_key(key)) key.refuse_as("a key of a dict");
  spend(1);
  if (key.is_number()) return std::hash<double>()(key.as_real());
  if (key.is(Kind::string)) {
    spend_on_bytes(key.size());
    return std::hash<std::string_view>()(key.view());
  }
  std::size_t hash = 0;
  if (key.is_sequence()) {
    for (const Value& item : key) hash = 31 * hash + hash_of(item);
  }
  return hash;
}

/// Views of keys and of items compare as sets do.
bool is_subset(const Value& part, const Value& whole) {
  return std::all_of(part.begin(), part.end(), [&](const Value& item) {
    return std::any_of(whole.begin(), whole.end(),
                       [&](const Value& other) { return equals(item, other); });
  });
}

}  // namespace

bool equals(const Value& a, const Value& b) {
  spend(1);
  if (a.is_number() && b.is_number()) return std::is_eq(compare(a, b));
  if (a.kind() != b.kind()) return false;
  if (a.is(Kind::undefined) || a.is_same(b)) return true;
  if (a.size() != b.size()) return false;
  if (a.is(Kind::string)) {
    spend_on_bytes(a.size());
    return a.view() == b.view();
  }
  if (a.is(Kind::view)) return a.flavor() != Flavor::values && is_subset(a, b);
  if (a.is_sequence()) return std::equal(a.begin(), a.end(), b.begin(), equals);
  if (!a.is(Kind::dict)) return false;
  for (const Dict::Entry& entry : a.as_dict()) {
    const Value* other = b.as_dict().find(entry.key);
    if (other == nullptr || !equals(entry.value, *other)) return false;
  }
  return true;
}

std::partial_ordering compare(const Value& a, const Value& b) {
  spend(1);
  if (a.is_integral() && b.is_integral()) return a.as_integer() <=> b.as_integer();
  if (a.is_number() && b.is_number()) return a.as_real() <=> b.as_real();
  if (a.is(Kind::string) && b.is(Kind::string)) {
    spend_on_bytes(std::min(a.size(), b.size()));
    return a.view() <=> b.view();  // UTF-8 sorts as its code points do.
  }
  if (a.kind() == b.kind() && (a.is(Kind::list) || a.is(Kind::tuple))) {
    const auto [x, y] = std::mismatch(a.begin(), a.end(), b.begin(), b.end(), equals);
    if (x == a.end() || y == b.end()) return a.size() <=> b.size();
    return compare(*x, *y);
  }
  a.require_defined();
  b.require_defined();
  refuse("{} and {} have no order", a.description(), b.description());
}

Value sorted_by(const Value& items, const Value& keys, bool is_descending) {
  // A list's merge sort is stable, and stays in bounds even if NaNs make the order inconsistent.
  std::list<std::size_t, Counted<std::size_t>> order;
  for (std::size_t index = 0; index < items.size(); ++index) order.push_back(index);
  order.sort([&](std::size_t a, std::size_t b) {
    return std::is_lt(is_descending ? compare(keys[b], keys[a]) : compare(keys[a], keys[b]));
  });
  Values sorted;
  sorted.reserve(items.size());
  for (const std::size_t index : order) sorted.push_back(items[index]);
  return Value::list(std::move(sorted));
}

bool Dict::can_be_key(const Value& value) {
  return !value.is(Kind::list) && !value.is(Kind::dict) && !value.is(Kind::view);
}

const Value* Dict::find(const Value& key) const {
  const std::size_t index = index_of(key);
  return index == size() ? nullptr : &entries_[index].value;
}

void Dict::set(const Value& key, Value value) {
  if (const std::size_t index = index_of(key); index < size()) {
    entries_[index].value = std::move(value);
    return;
  }
  entries_.push_back({key, std::move(value)});
  if (size() <= max_entries_without_table) return;
  std::size_t indexed = size() - 1;
  if (table_.size() < 2 * size()) {
    table_.assign(std::bit_ceil(3 * size()), 0);
    indexed = 0;
  }
  for (; indexed < size(); ++indexed) table_[probe(entries_[indexed].key)] = indexed + 1;
}

std::size_t Dict::index_of(const Value& key) const {
  if (!can_be_key(key)) key.refuse_as("a key of a dict");
  if (!table_.empty()) {
    const std::size_t found = table_[probe(key)];
    return found == 0 ? size() : found - 1;
  }
  std::size_t index = 0;
  while (index < size() && !equals(entries_[index].key, key)) ++index;
  return index;
}

std::size_t Dict::probe(const Value& key) const {
  const std::size_t mask = table_.size() - 1;
  std::size_t place = hash_of(key) & mask;
  while (table_[place] != 0 && !equals(entries_[table_[place] - 1].key, key))
    place = (place + 1) & mask;
  return place;
}

}  // namespace weft::models::jinja
