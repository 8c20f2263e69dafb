#pragma once

#include <map>

#include "text/stages.h"

namespace weft::models {

/// A token that is found in a text before that is cut into words.
struct AddedToken {
  /// A description that is only a text stands for a special token.
  AddedToken(const Json& description, std::int64_t its_id);

  std::int64_t id;
  std::string content;
  bool is_special = true;
  bool is_normalized = false;  ///< It is looked for in the normalized text.
  bool is_single_word = false;
  bool takes_space_before = false;
  bool takes_space_after = false;
};

/// Finds added tokens: the leftmost, and of those the longest.
class AddedTokenFinder {
 public:
  /// Some text, and the token after it. The last part has none.
  struct Part {
    std::string_view text;
    const AddedToken* token;
  };

  /// It refers to `token`.
  void add(std::string_view spelling, const AddedToken& token);
  std::vector<Part> split(std::string_view text) const;

 private:
  /// Of a trie over bytes.
  struct Node {
    std::map<char, std::size_t> next;
    const AddedToken* token = nullptr;
  };

  Part longest_at_start(std::string_view text) const;

  std::vector<Node> nodes_ = std::vector<Node>(1);
};

}  // namespace weft::models
