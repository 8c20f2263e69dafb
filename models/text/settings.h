// tokenizer_config.json, which transformers lays over tokenizer.json.

#pragma once

#include "text/added_tokens.h"

namespace weft::models {

/// Refuses the settings that would change a stage of `file`.
void require_agreement(const Json& settings, const Json& file);

/// The tokens that the settings name, in the order in which new ones are numbered. One whose id is
/// not given has -1.
std::vector<AddedToken> tokens_named_in(const Json& settings);

}  // namespace weft::models
