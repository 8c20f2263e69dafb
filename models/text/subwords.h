// The models that cut a word into the tokens of a vocabulary.

#pragma once

#include <array>
#include <memory_resource>
#include <optional>
#include <unordered_map>

#include "text/stages.h"

namespace weft::models {

class Vocabulary {
 public:
  /// From the description of a model.
  explicit Vocabulary(const Json& model);
  Vocabulary(const Vocabulary&) = delete;
  Vocabulary& operator=(const Vocabulary&) = delete;
  ~Vocabulary() = default;

  std::optional<std::int64_t> id_of(std::string_view token) const;
  /// Null if there is none.
  const std::string* token_of(std::int64_t id) const;
  std::int64_t size() const { return size_; }
  /// The bytes of the longest token.
  std::size_t longest() const { return longest_; }

 private:
  struct Hash {
    using is_transparent = void;
    std::size_t operator()(std::string_view token) const {
      return std::hash<std::string_view>()(token);
    }
  };

  std::int64_t size_ = 0;
  std::size_t longest_ = 0;
  // Entries that lie side by side are quicker to make and to find.
  std::pmr::monotonic_buffer_resource memory_;
  std::pmr::unordered_map<std::string, std::int64_t, Hash, std::equal_to<>> ids_{&memory_};
  std::pmr::unordered_map<std::int64_t, const std::string*> tokens_{&memory_};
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
