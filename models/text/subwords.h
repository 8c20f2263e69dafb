// The models that cut a word into the tokens of a vocabulary.

#pragma once

#include <memory_resource>
#include <optional>
#include <unordered_map>

#include "text/stages.h"

namespace weft::models {

class Vocabulary {
 public:
  /// From an object of tokens and their ids.
  explicit Vocabulary(const Json& ids);
  Vocabulary(const Vocabulary&) = delete;
  Vocabulary& operator=(const Vocabulary&) = delete;
  ~Vocabulary() = default;

  std::optional<std::int64_t> id_of(const std::string& token) const;
  /// Null if there is none.
  const std::string* token_of(std::int64_t id) const;
  std::int64_t size() const { return std::ssize(ids_); }

 private:
  // Entries that lie side by side are quicker to make and to find.
  std::pmr::monotonic_buffer_resource memory_;
  std::pmr::unordered_map<std::string, std::int64_t> ids_{&memory_};
  std::pmr::unordered_map<std::int64_t, const std::string*> tokens_{&memory_};
};

/// Appends the tokens of a word. It refers to the vocabulary that it was made with.
using SubwordModel = std::function<void(const std::string& word, Tokens&)>;

SubwordModel read_subword_model(const Json& description, const Vocabulary& vocabulary);
SubwordModel read_byte_pairs(const Json& description, const Vocabulary& vocabulary);

/// Refuses all but BPE and WordPiece. Old files do not say which they are.
bool is_byte_pair_model(const Json& description);

}  // namespace weft::models
