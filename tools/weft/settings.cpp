#include "settings.h"

#include <random>

#include <weft/nn/quantize.h>

#include "console.h"

weft::Device device_named(const std::string& name) {
  return name == "best" ? weft::Device::best() : weft::Device(name);
}

weft::models::Source source_of(const ModelArguments& model) {
  weft::models::SourceOptions options = {model.revision, DownloadMeter()};
  if (model.mmap) options.mmap = true;
  return {model.name, options};
}

weft::models::ModelOptions options_of(const ModelArguments& model) {
  return {device_named(model.device), dtype_named(model.dtype)};
}

void quantize_as_asked(const weft::nn::Module& module, const ModelArguments& model) {
  if (!model.quantize.empty()) weft::nn::quantize(module, weft::BlockFormat::named(model.quantize));
}

weft::models::SamplingOptions sampling_of(const SamplingArguments& arguments) {
  const bool is_limited = arguments.top_k != 0 || arguments.top_p != 1 || arguments.min_p != 0;
  const std::uint64_t seed = arguments.seed ? *arguments.seed : std::random_device()();
  return {arguments.temperature.value_or(is_limited ? 1 : 0), arguments.top_k, arguments.top_p,
          weft::Generator(seed), arguments.min_p};
}

std::optional<std::vector<std::string>> stop_strings_of(const SamplingArguments& arguments) {
  return arguments.stop_strings.empty() ? std::nullopt : std::optional(arguments.stop_strings);
}
