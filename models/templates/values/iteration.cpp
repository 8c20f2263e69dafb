#include "templates/values/iteration.h"

#include "templates/values/strings.h"
#include "text/unicode.h"

namespace weft::models::jinja {
namespace {

class Generator : public Object {
 public:
  Generator(Value source, std::function<bool(Value&)> step)
      : source_(std::move(source)), step_(std::move(step)) {}

  bool next(Value& item) {
    const Nesting nesting;
    if (is_running_) refuse("a generator asks itself for an item");
    is_running_ = true;
    bool is_found = false;
    while (!is_found && source_.next(item)) is_found = !step_ || step_(item);
    is_running_ = false;
    return is_found;
  }

 private:
  Cursor source_;
  std::function<bool(Value&)> step_;
  bool is_running_ = false;
};

bool has_length(const Value& value) {
  return value.is(Kind::undefined) || value.is(Kind::string) || value.is_sequence() ||
         value.is(Kind::dict);
}

}  // namespace

bool is_iterable(const Value& value) { return has_length(value) || value.is(Kind::generator); }

std::int64_t length_of(const Value& value) {
  if (value.is(Kind::undefined)) return 0;
  if (value.is(Kind::loop)) return value.as<Loop>().length();
  if (!has_length(value)) refuse("{} has no length", value.description());
  return static_cast<std::int64_t>(value.is(Kind::string) ? count_characters(value) : value.size());
}

Value listed(const Value& iterable) {
  if (iterable.is_sequence()) {
    spend(iterable.size());  // For the caller's pass over the items.
    return iterable.as_kind(Kind::list);
  }
  Values items;
  Cursor cursor(iterable);
  for (Value item; cursor.next(item);) items.push_back(item);
  return Value::list(std::move(items));
}

Value view_of(const Value& dict, Flavor part) {
  Values items;
  for (const auto& [key, value] : dict.as_dict())
    items.push_back(part == Flavor::items  ? Value::pair(key, value)
                    : part == Flavor::keys ? key
                                           : value);
  return Value::sequence(Kind::view, std::move(items)).with(part);
}

bool Cursor::next(Value& item) {
  spend(1);
  if (!is_iterable(iterable_)) refuse("cannot iterate over {}", iterable_.description());
  if (iterable_.is(Kind::generator)) return iterable_.as<Generator>().next(item);
  if (iterable_.is(Kind::undefined) || position_ == iterable_.size()) return false;
  const std::size_t start = position_++;
  if (iterable_.is(Kind::string)) {
    const std::string_view bytes = iterable_.view();
    while (position_ < bytes.size() && is_continuation(bytes[position_])) ++position_;
    item = iterable_.slice(start, position_).with(Flavor::ordinary);
  } else {
    item = iterable_.is(Kind::dict) ? iterable_.as_dict().begin()[start].key : iterable_[start];
  }
  return true;
}

Value generator(Value source, std::function<bool(Value&)> step) {
  return Value::object(Kind::generator,
                       std::make_unique<Generator>(std::move(source), std::move(step)));
}

bool Loop::look_ahead() {
  Value item;
  if (!cursor_.next(item)) return false;
  ahead_.push_back(std::move(item));
  return true;
}

bool Loop::has_next() { return ahead_start_ < ahead_.size() || look_ahead(); }

bool Loop::advance() {
  if (!has_next()) return false;
  previous_ = std::exchange(current_, std::move(ahead_[ahead_start_++]));
  if (ahead_start_ == ahead_.size()) {
    ahead_.clear();
    ahead_start_ = 0;
  }
  ++index_;
  return true;
}

std::int64_t Loop::length() {
  if (length_) return *length_;
  if (!cursor_.iterable().is(Kind::generator))
    return length_.emplace(length_of(cursor_.iterable()));
  while (look_ahead()) continue;
  return length_.emplace(index_ + 1 + static_cast<std::int64_t>(ahead_.size() - ahead_start_));
}

std::optional<Value> Loop::attribute(std::string_view name) {
  if (name == "index0") return Value::integer(index_);
  if (name == "index") return Value::integer(index_ + 1);
  if (name == "first") return Value::boolean(index_ == 0);
  if (name == "last") return Value::boolean(!has_next());
  if (name == "length") return Value::integer(length());
  if (name == "revindex0") return Value::integer(length() - index_ - 1);
  if (name == "revindex") return Value::integer(length() - index_);
  if (name == "depth0") return Value::integer(depth);
  if (name == "depth") return Value::integer(depth + 1);
  if (name == "previtem") return previous_;
  if (name == "nextitem") return has_next() ? ahead_[ahead_start_] : Value::undefined();
  return {};
}

}  // namespace weft::models::jinja
