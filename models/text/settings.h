// tokenizer_config.json and the files beside it, which transformers lays over tokenizer.json.

#pragma once

#include <vector>

#include <weft/models/source.h>

#include "text/added_tokens.h"

namespace weft::models {

/// All that describes a tokenizer. Only `file` must be present.
struct TokenizerFiles {
  explicit TokenizerFiles(const Source& source);
  explicit TokenizerFiles(Json tokenizer) : file(std::move(tokenizer)) {}

  Json file;                            ///< tokenizer.json
  Json settings = Json::read_if({});    ///< tokenizer_config.json
  Json special = Json::read_if({});     ///< special_tokens_map.json
  Json numbered = Json::read_if({});    ///< added_tokens.json
  Json model_type = Json::read_if({});  ///< From config.json.
};

/// The descriptions of the stages that the settings can change.
struct StageSettings {
  explicit StageSettings(const TokenizerFiles& files);

  Json normalizer;
  Json pre_tokenizer;
  Json decoder;
  Overrides overrides;
};

/// Whether a text that is too long loses its start.
bool truncates_left(const TokenizerFiles& files);

/// The added tokens of all the files. A token that tokenizer.json does not number has the id -1,
/// and such tokens come last, in the order in which they get their ids.
std::vector<AddedToken> added_tokens_in(const TokenizerFiles& files);

}  // namespace weft::models
