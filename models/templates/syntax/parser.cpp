#include "templates/syntax/parser.h"

#include <algorithm>

#include "fail.h"
#include "text/unicode.h"

namespace weft::models::jinja {
namespace {

constexpr std::size_t max_source_bytes = 1 << 20;
constexpr int max_syntax_depth = 64;

}  // namespace

Program compile_template(std::string_view source) {
  if (source.size() > max_source_bytes) {
    fail(ErrorKind::format, "the chat template has {} bytes, and the limit is {}", source.size(),
         max_source_bytes);
  }
  if (const std::size_t valid = valid_length(source); valid < source.size())
    fail(ErrorKind::format, "the chat template is not UTF-8, at byte {}", valid);
  return Parser(tokenize(source)).parse_template();
}

Program Parser::parse_template() {
  out_.begin_function();
  out_.emit(Opcode::begin_capture);
  parse_statements({});
  out_.emit(Opcode::end_capture);
  out_.end_function();
  if (!faults_.empty()) refuse_syntax(faults_[0].first, faults_[0].second);
  return out_.finish();
}

Parser::Deeper::Deeper(Parser& parser) : depth_(parser.depth_) {
  if (++depth_ <= max_syntax_depth) return;
  refuse_syntax(parser.peek().line,
                fmt::format("blocks and expressions nest more than {} deep", max_syntax_depth));
}

const Token& Parser::peek(std::size_t ahead) const {
  return tokens_[std::min(position_ + ahead, tokens_.size() - 1)];
}

const Token& Parser::take() {
  const Token& token = peek();
  ++position_;
  out_.line = token.line;
  return token;
}

bool Parser::accept(std::string_view spelling) {
  if (!sees(spelling)) return false;
  take();
  return true;
}

void Parser::expect(std::string_view spelling) {
  if (!accept(spelling)) refuse_token(fmt::format("'{}'", spelling));
}

const std::string& Parser::expect_name() {
  if (peek().type != Token::Type::name) refuse_token("a name");
  return take().spelling;
}

bool Parser::has_item(std::string_view closer, bool is_first) {
  if (!is_first && !sees(closer) && !accept(",")) refuse_token(fmt::format("',' or '{}'", closer));
  return !accept(closer);
}

void Parser::refuse_token(std::string_view expected) const {
  const Token& token = peek();
  const std::string found = token.type == Token::Type::end ? "the end of the template"
                            : token.spelling.empty()       ? std::string(token.value.description())
                                                     : fmt::format("'{:.200}'", token.spelling);
  refuse_syntax(token.line, fmt::format("expected {}, but found {}", expected, found));
}

}  // namespace weft::models::jinja
