// How byte-level vocabularies cut text into words. A GGUF file has only a name for that, in
// tokenizer.ggml.pre.

#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace weft::models {

struct NamedSplitting {
  std::vector<std::string_view> names;  ///< The first is the one that weft writes.
  /// Each cuts the words that the one before it gave. They are spelled as in tokenizer.json.
  std::vector<std::string> patterns;
  bool prefers_whole_words = false;  ///< A word that is a token is not built up by merges.
  bool adds_bos = false;             ///< Unless the file says otherwise.
};

/// Null if there is none.
const NamedSplitting* splitting_named(std::string_view name);
/// Null if none has these patterns. If several have, it is the one that treats whole words so.
const NamedSplitting* splitting_with(const std::vector<std::string>& patterns,
                                     bool prefers_whole_words);

}  // namespace weft::models
