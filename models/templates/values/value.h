// The values of a template, which behave as Python's do.

#pragma once

#include <compare>
#include <cstdint>
#include <memory>
#include <string_view>

#include "templates/values/budget.h"
#include "templates/values/text.h"

namespace weft::models::jinja {

class Dict;
using Values = CountedVector<Value>;

enum class Kind : std::uint8_t {
  none,
  undefined,
  boolean,
  integer,
  real,
  string,
  list,
  tuple,
  range,
  view,  ///< A dict's keys, values or items.
  dict,
  generator,
  name_space,
  loop,
  macro,
  function,
};

/// The subclasses of a kind, as far as a template can tell them apart.
enum class Flavor : std::uint8_t {
  ordinary,
  markup,  ///< A string after the `safe` filter, which escapes as HTML whatever is added to it.
  group,   ///< A tuple from the `groupby` filter.
  keys,
  values,
  items,
  forbidden,  ///< Undefined because it names a method that would change its object.
};

/// A string or a sequence is a slice of a shared buffer. Nothing in a buffer ever moves or changes,
/// so a view of a value lasts as long as the value. Asking for the wrong kind is an error.
class Value {
 public:
  /// Of sequences and dicts. It leaves a template room to wrap the deepest input, and bounds all
  /// recursion over values.
  static constexpr int max_depth = 100;

  /// None.
  Value();
  Value(const Value& other);
  Value(Value&& other) noexcept;
  Value& operator=(Value other) noexcept;
  ~Value();

  /// If `name` is a string, errors show it.
  static Value undefined(const Value& name = {});
  static Value boolean(bool flag);
  static Value integer(std::int64_t number);
  static Value real(double number);
  static Value string(std::string_view bytes, bool is_untrusted = false);
  static Value string(Text text);
  static Value sequence(Kind kind, Values items);
  static Value list(Values items);
  static Value pair(Value first, Value second);
  static Value dict(Dict entries);
  static Value object(Kind kind, std::unique_ptr<Object> content);

  Kind kind() const { return kind_; }
  Flavor flavor() const { return flavor_; }
  bool is(Kind kind) const { return kind_ == kind; }
  /// Python's bools are integers too.
  bool is_integral() const { return is(Kind::boolean) || is(Kind::integer); }
  bool is_number() const { return is_integral() || is(Kind::real); }
  bool is_sequence() const { return kind_ >= Kind::list && kind_ <= Kind::view; }
  bool is_markup() const { return flavor_ == Flavor::markup; }
  bool is_true() const;
  /// Python's `is`.
  bool is_same(const Value& other) const;

  std::int64_t as_integer() const;
  double as_real() const;
  const Dict& as_dict() const;
  template <class T>
  T& as() const {
    return static_cast<T&>(*object_);
  }

  // Of strings.
  std::string_view view() const;
  /// It may be false of a string that is all ASCII, too.
  bool is_all_ascii() const;
  Text::Run run_at(std::size_t offset) const;

  // Of sequences.
  const Value* begin() const;
  const Value* end() const { return begin() + size_; }
  const Value& operator[](std::size_t index) const { return begin()[index]; }
  /// The same items as another kind of sequence.
  Value as_kind(Kind kind) const;

  // Of both, in bytes or in items.
  std::size_t size() const { return size_; }
  Value slice(std::size_t first, std::size_t last) const;
  /// Takes amortized time in the size of `tail` only, since templates build their output with
  /// `ns.text = ns.text + more`.
  Value followed_by(const Value& tail) const;

  Value with(Flavor flavor) const;
  /// Such as "a string".
  std::string_view description() const;
  /// If it is undefined, the error says that instead.
  [[noreturn]] void refuse_as(std::string_view expected) const;
  void require_defined() const;

 private:
  Value(Kind kind, std::int64_t number);

  Value string_followed_by(const Value& tail) const;
  Value sequence_followed_by(const Value& tail) const;
  void contain(const Value& part);

  Kind kind_ = Kind::none;
  Flavor flavor_ = Flavor::ordinary;
  /// How deep sequences and dicts nest in it.
  std::uint8_t depth_ = 0;
  /// An integer, the bits of a real, or where a slice starts in its buffer.
  std::int64_t number_ = 0;
  std::size_t size_ = 0;
  std::shared_ptr<Object> object_;
};

/// It keeps the order in which its keys were first set.
class Dict {
 public:
  struct Entry {
    Value key;
    Value value;
  };

  static bool can_be_key(const Value& value);

  const Value* find(const Value& key) const;
  void set(const Value& key, Value value);

  std::size_t size() const { return entries_.size(); }
  const Entry* begin() const { return entries_.data(); }
  const Entry* end() const { return begin() + size(); }

 private:
  /// `size()` if it is absent.
  std::size_t index_of(const Value& key) const;
  /// Where in `table_` the key is, or else the free place for it.
  std::size_t probe(const Value& key) const;

  CountedVector<Entry> entries_;
  /// A hash table of indices plus one, with linear probing. Small dicts have none.
  CountedVector<std::size_t> table_;
};

/// The only thing that a template can change.
struct Namespace : Object {
  Dict attributes;
};

bool equals(const Value& a, const Value& b);
/// It is an error if they have no order, as a string and a number have none.
std::partial_ordering compare(const Value& a, const Value& b);
/// A list of the items, in the stable order of the key that `keys` has for each.
Value sorted_by(const Value& items, const Value& keys, bool is_descending);

}  // namespace weft::models::jinja
