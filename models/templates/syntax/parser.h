#pragma once

#include <initializer_list>
#include <string>
#include <vector>

#include "templates/syntax/assembler.h"
#include "templates/syntax/lexer.h"

namespace weft::models::jinja {

/// Recursive descent that emits instructions as it goes, and builds no tree.
class Parser {
 public:
  explicit Parser(std::vector<Token> tokens) : tokens_(std::move(tokens)) {}

  Program parse_template();

 private:
  /// Counts a level of recursion while it exists.
  class Deeper {
   public:
    explicit Deeper(Parser& parser);
    Deeper(const Deeper&) = delete;
    Deeper& operator=(const Deeper&) = delete;
    ~Deeper() { --depth_; }

   private:
    int& depth_;
  };

  /// One of the names and tuples on the left of an assignment, in prefix order.
  struct TargetPart {
    /// Empty for a tuple.
    std::string name;
    /// Of `name.attribute`.
    std::string attribute;
    int tuple_size = 0;
  };
  using Target = std::vector<TargetPart>;

  /// What `break` and `continue` need to know of the innermost loop.
  struct OpenLoop {
    std::size_t start = 0;
    std::vector<std::size_t> breaks;
    /// How many blocks inside it are capturing their output.
    int open_captures = 0;
  };

  // Tokens: parser.cpp.
  const Token& peek(std::size_t ahead = 0) const;
  const Token& take();
  /// Whether the next token is this symbol or name.
  bool sees(std::string_view spelling) const { return peek().spelling == spelling; }
  bool accept(std::string_view spelling);
  void expect(std::string_view spelling);
  const std::string& expect_name();
  /// Skips the comma that follows each item, and `closer` after the last. False at that end.
  bool has_item(std::string_view closer, bool is_first);
  [[noreturn]] void refuse_token(std::string_view expected) const;

  // Expressions: expressions.cpp. Each leaves one value on the stack.
  void parse_tuple(bool allows_conditions);
  void parse_expression();
  void parse_conditions(std::size_t start, std::size_t known_faults);
  void parse_operation(int lowest_level);
  void parse_comparisons();
  void parse_unary(bool allows_filters);
  void parse_primary();
  void parse_name();
  void parse_literal();
  /// Whether the last was a call.
  bool parse_postfixes();
  void parse_dot();
  void parse_subscript();
  void parse_arguments(CallSite& site);
  void parse_call();
  void parse_filter();
  void parse_test();
  CallSite parse_builtin_name(bool is_test);

  // Statements: statements.cpp.
  /// Parses the end of the opening tag, the body, and the name of the tag that ends it, which is
  /// one of `enders` and is returned.
  std::string_view parse_body(std::initializer_list<std::string_view> enders);
  std::string_view parse_statements(std::initializer_list<std::string_view> enders);
  void parse_statement();
  void parse_if();
  void parse_for();
  void parse_loop_body(const Target& target);
  void parse_loop_control(bool is_break);
  void parse_set();
  void parse_capture(std::string_view ender, bool starts_with_filter);
  void parse_with();
  void parse_macro();
  void parse_call_block();
  void parse_parameters();
  void parse_macro_body(std::string_view ender);
  void parse_target(Target& target, bool allows_attributes);
  void parse_target_part(Target& target, bool allows_attributes);
  void emit_assignment(const Target& target);

  std::vector<Token> tokens_;
  std::size_t position_ = 0;
  Assembler out_;
  int depth_ = 0;
  /// Null outside the loops of the present function.
  OpenLoop* loop_ = nullptr;
  /// Uses of unknown filters and tests, with their lines. Jinja lets those under a condition pass
  /// until they run, and refuses the template for any other.
  std::vector<std::pair<int, std::string>> faults_;
};

}  // namespace weft::models::jinja
