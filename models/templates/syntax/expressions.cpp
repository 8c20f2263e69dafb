#include <fmt/core.h>

#include "templates/builtins/operators.h"
#include "templates/syntax/parser.h"

namespace weft::models::jinja {
namespace {

/// Operators of a higher level bind more tightly. All group from the left, even `**`.
enum Level : std::uint8_t {
  or_level,
  and_level,
  not_level,
  comparison_level,
  sum_level,
  concatenation_level,
  product_level,
  power_level,
};

struct Infix {
  std::string_view spelling;
  Level level;
  Operator op = {};
};

constexpr Infix infixes[] = {
    {"or", or_level},
    {"and", and_level},
    {"==", comparison_level, Operator::equal},
    {"!=", comparison_level, Operator::not_equal},
    {"<", comparison_level, Operator::less},
    {"<=", comparison_level, Operator::less_equal},
    {">", comparison_level, Operator::greater},
    {">=", comparison_level, Operator::greater_equal},
    {"in", comparison_level, Operator::in},
    {"not", comparison_level, Operator::not_in},
    {"+", sum_level, Operator::add},
    {"-", sum_level, Operator::subtract},
    {"~", concatenation_level, Operator::concatenate},
    {"*", product_level, Operator::multiply},
    {"/", product_level, Operator::divide},
    {"//", product_level, Operator::floor_divide},
    {"%", product_level, Operator::modulo},
    {"**", power_level, Operator::power},
};

/// Null unless the token is an operator of at least that level.
const Infix* find_infix(const Token& token, int lowest_level) {
  for (const Infix& infix : infixes) {
    if (infix.spelling == token.spelling && infix.level >= lowest_level) return &infix;
  }
  return nullptr;
}

/// A test's only argument needs no parentheses, as in `x is divisibleby 3`.
bool starts_bare_argument(const Token& token) {
  if (token.type == Token::Type::name)
    return token.spelling != "else" && token.spelling != "or" && token.spelling != "and";
  return token.type == Token::Type::literal || token.spelling == "[" || token.spelling == "{";
}

}  // namespace

void Parser::parse_tuple(bool allows_conditions) {
  int count = 0;
  bool has_comma = false;
  do {
    if (has_comma && (sees("}}") || sees("%}") || sees(")") || sees("]"))) break;
    allows_conditions ? parse_expression() : parse_operation(or_level);
    ++count;
    has_comma = has_comma || sees(",");
  } while (accept(","));
  if (has_comma) out_.emit(Opcode::make_sequence, count, static_cast<int>(Kind::tuple));
}

void Parser::parse_expression() {
  const std::size_t start = out_.here();
  const std::size_t known_faults = faults_.size();
  parse_operation(or_level);
  if (sees("if")) parse_conditions(start, known_faults);
}

void Parser::parse_conditions(std::size_t start, std::size_t known_faults) {
  const Deeper deeper(*this);
  expect("if");
  const Assembler::Code value = out_.cut(start);
  parse_operation(or_level);
  const std::size_t to_else = out_.emit(Opcode::jump_if_false);
  out_.paste(value);
  const std::size_t to_end = out_.emit(Opcode::jump);
  out_.land(to_else);
  accept("else") ? parse_expression() : out_.emit_constant(Value::undefined());
  out_.land(to_end);
  faults_.resize(known_faults);
  if (sees("if")) parse_conditions(start, known_faults);
}

void Parser::parse_operation(int lowest_level) {
  const Deeper deeper(*this);
  if (lowest_level <= not_level && accept("not")) {
    parse_operation(not_level);
    out_.emit(Opcode::logical_not);
  } else {
    parse_unary(true);
  }
  while (const Infix* infix = find_infix(peek(), lowest_level)) {
    if (infix->level == comparison_level) {
      parse_comparisons();
    } else if (take(); infix->level < not_level) {
      const std::size_t jump =
          out_.emit(Opcode::short_circuit, 0, infix->level == or_level ? 1 : 0);
      parse_operation(infix->level + 1);
      out_.land(jump);
    } else {
      parse_operation(infix->level + 1);
      out_.emit(Opcode::binary, 0, static_cast<int>(infix->op));
    }
  }
}

void Parser::parse_comparisons() {
  std::vector<std::size_t> exits;
  for (const Infix* infix = find_infix(peek(), comparison_level); infix != nullptr;) {
    const Operator op = infix->op;
    take();
    if (op == Operator::not_in) expect("in");
    parse_operation(sum_level);
    infix = find_infix(peek(), comparison_level);
    const std::size_t at =
        out_.emit(infix != nullptr ? Opcode::chain : Opcode::binary, 0, static_cast<int>(op));
    if (infix != nullptr) exits.push_back(at);
  }
  for (const std::size_t jump : exits) out_.land(jump);
}

void Parser::parse_unary(bool allows_filters) {
  if (sees("-") || sees("+")) {
    const Deeper deeper(*this);
    const int sign = take().spelling == "-" ? -1 : 1;
    parse_unary(false);
    out_.emit(Opcode::sign, sign);
  } else {
    parse_primary();
  }
  parse_postfixes();
  while (allows_filters) {
    if (accept("|")) {
      parse_filter();
    } else if (accept("is")) {
      parse_test();
    } else if (sees("(")) {
      parse_call();
    } else {
      break;
    }
  }
}

void Parser::parse_primary() {
  if (peek().type == Token::Type::name) return parse_name();
  if (peek().type == Token::Type::literal) return parse_literal();
  int count = 0;
  if (accept("[")) {
    for (; has_item("]", count == 0); ++count) parse_expression();
    out_.emit(Opcode::make_sequence, count, static_cast<int>(Kind::list));
  } else if (accept("{")) {
    for (; has_item("}", count == 0); ++count) {
      parse_expression();
      expect(":");
      parse_expression();
    }
    out_.emit(Opcode::make_dict, count);
  } else if (!accept("(")) {
    refuse_token("an expression");
  } else if (accept(")")) {
    out_.emit(Opcode::make_sequence, 0, static_cast<int>(Kind::tuple));
  } else {
    parse_tuple(true);
    expect(")");
  }
}

void Parser::parse_name() {
  const std::string& name = take().spelling;
  if (name == "true" || name == "True") return out_.emit_constant(Value::boolean(true));
  if (name == "false" || name == "False") return out_.emit_constant(Value::boolean(false));
  if (name == "none" || name == "None") return out_.emit_constant({});
  out_.emit_load(name);
}

void Parser::parse_literal() {
  Value value = take().value;
  if (value.is(Kind::string)) {
    // Strings in a row are one.
    Text text;
    text.append(value);
    while (peek().type == Token::Type::literal && peek().value.is(Kind::string))
      text.append(take().value);
    value = Value::string(std::move(text));
  }
  out_.emit_constant(std::move(value));
}

bool Parser::parse_postfixes() {
  for (bool is_call = false;;) {
    if (!sees("(") && !sees(".") && !sees("[")) return is_call;
    is_call = sees("(");
    is_call ? parse_call() : sees(".") ? parse_dot() : parse_subscript();
  }
}

void Parser::parse_dot() {
  expect(".");
  if (peek().value.is(Kind::integer)) {
    out_.emit_constant(take().value);
    out_.emit(Opcode::item);
  } else {
    out_.emit(Opcode::attribute, out_.add_constant(Value::string(expect_name())));
  }
}

void Parser::parse_subscript() {
  expect("[");
  sees(":") ? out_.emit_constant({}) : parse_tuple(true);
  const bool is_slice = sees(":");
  for (int bound = 0; is_slice && bound < 2; ++bound)
    accept(":") && !sees(":") && !sees("]") ? parse_expression() : out_.emit_constant({});
  expect("]");
  out_.emit(is_slice ? Opcode::slice : Opcode::item);
}

void Parser::parse_arguments(CallSite& site) {
  using Passing = CallSite::Passing;
  expect("(");
  while (has_item(")", site.arguments.empty())) {
    CallSite::Argument argument = {Passing::positional, {}};
    if (accept("*")) {
      argument.passing = Passing::unpacked_list;
    } else if (accept("**")) {
      argument.passing = Passing::unpacked_dict;
    } else if (peek(1).spelling == "=") {
      argument.passing = Passing::keyword;
      argument.name = Value::string(expect_name());
      take();
    } else if (!site.arguments.empty() && site.arguments.back().passing != Passing::positional) {
      refuse_token("a keyword argument");
    }
    site.arguments.push_back(std::move(argument));
    parse_expression();
  }
}

void Parser::parse_call() {
  CallSite site;
  const int line = peek().line;
  parse_arguments(site);
  out_.line = line;
  out_.emit(Opcode::call, out_.add_call_site(std::move(site)));
}

CallSite Parser::parse_builtin_name(bool is_test) {
  const std::string& name = expect_name();
  CallSite site;
  site.builtin = is_test ? find_test(name) : find_filter(name);
  if (site.builtin == nullptr) {
    site.fault = fmt::format("there is no {} '{:.200}'", is_test ? "test" : "filter", name);
    if (!out_.is_in_branch()) faults_.emplace_back(out_.line, site.fault);
  }
  return site;
}

void Parser::parse_filter() {
  CallSite site = parse_builtin_name(false);
  if (sees("(")) parse_arguments(site);
  out_.emit(Opcode::call, out_.add_call_site(std::move(site)));
}

void Parser::parse_test() {
  const bool is_negated = accept("not");
  CallSite site = parse_builtin_name(true);
  if (sees("(")) {
    parse_arguments(site);
  } else if (starts_bare_argument(peek())) {
    if (sees("is")) refuse_token("the test's argument");
    parse_primary();
    parse_postfixes();
    site.arguments.push_back({CallSite::Passing::positional, {}});
  }
  out_.emit(Opcode::call, out_.add_call_site(std::move(site)));
  if (is_negated) out_.emit(Opcode::logical_not);
}

}  // namespace weft::models::jinja
