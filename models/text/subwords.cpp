#include "text/subwords.h"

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

  void operator()(const std::string& word, Tokens& tokens) const {
    const std::size_t before = tokens.size();
    if (cut(word, tokens)) return;
    tokens.resize(before);
    tokens.push_back(unknown_);
  }

 private:
  bool cut(std::string_view word, Tokens& tokens) const {
    std::int64_t characters = 0;
    for (std::string_view rest = word; !rest.empty(); take_first(rest)) {
      if (++characters > max_characters_) return false;
    }
    for (std::string prefix; !word.empty(); prefix = prefix_) {
      std::string_view piece = word;
      std::optional<std::int64_t> id;
      while (!piece.empty() && !(id = vocabulary_.id_of(prefix + std::string(piece))))
        take_last(piece);
      if (!id) return false;
      tokens.push_back(*id);
      word.remove_prefix(piece.size());
    }
    return true;
  }

  const Vocabulary& vocabulary_;
  std::string prefix_;
  std::int64_t max_characters_;
  std::int64_t unknown_ = 0;
};

}  // namespace

Vocabulary::Vocabulary(const Json& ids) {
  // A sparse table spares a search the entries of its neighbours, and each is a miss in the cache.
  ids_.reserve(2 * ids.size());
  tokens_.reserve(ids.size());
  ids.for_each_member([&](const std::string& token, const Json& id) {
    const auto entry = ids_.emplace(token, id.integer(0, max_token_id)).first;
    tokens_[entry->second] = &entry->first;
  });
}

std::optional<std::int64_t> Vocabulary::id_of(const std::string& token) const {
  const auto found = ids_.find(token);
  return found == ids_.end() ? std::nullopt : std::optional(found->second);
}

const std::string* Vocabulary::token_of(std::int64_t id) const {
  const auto found = tokens_.find(id);
  return found == tokens_.end() ? nullptr : found->second;
}

bool is_byte_pair_model(const Json& description) {
  if (!description["type"] && description["vocab"].is_list())
    description["type"].refuse("and its vocabulary is Unigram's, which weft does not support");
  const std::string type = description["type"].text(description["merges"] ? "BPE" : "WordPiece");
  if (type != "BPE" && type != "WordPiece")
    description["type"].refuse_as_unsupported("it reads BPE and WordPiece");
  return type == "BPE";
}

SubwordModel read_subword_model(const Json& description, const Vocabulary& vocabulary) {
  if (is_byte_pair_model(description)) return read_byte_pairs(description, vocabulary);
  return WordPiece(description, vocabulary);
}

}  // namespace weft::models
