#include "gpu/dialects/routines.h"

#include <algorithm>

namespace weft::gpu {
namespace {

bool is_digit(char c) { return c >= '0' && c <= '9'; }

bool is_in_word(char c) {
  return is_digit(c) || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_';
}

/// Removes the start of `text` up to `separator`, and gives it.
std::string_view take_until(std::string_view& text, std::string_view separator) {
  const std::string_view part = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(text.size(), part.size() + separator.size()));
  return part;
}

/// Removes a name, a number or else one character from the start of `text`, and gives it.
std::string_view take_token(std::string_view& text) {
  std::size_t size = 1;
  const auto continues = [&](char c) {
    return is_in_word(c) ||
           (is_digit(text[0]) && (c == '.' || (c == '-' && text[size - 1] == 'e')));
  };
  while (is_in_word(text[0]) && size < text.size() && continues(text[size])) ++size;
  const std::string_view token = text.substr(0, size);
  text.remove_prefix(size);
  return token;
}

std::string without_comments(std::string_view text) {
  std::string code;
  while (!text.empty()) {
    const std::string_view line = take_until(text, "\n");
    if (line.find("//") == std::string_view::npos) code.append(line) += '\n';
  }
  return code;
}

std::string with_choices_made(std::string_view text, bool is_wide) {
  std::string chosen;
  while (!text.empty()) {
    chosen += take_until(text, "{{");
    const std::string_view narrow = take_until(text, "|");
    const std::string_view wide = take_until(text, "}}");
    chosen += is_wide ? wide : narrow;
  }
  return chosen;
}

std::string instantiate_for_type(std::string_view text, std::string_view type,
                                 std::string_view literal_suffix) {
  const std::string_view width = type.substr(1);
  std::string result;
  while (!text.empty()) {
    const std::string_view token = take_token(text);
    if (token == "U") {
      result.append("u").append(width);
    } else if (token == "T" || token.ends_with("_T")) {
      result.append(token.substr(0, token.size() - 1)).append(type);
    } else if (token == "N" || token.ends_with("_N")) {
      result.append(token.substr(0, token.size() - 1)).append(width);
    } else {
      result += token;
      if (is_digit(token[0]) && token.find('.') != std::string_view::npos) result += literal_suffix;
    }
  }
  return result;
}

std::string routine_name(std::string_view definition) {
  const std::string_view head = take_until(definition, "(");
  return std::string(head.substr(head.rfind(' ') + 1));
}

}  // namespace

Routines::Routines(std::string_view f64_suffix) : f64_suffix_(f64_suffix) {
  add_arithmetic_routines(*this);
  add_special_routines(*this);
}

void Routines::add(std::string_view definitions, std::string_view types) {
  const std::string code =
      without_comments(definitions.substr(definitions.find_first_not_of('\n')));
  while (!types.empty()) {
    const std::string_view type = take_until(types, " ");
    const std::string text =
        instantiate_for_type(with_choices_made(code, type.ends_with("64")), type,
                             type == "f64" ? std::string_view(f64_suffix_) : "F");
    for (std::string_view rest = text; !rest.empty();) {
      std::string definition(take_until(rest, "\n\n"));
      if (!definition.ends_with('\n')) definition += '\n';
      definitions_[routine_name(definition)] = definition;
    }
  }
}

void Routines::append_needed(std::string_view code, std::string_view qualifier,
                             std::set<std::string_view>& seen, std::string& text) const {
  while (!code.empty()) {
    const std::string_view token = take_token(code);
    if (!code.starts_with('(')) continue;
    const auto found = definitions_.find(token);
    if (found == definitions_.end() || !seen.insert(found->first).second) continue;
    append_needed(found->second, qualifier, seen, text);
    if (!found->second.starts_with('#')) text += qualifier;
    text += found->second;
  }
}

std::string Routines::needed_by(std::string_view code, std::string_view qualifier) const {
  std::set<std::string_view> seen;
  std::string text;
  append_needed(code, qualifier, seen, text);
  return text;
}

}  // namespace weft::gpu
