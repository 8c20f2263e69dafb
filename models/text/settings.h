// tokenizer_config.json and the files beside it, which transformers lays over tokenizer.json.

#pragma once

#include <vector>

#include <weft/models/source.h>

#include "text/families.h"
#include "text/parts.h"

namespace weft::models {

/// All that describes a tokenizer. Only `file` must be present.
struct TokenizerFiles {
  explicit TokenizerFiles(const Source& source);
  explicit TokenizerFiles(Json tokenizer) : file(std::move(tokenizer)) {}
  /// From the content of a SentencePiece model that belongs to no family.
  static TokenizerFiles of_sentence_piece(std::string_view model, const std::string& name);

  Json file = Json::read_if({});      ///< tokenizer.json
  Json settings = Json::read_if({});  ///< tokenizer_config.json
  Json special = Json::read_if({});   ///< special_tokens_map.json
  Json numbered = Json::read_if({});  ///< added_tokens.json
  Json config = Json::read_if({});    ///< config.json
  /// That of the class which the files name or imply. Null if there is none, or weft lacks it.
  const TokenizerFamily* family = nullptr;
  /// Whether there is no tokenizer.json, and `file` was made from a bare vocabulary.
  bool is_converted = false;
};

/// The descriptions of the stages that the settings can change.
struct StageSettings {
  explicit StageSettings(const TokenizerFiles& files);

  Json normalizer;
  Json pre_tokenizer;
  Json decoder;
  Overrides overrides;
};

/// The file's own padding and length of truncation do not apply. Nor do they in transformers, where
/// each call says what it wants.
TokenizerParts read_tokenizer(const TokenizerFiles& files);

/// By name. `settings` is tokenizer_config.json.
TextsByName read_chat_templates(const Source& source, const Json& settings);

}  // namespace weft::models
