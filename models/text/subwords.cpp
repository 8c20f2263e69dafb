#include "text/subwords.h"

#include <algorithm>

#include "fail.h"
#include "text/unicode.h"

namespace weft::models {
namespace {

/// Takes the longest token that the rest of the word starts with, again and again.
class WordPiece {
 public:
  WordPiece(const Json& description, const Vocabulary& vocabulary)
      : vocabulary_(vocabulary),
        prefix_(description["continuing_subword_prefix"].text("##")),
        max_characters_(description["max_input_chars_per_word"].integer(0, 1000, 100)) {
    const std::optional<std::int64_t> unknown =
        vocabulary.id_of(description["unk_token"].text("[UNK]"));
    if (!unknown) description["unk_token"].refuse("which is not in the vocabulary");
    unknown_ = *unknown;
  }

  void operator()(std::string_view word, TokenBuffer& tokens) const {
    Tokens pieces;
    if (!cut(word, pieces)) return tokens.push(unknown_);
    for (const std::int64_t piece : pieces) tokens.push(piece);
  }

 private:
  bool cut(std::string_view word, Tokens& tokens) const {
    std::int64_t characters = 0;
    for (std::string_view rest = word; !rest.empty(); take_first(rest)) {
      if (++characters > max_characters_) return false;
    }
    for (std::string_view prefix; !word.empty(); prefix = prefix_) {
      const std::string whole = std::string(prefix).append(word);
      std::string_view piece = whole;
      std::optional<std::int64_t> id;
      while (piece.size() > prefix.size() && !(id = vocabulary_.id_of(piece))) take_last(piece);
      if (!id) return false;
      tokens.push_back(*id);
      word.remove_prefix(piece.size() - prefix.size());
    }
    return true;
  }

  const Vocabulary& vocabulary_;
  std::string prefix_;
  std::int64_t max_characters_;
  std::int64_t unknown_ = 0;
};

/// Old files do not say which it is.
std::string subword_model_type(const Json& description) {
  if (!description) description.refuse("so this is no tokenizer.json");
  const char* otherwise = description["vocab"].is_list() ? "Unigram" : "WordPiece";
  std::string type = description["type"].text(description["merges"] ? "BPE" : otherwise);
  if (type != "BPE" && type != "WordPiece" && type != "Unigram")
    description["type"].refuse_as_unsupported("it reads BPE, Unigram and WordPiece");
  return type;
}

}  // namespace

Vocabulary::Vocabulary(const Json& model) {
  const bool is_listed = subword_model_type(model) == "Unigram";
  const Json entries = model["vocab"];
  // A sparse table spares a search the entries of its neighbours, and each is a miss in the cache.
  ids_.reserve(2 * entries.size());
  tokens_.reserve(entries.size());
  const auto add = [&](const std::string& token, std::int64_t id) {
    tokens_[id] = &ids_.insert_or_assign(token, id).first->first;
    ++size_;
    longest_ = std::max(longest_, token.size());
  };
  if (is_listed) {
    for (const Json& entry : entries.items()) {
      if (entry.size() != 2) entry.refuse("and should be a token and its score");
      add(entry.items()[0].text(), size_);
    }
  } else {
    entries.for_each_member(
        [&](const std::string& token, const Json& id) { add(token, id.integer(0, max_token_id)); });
  }
}

std::optional<std::int64_t> Vocabulary::id_of(std::string_view token) const {
  const auto found = ids_.find(token);
  return found == ids_.end() ? std::nullopt : std::optional(found->second);
}

const std::string* Vocabulary::token_of(std::int64_t id) const {
  const auto found = tokens_.find(id);
  return found == tokens_.end() ? nullptr : found->second;
}

ByteTokens::ByteTokens(const Vocabulary& vocabulary) {
  for (std::size_t byte = 0; byte < ids_.size(); ++byte) {
    const auto id = vocabulary.id_of(fmt::format("<0x{:02X}>", byte));
    ids_[byte] = static_cast<std::int32_t>(id.value_or(-1));
  }
}

bool ByteTokens::can_spell(std::string_view bytes) const {
  return std::ranges::all_of(bytes, [&](char byte) { return id_of(byte) >= 0; });
}

SubwordModel read_subword_model(const Json& description, const Vocabulary& vocabulary) {
  const std::string type = subword_model_type(description);
  if (type == "BPE") return read_byte_pairs(description, vocabulary);
  if (type == "Unigram") return read_unigram(description, vocabulary);
  return WordPiece(description, vocabulary);
}

}  // namespace weft::models
