// The functions that every template can call: Jinja's, and the two that transformers adds.

#include <algorithm>
#include <ctime>

#include "templates/builtins/builtins.h"
#include "templates/values/iteration.h"
#include "templates/values/printing.h"
#include "templates/values/strings.h"

namespace weft::models::jinja {
namespace {

/// The limit of Jinja's sandbox.
constexpr std::size_t max_range_items = 100'000;

Value range_function(const Call& call) {
  const std::int64_t stop = call[call.has(1) ? 1 : 0].as_integer();
  const std::int64_t step = call.integer(2, 1);
  if (step == 0) refuse("a range's step is zero");
  Values items;
  for (std::int64_t at = call.has(1) ? call[0].as_integer() : 0;
       step > 0 ? at < stop : at > stop;) {
    if (items.size() == max_range_items) refuse("a range has more than {} items", max_range_items);
    items.push_back(Value::integer(at));
    if (__builtin_add_overflow(at, step, &at)) break;
  }
  return Value::sequence(Kind::range, std::move(items));
}

/// What Python's `dict` makes of its arguments.
Dict entries_from(const Arguments& arguments) {
  if (arguments.positional.size() > 1)
    refuse("a dict is made from one positional argument at most");
  Dict entries;
  for (const Value& source : arguments.positional) {
    source.require_defined();
    if (source.is(Kind::dict)) {
      entries = source.as_dict();
      continue;
    }
    for (const Value& item : listed(source)) {
      const Value pair = listed(item);
      if (pair.size() != 2) refuse("a dict is made from pairs, but got {} values", pair.size());
      entries.set(pair[0], pair[1]);
    }
  }
  for (const auto& [key, value] : arguments.keywords) entries.set(key, value);
  return entries;
}

Value namespace_function(const Call& call) {
  auto name_space = std::make_unique<Namespace>();
  name_space->attributes = entries_from(call.arguments);
  return Value::object(Kind::name_space, std::move(name_space));
}

// A joiner and a cycler are namespaces with more state, which only their functions see.

struct Joiner : Namespace {
  Value separator;
  bool is_used = false;
};

constexpr Builtin joiner_call = {"joiner", 0, {}, [](const Call& call) {
                                   auto& joiner = call.self.as<Joiner>();
                                   return std::exchange(joiner.is_used, true) ? joiner.separator
                                                                              : Value::string("");
                                 }};

Value joiner_function(const Call& call) {
  auto joiner = std::make_unique<Joiner>();
  joiner->separator = call.string(0, ", ");
  return bound_to(joiner_call, Value::object(Kind::name_space, std::move(joiner)));
}

struct Cycler : Namespace {
  /// Returns the item that it leaves.
  Value move_to(std::size_t index) {
    const std::size_t left = std::exchange(position, index % items.size());
    attributes.set(Value::string("current"), items[position]);
    return items[left];
  }

  Values items;
  std::size_t position = 0;
};

Value cycler_next(const Call& call) {
  auto& cycler = call.self.as<Cycler>();
  return cycler.move_to(cycler.position + 1);
}

Value cycler_reset(const Call& call) {
  call.self.as<Cycler>().move_to(0);
  return {};
}

constexpr Builtin cycler_methods[] = {{"next", 0, {}, cycler_next}, {"reset", 0, {}, cycler_reset}};

Value cycler_function(const Call& call) {
  if (call.arguments.positional.empty()) refuse("'cycler' needs an argument");
  Value value = Value::object(Kind::name_space, std::make_unique<Cycler>());
  auto& cycler = value.as<Cycler>();
  cycler.items = call.arguments.positional;
  cycler.move_to(0);
  for (const Builtin& method : cycler_methods)
    cycler.attributes.set(Value::string(method.name), bound_to(method, value));
  return value;
}

Value raise_exception_function(const Call& call) {
  const Value message = printed(call[0]);
  refuse("{:.1000}", message.view());
}

/// A directive such as "%d" or "%-d", for a time that like Python's `datetime.now()` has no zone.
std::string time_field(const std::string& directive, const std::tm& time) {
  if (directive == "%z" || directive == "%Z") return "";
  if (directive == "%f") return "000000";
  std::array<char, 128> bytes = {};
  const std::size_t size = std::strftime(bytes.data(), bytes.size(), directive.c_str(), &time);
  return made_valid({bytes.data(), size});
}

Value strftime_now_function(const Call& call) {
  const std::time_t now = call.self.as_integer();
  std::tm time = {};
  if (localtime_r(&now, &time) == nullptr) refuse("the time {} is out of range", now);
  const std::string_view pattern = call[0].view();
  spend(pattern.size());
  Text text;
  for (std::size_t done = 0; done < pattern.size();) {
    const std::size_t start = std::min(pattern.find('%', done), pattern.size());
    std::size_t end = pattern.find_first_not_of("-_^#EO0123456789", start + 1);
    if (end == not_found || !is_ascii(pattern[end])) {
      // No directive is complete here, so it is all text.
      end = std::min(end, pattern.size());
      text.append(call[0].slice(done, end));
      done = end;
      continue;
    }
    text.append(call[0].slice(done, start));
    done = end + 1;
    text.append(time_field(std::string(pattern.substr(start, done - start)), time),
                call[0].run_at(end).is_untrusted);
  }
  return Value::string(std::move(text));
}

constexpr Builtin global_functions[] = {
    {"range", 1, {"start", "stop", "step"}, range_function},
    {"dict",
     Builtin::variadic,
     {},
     [](const Call& call) { return Value::dict(entries_from(call.arguments)); }},
    {"namespace", Builtin::variadic, {}, namespace_function},
    {"joiner", 0, {"sep"}, joiner_function},
    {"cycler", Builtin::variadic, {}, cycler_function},
    {"raise_exception", 1, {"message"}, raise_exception_function},
    {"strftime_now", 1, {"format"}, strftime_now_function},
};

}  // namespace

std::optional<Value> find_global(std::string_view name, std::time_t now) {
  const Builtin* function = find_builtin(global_functions, name);
  if (function == nullptr) return {};
  return bound_to(*function, Value::integer(now));
}

}  // namespace weft::models::jinja
