#pragma once

#include <string>

#include <weft/json.h>
#include <weft/models/source.h>
#include <weft/nn/module.h>

#pragma GCC visibility push(default)

namespace weft::models {

/// A module's state as transformers stores it: a tied tensor under its first name only, and a
/// quantized or 16-bit weight as floats of the dtype that it computes in.
StateDict weights_to_save(const nn::Module& module);

/// Writes a folder that transformers and weft load. It holds `weights` as model.safetensors, and
/// copies of the files of `source` that describe its tokenizer, its preprocessing and its
/// generation. Its config.json is that of `source`, with the dtype of the weights and with
/// `config_changes`, of which a null removes its key. Each file appears whole or not at all.
void save_pretrained(const std::string& folder, const Source& source, const StateDict& weights,
                     const json::Object& config_changes = {});

/// Copies a further file of `source` into such a folder. If `source` lacks it, one that another
/// model left in the folder is removed.
void copy_model_file(const std::string& folder, const Source& source, const std::string& file);

}  // namespace weft::models

#pragma GCC visibility pop
