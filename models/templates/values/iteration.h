#pragma once

#include <functional>
#include <optional>

#include "templates/values/value.h"

namespace weft::models::jinja {

bool is_iterable(const Value& value);
/// Python's `len`, which counts a string's characters.
std::int64_t length_of(const Value& value);
/// What iterating over it gives, as a list.
Value listed(const Value& iterable);
/// `part` is the flavor `keys`, `values` or `items`.
Value view_of(const Value& dict, Flavor part);

/// Goes through a sequence's items, a string's characters, a dict's keys or what a generator has
/// left. An undefined value is empty.
class Cursor {
 public:
  explicit Cursor(Value iterable) : iterable_(std::move(iterable)) {}

  /// False at the end.
  bool next(Value& item);
  const Value& iterable() const { return iterable_; }

 private:
  Value iterable_;
  std::size_t position_ = 0;
};

/// Passes each item of `source` to `step` only when it is asked for. `step` may replace the item,
/// or return false to drop it. Templates can tell a generator from a list: it is true even if it is
/// empty, has no length, and gives its items once.
Value generator(Value source, std::function<bool(Value&)> step = {});

/// The state of a `for` loop, which its body sees as `loop`.
class Loop : public Object {
 public:
  explicit Loop(Value iterable) : cursor_(std::move(iterable)) {}

  /// False at the end.
  bool advance();
  const Value& current() const { return current_; }
  std::int64_t index() const { return index_; }
  std::int64_t length();
  /// `index`, `last`, `previtem` and so on.
  std::optional<Value> attribute(std::string_view name);

  /// Whether an iteration has reached the end of the body, which makes Jinja skip the `else`.
  bool has_finished_a_pass = false;
  /// What `loop.changed` was last given.
  Value watched;
  // A recursive loop has its condition and its body as macros, to run them again on other items.
  Value condition;
  Value body;
  std::int64_t depth = 0;

 private:
  bool look_ahead();
  bool has_next();

  Cursor cursor_;
  Value previous_ = Value::undefined();
  Value current_ = Value::undefined();
  /// Items that were taken from the cursor early. The next of them is at `ahead_start_`.
  Values ahead_;
  std::size_t ahead_start_ = 0;
  std::int64_t index_ = -1;
  std::optional<std::int64_t> length_;
};

}  // namespace weft::models::jinja
