// Tokenizers that come without a tokenizer.json. Each function describes one as that file would,
// less the special tokens around a text, so that there is only one way to build a tokenizer.

#pragma once

#include <optional>

#include <weft/models/json.h>
#include <weft/models/source.h>

#include "text/families.h"

namespace weft::models {

/// From the content of a vocab.txt. `file` is the name that errors give.
Json describe_word_list(std::string_view content, const std::string& file,
                        const TokenizerFamily& family, const Json& settings);

/// From a vocab.json, and the content of the merges.txt that is called `file`.
Json describe_merges(const Json& vocabulary, std::string_view content, const std::string& file,
                     const TokenizerFamily& family);

/// From the content of a .model file. Without a family, the stages are those of the file.
Json describe_sentence_piece(std::string_view content, const std::string& file,
                             const TokenizerFamily* family, const Json& settings);

/// From the files of a source that has the family's vocabulary.
std::optional<Json> describe_vocabulary(const Source& source, const TokenizerFamily& family,
                                        const Json& settings);

/// The path of a folder's only .model file, or of one with a usual name.
std::optional<std::string> find_sentence_piece_file(const Source& source);

std::string read_vocabulary_file(const std::string& path);

}  // namespace weft::models
