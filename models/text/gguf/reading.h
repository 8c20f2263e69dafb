// A tokenizer from the metadata of a GGUF file.

#pragma once

#include "reading/gguf_settings.h"
#include "text/parts.h"

namespace weft::models {

/// SentencePiece's mark for a space.
inline constexpr std::string_view space_mark = "\u2581";

/// Both take the whole file's metadata.
TokenizerParts read_tokenizer(const GgufSettings& metadata);
TextsByName read_chat_templates(const GgufSettings& metadata);

/// Phi-3's added tokens take the spaces after them. The format has no key for that, so llama.cpp
/// looks for this in general.name.
Pattern phi3_in_name();

}  // namespace weft::models
