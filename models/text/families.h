// transformers' tokenizer classes. Each has default tokens, and knows the stages around a bare
// vocabulary, so a folder can do without a tokenizer.json.

#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace weft::models {

enum class VocabularyFormat : std::uint8_t {
  word_list,      ///< vocab.txt
  merges,         ///< vocab.json and merges.txt
  sentence_piece  ///< A .model file.
};

struct TokenizerFamily {
  /// "Bert" for BertTokenizer and BertTokenizerFast. The first is the family's name.
  std::vector<std::string_view> classes;
  /// Those of config.json that stand for it where no file names a class.
  std::vector<std::string_view> model_types;
  /// As JSON, the tokens of the roles that the files leave out.
  std::string_view default_tokens;
  VocabularyFormat format;
  std::string_view file;
  /// The members of its tokenizer.json for the stages before and after the model.
  std::string stages;
  /// The frames of a text and of a pair, as words. `$A` and `$B` are the texts, and another word is
  /// a role or a token. `:1` after one is its type id. A family without them follows the settings
  /// `add_bos_token` and `add_eos_token`.
  std::string_view single = {};
  std::string_view pair = {};
  bool adds_bos = false;  ///< The default of `add_bos_token`.
  bool trims_offsets = false;
  bool pads_left = false;

  std::string_view name() const { return classes[0]; }
};

/// Null if weft knows none. `named` is a class as in `TokenizerFamily::classes`, or empty. As in
/// transformers, a model's type may overrule it.
const TokenizerFamily* tokenizer_family(std::string_view named, std::string_view model_type);

}  // namespace weft::models
