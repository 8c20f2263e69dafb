// The models that cut a word into the tokens of a vocabulary.

#pragma once

#include <array>
#include <optional>

#include "text/flat_table.h"
#include "text/stages.h"

namespace weft::models {

class Vocabulary {
 public:
  /// From the description of a model.
  explicit Vocabulary(const Json& model);
  /// A token's id is its place in the list.
  explicit Vocabulary(const Words& tokens);
  Vocabulary(const Vocabulary&) = delete;
  Vocabulary& operator=(const Vocabulary&) = delete;
  ~Vocabulary() = default;

  /// Of a token that is there twice, the higher one.
  std::optional<std::int64_t> id_of(std::string_view token) const;
  std::optional<std::string_view> token_of(std::int64_t id) const;
  std::int64_t size() const { return std::ssize(entries_); }
  /// -1 if it is empty.
  std::int64_t last_id() const { return entries_.empty() ? -1 : entries_.back().id; }
  /// Of a token that is there again with a higher id, and is not empty.
  std::optional<std::int64_t> repeated_id() const { return repeated_id_; }
  /// The bytes of the longest token.
  std::size_t longest() const { return longest_; }

 private:
  struct Entry {
    std::size_t start;  // In `letters_`.
    std::uint32_t length;
    std::int32_t id;
  };

  struct Slot {
    std::uint32_t hash = 0;
    std::int32_t entry = -1;

    explicit operator bool() const { return entry >= 0; }
  };

  void add(std::string_view token, std::int64_t id);
  void fill_table();
  auto holding(std::string_view token, std::uint32_t hash) const;
  std::string_view text_of(const Entry& entry) const {
    return {letters_.data() + entry.start, entry.length};
  }

  std::string letters_;
  std::vector<Entry> entries_;  // In the order of their ids, which may have gaps.
  FlatTable<Slot> table_;
  std::size_t longest_ = 0;
  std::optional<std::int64_t> repeated_id_;
};

/// The tokens such as <0xE2>, which spell what a vocabulary lacks.
class ByteTokens {
 public:
  explicit ByteTokens(const Vocabulary& vocabulary);

  bool can_spell(std::string_view bytes) const;
  /// Negative if there is none.
  std::int32_t id_of(char byte) const { return ids_[static_cast<unsigned char>(byte)]; }

 private:
  std::array<std::int32_t, 256> ids_ = {};
};

/// Adds the tokens of a word. It refers to the vocabulary that it was made with.
using SubwordModel = std::function<void(std::string_view word, TokenBuffer&)>;

SubwordModel read_subword_model(const Json& description, const Vocabulary& vocabulary);
SubwordModel read_byte_pairs(const Json& description, const Vocabulary& vocabulary);
SubwordModel read_unigram(const Json& description, const Vocabulary& vocabulary);

}  // namespace weft::models
