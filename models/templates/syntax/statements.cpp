#include <fmt/core.h>

#include <algorithm>

#include "templates/syntax/parser.h"

namespace weft::models::jinja {

std::string_view Parser::parse_body(std::initializer_list<std::string_view> enders) {
  const Deeper deeper(*this);
  accept(":");
  expect("%}");
  const int line = out_.line;
  const std::string_view ender = parse_statements(enders);
  if (ender.empty()) refuse_syntax(line, fmt::format("this block has no '{}'", *enders.begin()));
  return ender;
}

std::string_view Parser::parse_statements(std::initializer_list<std::string_view> enders) {
  while (peek().type != Token::Type::end) {
    if (accept("{%")) {
      for (const std::string_view ender : enders) {
        if (accept(ender)) return ender;
      }
      parse_statement();
      expect("%}");
    } else if (accept("{{")) {
      parse_tuple(true);
      out_.emit(Opcode::print);
      expect("}}");
    } else {
      out_.emit_constant(take().value);
      out_.emit(Opcode::print);
    }
  }
  return {};
}

void Parser::parse_statement() {
  const std::string_view tag = expect_name();
  if (tag == "if") return parse_if();
  if (tag == "for") return parse_for();
  if (tag == "set") return parse_set();
  if (tag == "macro") return parse_macro();
  if (tag == "call") return parse_call_block();
  if (tag == "with") return parse_with();
  if (tag == "break" || tag == "continue") return parse_loop_control(tag == "break");
  if (tag == "generation") {
    // It marks the assistant's text for training, and for a prompt it is only a scope.
    out_.begin_scope();
    parse_body({"endgeneration"});
    return out_.end_scope();
  }
  if (tag == "filter") {
    parse_capture("endfilter", true);
  } else if (tag == "print") {
    parse_expression();
  } else {
    refuse_syntax(out_.line, fmt::format("the tag '{:.200}' is unknown or out of place", tag));
  }
  out_.emit(Opcode::print);
}

void Parser::parse_if() {
  out_.begin_branches();
  std::vector<std::size_t> exits;
  std::string_view ender;
  do {
    parse_tuple(false);
    const std::size_t to_next = out_.emit(Opcode::jump_if_false);
    ender = parse_body({"endif", "elif", "else"});
    if (ender != "endif") exits.push_back(out_.emit(Opcode::jump));
    out_.land(to_next);
  } while (ender == "elif");
  if (ender == "else") parse_body({"endif"});
  for (const std::size_t jump : exits) out_.land(jump);
  out_.end_branches();
}

void Parser::parse_for() {
  Target target;
  parse_target(target, false);
  expect("in");
  parse_tuple(false);
  // The condition is a function, since it runs whenever the body looks ahead, as for `loop.last`.
  if (accept("if")) {
    out_.begin_function();
    emit_assignment(target);
    parse_expression();
    out_.emit(Opcode::make_macro, out_.end_function());
  } else {
    out_.emit_constant({});
  }
  if (!accept("recursive")) {
    out_.emit(Opcode::begin_loop);
    return parse_loop_body(target);
  }
  OpenLoop* const outer = std::exchange(loop_, nullptr);
  out_.begin_function();
  out_.emit(Opcode::begin_capture);
  parse_loop_body(target);
  out_.emit(Opcode::end_capture);
  out_.emit(Opcode::make_macro, out_.end_function());
  out_.emit(Opcode::begin_recursive_loop);
  out_.emit(Opcode::print);
  loop_ = outer;
}

void Parser::parse_loop_body(const Target& target) {
  OpenLoop loop;
  loop.start = out_.emit(Opcode::next_item);
  out_.begin_scope();
  emit_assignment(target);
  out_.emit_store("loop");
  OpenLoop* const outer = std::exchange(loop_, &loop);
  const std::string_view ender = parse_body({"endfor", "else"});
  loop_ = outer;
  out_.end_scope();
  out_.emit_jump_back(Opcode::repeat, loop.start);
  out_.land(loop.start);
  for (const std::size_t jump : loop.breaks) out_.land(jump);
  const std::size_t to_end = out_.emit(Opcode::end_loop);
  if (ender == "else") {
    out_.begin_scope();
    parse_body({"endfor"});
    out_.end_scope();
  }
  out_.land(to_end);
}

void Parser::parse_loop_control(bool is_break) {
  if (loop_ == nullptr) refuse_syntax(out_.line, "'break' and 'continue' must be inside a loop");
  for (int capture = 0; capture < loop_->open_captures; ++capture) {
    out_.emit(Opcode::end_capture);
    out_.emit(Opcode::pop);
  }
  if (!is_break) return out_.emit_jump_back(Opcode::jump, loop_->start);
  loop_->breaks.push_back(out_.emit(Opcode::jump));
}

void Parser::parse_set() {
  Target target;
  parse_target(target, true);
  accept("=") ? parse_tuple(true) : parse_capture("endset", false);
  emit_assignment(target);
}

/// Leaves the body's output on the stack, after the filters that the opening tag names.
void Parser::parse_capture(std::string_view ender, bool starts_with_filter) {
  out_.begin_scope();
  const std::size_t start = out_.here();
  if (starts_with_filter) parse_filter();
  while (accept("|")) parse_filter();
  const Assembler::Code filters = out_.cut(start);
  out_.emit(Opcode::begin_capture);
  if (loop_ != nullptr) ++loop_->open_captures;
  parse_body({ender});
  if (loop_ != nullptr) --loop_->open_captures;
  out_.emit(Opcode::end_capture);
  out_.paste(filters);
  out_.end_scope();
}

void Parser::parse_with() {
  std::vector<Target> targets;
  while (!sees("%}")) {
    if (!targets.empty()) expect(",");
    parse_target(targets.emplace_back(), false);
    expect("=");
    parse_expression();
  }
  out_.begin_scope();
  for (; !targets.empty(); targets.pop_back()) emit_assignment(targets.back());
  parse_body({"endwith"});
  out_.end_scope();
}

void Parser::parse_macro() {
  const std::string& name = expect_name();
  out_.begin_function();
  parse_parameters();
  parse_macro_body("endmacro");
  out_.emit_store(name);
}

/// The body becomes a macro, which the call gets as its keyword argument `caller`.
void Parser::parse_call_block() {
  // The body's parameters are written before the call, but belong to a function that starts after.
  const std::size_t parameters = position_;
  if (accept("(")) {
    for (int open = 1; open > 0; take()) {
      if (sees("%}") || peek().type == Token::Type::end) refuse_token("')'");
      open += sees("(") ? 1 : sees(")") ? -1 : 0;
    }
  }
  parse_primary();
  if (!parse_postfixes()) refuse_token("a call");
  const Assembler::Code call = out_.cut(out_.here() - 1);
  out_.call_site(call[0].a).arguments.push_back(
      {CallSite::Passing::keyword, Value::string("caller")});

  out_.begin_function();
  const std::size_t body = std::exchange(position_, parameters);
  if (sees("(")) parse_parameters();
  position_ = body;
  parse_macro_body("endcall");
  out_.paste(call);
  out_.emit(Opcode::print);
}

void Parser::parse_parameters() {
  expect("(");
  bool has_defaults = false;
  for (bool is_first = true; has_item(")", is_first); is_first = false) {
    const std::string& name = expect_name();
    const std::optional<int> index = out_.add_parameter(name);
    if (!index) refuse_syntax(out_.line, fmt::format("two parameters are named '{:.200}'", name));
    has_defaults = has_defaults || sees("=");
    if (!has_defaults) continue;
    expect("=");
    const std::size_t skip = out_.emit(Opcode::jump_if_given, 0, *index);
    parse_expression();
    out_.emit_store(name);
    out_.land(skip);
  }
}

/// Ends the function that the caller began, and leaves it on the stack as a macro.
void Parser::parse_macro_body(std::string_view ender) {
  OpenLoop* const outer = std::exchange(loop_, nullptr);
  out_.emit(Opcode::begin_capture);
  parse_body({ender});
  out_.emit(Opcode::end_capture);
  out_.add_implicit_parameters();
  out_.emit(Opcode::make_macro, out_.end_function());
  loop_ = outer;
}

void Parser::parse_target(Target& target, bool allows_attributes) {
  const Deeper deeper(*this);
  const std::size_t start = target.size();
  parse_target_part(target, allows_attributes);
  if (!sees(",")) return;
  TargetPart tuple = {"", "", 1};
  for (; accept(",") && !sees(")"); ++tuple.tuple_size)
    parse_target_part(target, allows_attributes);
  target.insert(target.begin() + static_cast<std::ptrdiff_t>(start), tuple);
}

void Parser::parse_target_part(Target& target, bool allows_attributes) {
  if (accept("(")) {
    parse_target(target, false);
    return expect(")");
  }
  for (const std::string_view constant : {"true", "false", "none", "True", "False", "None"}) {
    if (sees(constant)) refuse_token("a variable to assign to");
  }
  if (loop_ != nullptr && sees("loop")) refuse_token("another variable than the loop's own");
  target.emplace_back().name = expect_name();
  if (allows_attributes && accept(".")) target.back().attribute = expect_name();
}

void Parser::emit_assignment(const Target& target) {
  for (const TargetPart& part : target) {
    if (part.name.empty()) {
      out_.emit(Opcode::unpack, part.tuple_size);
    } else if (part.attribute.empty()) {
      out_.emit_store(part.name);
    } else {
      out_.emit_load(part.name);
      out_.emit(Opcode::store_attribute, out_.add_constant(Value::string(part.attribute)));
    }
  }
}

}  // namespace weft::models::jinja
