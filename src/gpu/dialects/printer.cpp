#include "gpu/dialects/printer.h"

#include "core/fail.h"

namespace weft::gpu {
namespace {

std::string unroll_hint(Unroll unroll, const Syntax& syntax) {
  if (unroll == Unroll::free) return "";
  return std::string(unroll == Unroll::always ? syntax.unroll : syntax.no_unroll) + ' ';
}

/// A whole statement, or what comes before its body.
std::string head_of(const Statement& statement, const Syntax& syntax) {
  switch (statement.kind) {
    case Statement::Kind::declare:
      return fmt::format("{} {}{}{}{};", statement.type, statement.name,
                         statement.count > 1 ? fmt::format("[{}]", statement.count) : "",
                         statement.text.empty() ? "" : " = ", statement.text);
    case Statement::Kind::evaluate:
      return statement.text + ";";
    case Statement::Kind::group:
      return "{";
    case Statement::Kind::repeat:
      return fmt::format("{0}for (u32 {1} = 0u; {1} < {2}u; ++{1}) {{",
                         unroll_hint(statement.unroll, syntax), statement.name, statement.count);
    case Statement::Kind::loop:
      return fmt::format("{}while ({}) {{", unroll_hint(Unroll::never, syntax), statement.text);
    case Statement::Kind::branch:
      return fmt::format("if ({}) {{", statement.text);
    case Statement::Kind::shared_barrier:
      return std::string(syntax.shared_barrier);
    default:
      return std::string(syntax.full_barrier);
  }
}

void append_statements(const Statements& body, const Syntax& syntax, std::size_t indent,
                       std::string& text) {
  for (const Statement& statement : body) {
    const std::string head = head_of(statement, syntax);
    text.append(indent, ' ').append(head) += '\n';
    if (!head.ends_with('{')) continue;
    append_statements(statement.body, syntax, indent + 2, text);
    text.append(indent, ' ') += "}\n";
  }
}

}  // namespace

std::string print(const Statements& body, const Syntax& syntax) {
  std::string text;
  append_statements(body, syntax, 2, text);
  return text;
}

}  // namespace weft::gpu
