// The filters of lists, dicts and whatever else has items.

#include <algorithm>

#include "templates/builtins/builtins.h"
#include "templates/builtins/lookup.h"
#include "templates/builtins/operators.h"
#include "templates/values/characters.h"
#include "templates/values/iteration.h"
#include "templates/values/numbers.h"
#include "templates/values/printing.h"
#include "templates/values/strings.h"

namespace weft::models::jinja {
namespace {

/// A filter's `attribute` argument, which may be a path such as "function.name" or "parts.0".
class AttributePath {
 public:
  /// With None, it leads to the item itself. Unless `fallback` is None, it replaces what is
  /// missing.
  explicit AttributePath(const Value& attribute, Value fallback = {})
      : fallback_(std::move(fallback)) {
    if (attribute.is(Kind::string)) {
      for (const Value& part : split_at(attribute, Value::string("."), -1, Side::left)) {
        const bool is_index = part.view().find_first_not_of("0123456789") == not_found;
        const auto index = is_index ? parse_integer(part.view(), 10) : std::nullopt;
        keys_.push_back(index ? Value::integer(*index) : part);
      }
    } else if (!attribute.is(Kind::none)) {
      keys_.push_back(attribute);
    }
  }

  Value from(Value item) const {
    for (const Value& key : keys_) {
      spend(1);
      item = item_of(item, key);
      if (item.is(Kind::undefined) && !fallback_.is(Kind::none)) item = fallback_;
    }
    return item;
  }

  /// What the item is compared by.
  Value key_from(const Value& item, bool is_case_sensitive) const {
    const Value key = from(item);
    return key.is(Kind::string) && !is_case_sensitive ? in_case(key, Case::lower) : key;
  }

  Value keys_from(const Value& items, bool is_case_sensitive) const {
    Values keys;
    for (const Value& item : items) keys.push_back(key_from(item, is_case_sensitive));
    return Value::list(std::move(keys));
  }

 private:
  Values keys_;
  Value fallback_;
};

/// A filter or a test that is given by name, with the arguments that follow the name.
class NamedCall {
 public:
  NamedCall(const Arguments& arguments, std::size_t index, bool is_test) : is_test_(is_test) {
    if (index >= arguments.positional.size()) refuse("the name of a filter is missing");
    name_ = arguments.positional[index];
    if (name_.is(Kind::string))
      builtin_ = is_test ? find_test(name_.view()) : find_filter(name_.view());
    for (++index; index < arguments.positional.size(); ++index)
      arguments_.positional.push_back(arguments.positional[index]);
    arguments_.keywords = arguments.keywords;
  }

  Value operator()(const Value& item) const {
    if (builtin_ == nullptr)
      refuse("there is no {} '{:.200}'", is_test_ ? "test" : "filter", name_.view());
    return (*builtin_)(item, arguments_);
  }

