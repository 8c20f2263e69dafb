#include "text/added_tokens.h"

#include "text/pattern.h"
#include "text/unicode.h"

namespace weft::models {
namespace {

/// Each place in a text may be compared with so many bytes.
constexpr std::size_t max_token_bytes = 1024;

bool is_in_word(char32_t character) {
  static const Pattern word(R"([\w\x{200c}\x{200d}])");
  std::string text;
  append(text, character);
  return !word.matches(text).empty();
}

bool stands_alone(std::string_view before, std::string_view after) {
  return (before.empty() || !is_in_word(take_last(before))) &&
         (after.empty() || !is_in_word(take_first(after)));
}

}  // namespace

AddedToken::AddedToken(const Json& description, std::int64_t its_id) : id(its_id) {
  const Json text = description.is_text() ? description : description["content"];
  content = text.text();
  if (content.size() > max_token_bytes) text.refuse("which is longer than 1024 bytes");
  if (description.is_text()) return;
  is_special = description["special"].flag(false);
  is_normalized = description["normalized"].flag(!is_special);
  is_single_word = description["single_word"].flag(false);
  takes_space_before = description["lstrip"].flag(false);
  takes_space_after = description["rstrip"].flag(false);
}

void AddedTokenFinder::add(std::string_view spelling, const AddedToken& token) {
  std::size_t node = 0;
  for (const char byte : spelling) {
    node = nodes_[node].next.try_emplace(byte, nodes_.size()).first->second;
    if (node == nodes_.size()) nodes_.emplace_back();
  }
  if (!nodes_[node].token) nodes_[node].token = &token;
}

AddedTokenFinder::Part AddedTokenFinder::longest_at_start(std::string_view text) const {
  Part longest{};
  const Node* node = nodes_.data();
  for (std::size_t length = 1; length <= text.size(); ++length) {
    const auto found = node->next.find(text[length - 1]);
    if (found == node->next.end()) break;
    node = &nodes_[found->second];
    if (node->token) longest = {text.substr(0, length), node->token};
  }
  return longest;
}

std::vector<AddedTokenFinder::Part> AddedTokenFinder::split(std::string_view text) const {
  std::vector<Part> parts;
  std::size_t done = 0;
  for (std::size_t at = 0; at < text.size();) {
    const auto [spelling, token] = longest_at_start(text.substr(at));
    const std::size_t start = std::exchange(at, at + std::max<std::size_t>(spelling.size(), 1));
    if (!token || (token->is_single_word && !stands_alone(text.substr(0, start), text.substr(at))))
      continue;
    // A token of spaces may lie among those that the last token took.
    const std::string_view before = text.substr(done, std::max(start, done) - done);
    parts.push_back({token->takes_space_before ? without_trailing_space(before) : before, token});
    done = token->takes_space_after
               ? text.size() - without_leading_space(text.substr(std::max(at, done))).size()
               : at;
  }
  parts.push_back({text.substr(done), nullptr});
  return parts;
}

}  // namespace weft::models
