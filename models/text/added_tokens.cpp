#include "text/added_tokens.h"

#include <algorithm>

#include "text/scanners.h"
#include "text/unicode.h"

namespace weft::models {
namespace {

bool stands_alone(std::string_view before, std::string_view after) {
  return (before.empty() || !is_word_character(take_last(before))) &&
         (after.empty() || !is_word_character(take_first(after)));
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

bool AddedToken::is_control() const {
  return is_special || (content.starts_with("<|") && content.ends_with("|>")) ||
         (content.starts_with("<｜") && content.ends_with("｜>"));
}

void AddedTokenFinder::add(std::string_view spelling, const AddedToken& token) {
  std::int32_t& place = places_[spelling];
  if (place != Trie::absent) return;
  place = static_cast<std::int32_t>(tokens_.size());
  tokens_.push_back(&token);
  if (token.is_control() && !(token.is_special && skips_special_)) finds_control_ = true;
}

void AddedTokenFinder::split(AlignedView source, const PlainRanges& plain,
                             const Visitor& visit) const {
  const std::string_view text = source.text;
  std::size_t done = 0;
  for (std::size_t at = 0; at < text.size() && !tokens_.empty();) {
    const std::size_t start = at++;
    const AddedToken* token = nullptr;
    places_.for_each_prefix(text.substr(start), [&](std::size_t length, std::int32_t place) {
      if (tokens_[place]->is_control() && plain.overlap(start, start + length)) return;
      at = start + length;
      token = tokens_[place];
    });
    if (!token || (skips_special_ && token->is_special) ||
        (token->is_single_word && !stands_alone(text.substr(0, start), text.substr(at))))
      continue;
    // A token of spaces may lie among those that the last token took.
    std::string_view before = text.substr(done, std::max(start, done) - done);
    if (token->takes_space_before) before = without_trailing_space(before);
    const std::size_t begin = std::min(done + before.size(), start);
    done = token->takes_space_after
               ? text.size() - without_leading_space(text.substr(std::max(at, done))).size()
               : at;
    if (!visit(source.part(before), token, source.part(text.substr(begin, done - begin)))) return;
  }
  visit(source.part(text.substr(done)), nullptr, {});
}

}  // namespace weft::models
