// A tokenizer.json as the metadata of a GGUF file.

#pragma once

#include <cstdint>

#include <weft/io/gguf.h>
#include <weft/models/source.h>

namespace weft::models {

/// Sets the `tokenizer.*` keys for the tokenizer of a folder or a Hub name, with exactly
/// `vocabulary_size` tokens: unused ones fill the gaps, and added ones past that size are left out.
/// What the format cannot express is an error of the kind `unsupported`.
///
/// Set general.name first. llama.cpp knows Phi-3's tokenizer by it, so it is changed if it would
/// mislead.
void add_gguf_vocabulary(gguf::Metadata& metadata, const Source& source,
                         std::int64_t vocabulary_size);

}  // namespace weft::models
