#include "text/subwords.h"

#include <algorithm>
#include <utility>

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
    // Most words are tokens, and then need no list.
    if (std::ssize(word) <= max_characters_) {
      if (const auto id = vocabulary_.id_of(word); id && tokens.allows(*id))
        return tokens.push(*id, 0, word.size());
    }
    std::vector<Piece> pieces;
    if (!cut(word, tokens, pieces)) return tokens.push(unknown_, 0, word.size());
    std::size_t begin = 0;
    for (const Piece& piece : pieces) {
      tokens.push(piece.id, begin, begin + piece.length);
      begin += piece.length;
    }
  }

 private:
  struct Piece {
    std::int64_t id;
    std::size_t length;
  };

  bool cut(std::string_view word, const TokenBuffer& tokens, std::vector<Piece>& pieces) const {
    std::int64_t characters = 0;
    for (std::string_view rest = word; !rest.empty(); take_first(rest)) {
      if (++characters > max_characters_) return false;
    }
    for (std::string_view prefix; !word.empty(); prefix = prefix_) {
      const std::string whole = std::string(prefix).append(word);
      std::string_view piece = whole;
      std::optional<std::int64_t> id;
      for (; piece.size() > prefix.size(); take_last(piece)) {
        id = vocabulary_.id_of(piece);
        if (id && tokens.allows(*id)) break;
      }
      if (piece.size() == prefix.size()) return false;
      pieces.push_back({*id, piece.size() - prefix.size()});
      word.remove_prefix(pieces.back().length);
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

std::uint32_t hash_of_token(std::string_view token) {
  return static_cast<std::uint32_t>(std::hash<std::string_view>()(token));
}

}  // namespace

Vocabulary::Vocabulary(const Json& model) {
  const bool is_listed = subword_model_type(model) == "Unigram";
  const Json entries = model["vocab"];
  entries_.reserve(entries.size());
  if (is_listed) {
    for (const Json& entry : entries.items()) {
      if (entry.size() != 2) entry.refuse("and should be a token and its score");
      add(entry.items()[0].text(), size());
    }
  } else {
    entries.for_each_member(
        [&](const std::string& token, const Json& id) { add(token, id.integer(0, max_token_id)); });
    std::ranges::sort(entries_, {},
                      [](const Entry& entry) { return std::pair(entry.id, entry.start); });
  }
  fill_table();
}

Vocabulary::Vocabulary(const Words& tokens) {
  entries_.reserve(tokens.size());
  for (const std::string& token : tokens) add(token, size());
  fill_table();
}

void Vocabulary::add(std::string_view token, std::int64_t id) {
  entries_.push_back(
      {letters_.size(), static_cast<std::uint32_t>(token.size()), static_cast<std::int32_t>(id)});
  letters_ += token;
  longest_ = std::max(longest_, token.size());
}

auto Vocabulary::holding(std::string_view token, std::uint32_t hash) const {
  return [this, token, hash](const Slot& slot) {
    return slot.hash == hash && text_of(entries_[slot.entry]) == token;
  };
}

void Vocabulary::fill_table() {
  table_ = FlatTable<Slot>(entries_.size());
  for (std::int32_t entry = 0; entry < size(); ++entry) {
    const std::string_view token = text_of(entries_[entry]);
    const std::uint32_t hash = hash_of_token(token);
    Slot& slot = table_.find(hash, holding(token, hash));
    if (slot && !token.empty()) repeated_id_ = entries_[slot.entry].id;
    slot = {hash, entry};
  }
}

std::optional<std::int64_t> Vocabulary::id_of(std::string_view token) const {
  const std::uint32_t hash = hash_of_token(token);
  const Slot& slot = table_.find(hash, holding(token, hash));
  if (!slot) return {};
  return entries_[slot.entry].id;
}

std::optional<std::string_view> Vocabulary::token_of(std::int64_t id) const {
  if (id >= 0 && id < size() && entries_[id].id == id) return text_of(entries_[id]);
  const auto found = std::ranges::lower_bound(entries_, id, {}, &Entry::id);
  if (found == entries_.end() || found->id != id) return {};
  return text_of(*found);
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
