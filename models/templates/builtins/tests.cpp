// Jinja's tests: what may follow `is`, or be named in `select`.

#include "templates/builtins/builtins.h"
#include "templates/builtins/operators.h"
#include "templates/values/characters.h"
#include "templates/values/iteration.h"
#include "templates/values/printing.h"

namespace weft::models::jinja {
namespace {

template <Kind... kinds>
Value kind_test(const Call& call) {
  return Value::boolean((call.self.is(kinds) || ...));
}

template <Operator op>
Value relation_test(const Call& call) {
  return operate(op, call.self, call[0]);
}

template <bool wanted>
Value truth_test(const Call& call) {
  return Value::boolean(call.self.is_same(Value::boolean(wanted)));
}

template <Case wanted>
Value case_test(const Call& call) {
  return Value::boolean(has_case(printed(call.self), wanted));
}

template <const Builtin* (*find)(std::string_view)>
Value name_test(const Call& call) {
  return Value::boolean(call.self.is(Kind::string) && find(call.self.view()) != nullptr);
}

Value leaves_remainder(const Value& number, const Value& divisor, int remainder) {
  return Value::boolean(
      equals(operate(Operator::modulo, number, divisor), Value::integer(remainder)));
}

constexpr Builtin builtin_tests[] = {
    {"defined",
     0,
     {},
     [](const Call& call) { return Value::boolean(!call.self.is(Kind::undefined)); }},
    {"undefined", 0, {}, kind_test<Kind::undefined>},
    {"none", 0, {}, kind_test<Kind::none>},
    {"boolean", 0, {}, kind_test<Kind::boolean>},
    {"true", 0, {}, truth_test<true>},
    {"false", 0, {}, truth_test<false>},
    {"integer", 0, {}, kind_test<Kind::integer>},
    {"float", 0, {}, kind_test<Kind::real>},
    {"number", 0, {}, kind_test<Kind::boolean, Kind::integer, Kind::real>},
    {"string", 0, {}, kind_test<Kind::string>},
    {"mapping", 0, {}, kind_test<Kind::dict>},
    // To Jinja, whatever has a length and can be subscripted is a sequence.
    {"sequence",
     0,
     {},
     kind_test<Kind::undefined, Kind::string, Kind::list, Kind::tuple, Kind::range, Kind::dict>},
    {"iterable", 0, {}, [](const Call& call) { return Value::boolean(is_iterable(call.self)); }},
    {"callable", 0, {}, kind_test<Kind::undefined, Kind::loop, Kind::macro, Kind::function>},
    {"escaped", 0, {}, [](const Call& call) { return Value::boolean(call.self.is_markup()); }},
    {"lower", 0, {}, case_test<Case::lower>},
    {"upper", 0, {}, case_test<Case::upper>},
    {"filter", 0, {}, name_test<find_filter>},
    {"test", 0, {}, name_test<find_test>},
    {"even",
     0,
     {},
     [](const Call& call) { return leaves_remainder(call.self, Value::integer(2), 0); }},
    {"odd",
     0,
     {},
     [](const Call& call) { return leaves_remainder(call.self, Value::integer(2), 1); }},
    {"divisibleby",
     1,
     {"num"},
     [](const Call& call) { return leaves_remainder(call.self, call[0], 0); }},
    {"sameas",
     1,
     {"other"},
     [](const Call& call) { return Value::boolean(call.self.is_same(call[0])); }},
    {"in", 1, {"seq"}, relation_test<Operator::in>},
    {"==", 1, {"other"}, relation_test<Operator::equal>},
    {"eq", 1, {"other"}, relation_test<Operator::equal>},
    {"equalto", 1, {"other"}, relation_test<Operator::equal>},
    {"!=", 1, {"other"}, relation_test<Operator::not_equal>},
    {"ne", 1, {"other"}, relation_test<Operator::not_equal>},
    {"<", 1, {"other"}, relation_test<Operator::less>},
    {"lt", 1, {"other"}, relation_test<Operator::less>},
    {"lessthan", 1, {"other"}, relation_test<Operator::less>},
    {"<=", 1, {"other"}, relation_test<Operator::less_equal>},
    {"le", 1, {"other"}, relation_test<Operator::less_equal>},
    {">", 1, {"other"}, relation_test<Operator::greater>},
    {"gt", 1, {"other"}, relation_test<Operator::greater>},
    {"greaterthan", 1, {"other"}, relation_test<Operator::greater>},
    {">=", 1, {"other"}, relation_test<Operator::greater_equal>},
    {"ge", 1, {"other"}, relation_test<Operator::greater_equal>},
};

}  // namespace

const Builtin* find_test(std::string_view name) { return find_builtin(builtin_tests, name); }

}  // namespace weft::models::jinja