 private:
  bool is_test_;
  Value name_;
  const Builtin* builtin_ = nullptr;
  Arguments arguments_;
};

/// `map` and `select` take any false value, such as None, for an empty list.
Value items_if_any(const Value& value) { return value.is_true() ? value : Value::undefined(); }

Value map_filter(const Call& call) {
  const auto& [positional, keywords] = call.arguments;
  const Value* attribute = keywords.find(Value::string("attribute"));
  if (attribute == nullptr || !positional.empty()) {
    return generator(items_if_any(call.self),
                     [filter = NamedCall(call.arguments, 0, false)](Value& item) {
                       item = filter(item);
                       return true;
                     });
  }
  const Value* fallback = keywords.find(Value::string("default"));
  if (keywords.size() > (fallback != nullptr ? 2 : 1))
    refuse("'map' takes only 'default' beside 'attribute'");
  const AttributePath path(*attribute, fallback != nullptr ? *fallback : Value());
  return generator(items_if_any(call.self), [path](Value& item) {
    item = path.from(item);
    return true;
  });
}

Value selected(const Call& call, bool has_attribute, bool keeps_matches) {
  const Values& positional = call.arguments.positional;
  if (has_attribute && positional.empty()) refuse("the name of an attribute is missing");
  const AttributePath path(has_attribute ? positional[0] : Value());
  std::optional<NamedCall> test;
  if (const std::size_t index = has_attribute ? 1 : 0; index < positional.size())
    test.emplace(call.arguments, index, true);
  return generator(items_if_any(call.self), [path, test, keeps_matches](const Value& item) {
    const Value subject = path.from(item);
    return (test ? (*test)(subject) : subject).is_true() == keeps_matches;
  });
}

template <bool has_attribute, bool keeps_matches>
Value select_filter(const Call& call) {
  return selected(call, has_attribute, keeps_matches);
}

Value unique_filter(const Call& call) {
  return generator(call.self, [path = AttributePath(call[1]), is_case_sensitive = call.flag(0),
                               seen = Dict()](const Value& item) mutable {
    const std::size_t count = seen.size();
    seen.set(path.key_from(item, is_case_sensitive), {});
    return seen.size() > count;
  });
}

Value items_filter(const Call& call) {
  if (call.self.is(Kind::undefined)) return generator(call.self);
  if (call.self.is(Kind::dict)) return generator(view_of(call.self, Flavor::items));
  // Jinja fails only once an item is asked for.
  return generator(Value::list({call.self}),
                   [](const Value& item) -> bool { item.refuse_as("a dict"); });
}

Value length_filter(const Call& call) { return Value::integer(length_of(call.self)); }

Value first_filter(const Call& call) {
  Value item;
  return Cursor(call.self).next(item) ? item : Value::undefined();
}

Value last_filter(const Call& call) {
  if (call.self.is(Kind::generator)) call.self.refuse_as("a list");
  const bool is_indexed = call.self.is(Kind::string) || call.self.is(Kind::list);
  return item_of(is_indexed ? call.self : listed(call.self), Value::integer(-1));
}

Value reverse_filter(const Call& call) {
  const bool is_string = call.self.is(Kind::string);
  const Value reversed =
      slice_of(is_string ? call.self : listed(call.self), {}, {}, Value::integer(-1));
  return is_string || call.self.is(Kind::generator) ? reversed : generator(reversed);
}

Value join_filter(const Call& call) {
  const Value separator = printed(call.string(0, ""));
  const AttributePath path(call[1]);
  const Value items = listed(call.self);
  Text text;
  for (const Value& item : items) {
    if (&item != items.begin()) text.append(separator);
    text.append(printed(path.from(item)));
  }
  return Value::string(std::move(text));
}

Value sum_filter(const Call& call) {
  if (call[1].is(Kind::string)) refuse("'sum' cannot add strings, but 'join' can");
  const AttributePath path(call[0]);
  Value total = call.has(1) ? call[1] : Value::integer(0);
  for (const Value& item : listed(call.self))
    total = operate(Operator::add, total, path.from(item));
  return total;
}

template <Operator beats>
Value extreme_filter(const Call& call) {
  const Value items = listed(call.self);
  const Value keys = AttributePath(call[1]).keys_from(items, call.flag(0));
  std::size_t best = 0;
  for (std::size_t index = 1; index < keys.size(); ++index) {
    if (operate(beats, keys[index], keys[best]).is_true()) best = index;
  }
  return items.size() > 0 ? items[best] : Value::undefined();
}

Value sort_filter(const Call& call) {
  const Value attributes = call[2].is(Kind::string)
                               ? split_at(call[2], Value::string(","), -1, Side::left)
                               : Value::list({call[2]});
  const Value items = listed(call.self);
  Values columns;
  for (const Value& attribute : attributes)
    columns.push_back(AttributePath(attribute).keys_from(items, call.flag(1)));
  Values keys;
  for (std::size_t index = 0; index < items.size(); ++index) {
    Values key;
    key.reserve(columns.size());
    for (const Value& column : columns) key.push_back(column[index]);
    keys.push_back(Value::list(std::move(key)));
  }
  return sorted_by(items, Value::list(std::move(keys)), call.flag(0));
}

Value dictsort_filter(const Call& call) {
  const Value by = call.string(1, "key");
  if (by.view() != "key" && by.view() != "value") refuse("'dictsort' sorts by 'key' or 'value'");
  const Value items = view_of(call.self, Flavor::items);
  const AttributePath path(Value::integer(by.view() == "key" ? 0 : 1));
  return sorted_by(items, path.keys_from(items, call.flag(0)), call.flag(2));
}

Value groupby_filter(const Call& call) {
  const AttributePath path(call[0], call[1]);
  const Value unsorted = listed(call.self);
  const Value items = sorted_by(unsorted, path.keys_from(unsorted, call.flag(2)), false);
  const Value keys = path.keys_from(items, call.flag(2));
  Values groups;
  for (std::size_t start = 0, end = 1; start < items.size(); start = end++) {
    while (end < items.size() && equals(keys[end], keys[start])) ++end;
    groups.push_back(
        Value::pair(path.from(items[start]), items.slice(start, end)).with(Flavor::group));
  }
  return Value::list(std::move(groups));
}

/// Unless `fill` is None, with as many of it after the items as make them `size`.
Value filled_up(const Value& items, std::size_t size, const Value& fill) {
  if (fill.is(Kind::none)) return items;
  spend(size - items.size());
  return items.followed_by(Value::list(Values(size - items.size(), fill)));
}

std::size_t positive_count(const Value& count) {
  if (count.as_integer() < 1) refuse("expected a positive count, but got {}", count.as_integer());
  return count.as_integer();
}

Value batch_filter(const Call& call) {
  const Value items = listed(call.self);
  const std::size_t size = positive_count(call[0]);
  Values batches;
  for (std::size_t start = 0; start < items.size(); start += size)
    batches.push_back(
        filled_up(items.slice(start, std::min(start + size, items.size())), size, call[1]));
  return generator(Value::list(std::move(batches)));
}

Value slice_filter(const Call& call) {
  const Value items = listed(call.self);
  const std::size_t count = positive_count(call[0]);
  const std::size_t size = items.size() / count;
  Values columns;
  for (std::size_t start = 0; columns.size() < count;) {
    const std::size_t end = start + size + (columns.size() < items.size() % count ? 1 : 0);
    columns.push_back(filled_up(items.slice(start, end), size + 1, call[1]));
    start = end;
  }
  return generator(Value::list(std::move(columns)));
}

constexpr Builtin sequence_filters[] = {
    {"length", 0, {}, length_filter},
    {"count", 0, {}, length_filter},
    {"list", 0, {}, [](const Call& call) { return listed(call.self); }},
    {"items", 0, {}, items_filter},
    {"first", 0, {}, first_filter},
    {"last", 0, {}, last_filter},
    {"reverse", 0, {}, reverse_filter},
    {"join", 0, {"d", "attribute"}, join_filter},
    {"map", Builtin::variadic, {}, map_filter},
    {"select", Builtin::variadic, {}, select_filter<false, true>},
    {"reject", Builtin::variadic, {}, select_filter<false, false>},
    {"selectattr", Builtin::variadic, {}, select_filter<true, true>},
    {"rejectattr", Builtin::variadic, {}, select_filter<true, false>},
    {"unique", 0, {"case_sensitive", "attribute"}, unique_filter},
    {"sum", 0, {"attribute", "start"}, sum_filter},
    {"min", 0, {"case_sensitive", "attribute"}, extreme_filter<Operator::less>},
    {"max", 0, {"case_sensitive", "attribute"}, extreme_filter<Operator::greater>},
    {"sort", 0, {"reverse", "case_sensitive", "attribute"}, sort_filter},
    {"dictsort", 0, {"case_sensitive", "by", "reverse"}, dictsort_filter},
    {"groupby", 1, {"attribute", "default", "case_sensitive"}, groupby_filter},
    {"batch", 1, {"linecount", "fill_with"}, batch_filter},
    {"slice", 1, {"slices", "fill_with"}, slice_filter},
};

}  // namespace

const Builtin* find_sequence_filter(std::string_view name) {
  return find_builtin(sequence_filters, name);
}

}  // namespace weft::models::jinja
