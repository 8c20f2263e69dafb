// From the command line's arguments to the library's options.

#pragma once

#include <weft/models/sampling.h>
#include <weft/models/source.h>
#include <weft/nn/module.h>

#include "commands.h"

/// A device's name, or "best".
weft::Device device_named(const std::string& name);
weft::models::Source source_of(const ModelArguments& model);
weft::models::ModelOptions options_of(const ModelArguments& model);
/// Does what `--quantize` says, if it was given.
void quantize_as_asked(const weft::nn::Module& module, const ModelArguments& model);
weft::models::SamplingOptions sampling_of(const SamplingArguments& arguments);
/// Nothing, which stands for the model's own, if none was given.
std::optional<std::vector<std::string>> stop_strings_of(const SamplingArguments& arguments);

/// The model that the arguments name, with their device, dtype and quantization.
template <class Model>
Model load_as_asked(const ModelArguments& arguments) {
  const Model model(source_of(arguments), options_of(arguments));
  quantize_as_asked(model, arguments);
  return model;
}
