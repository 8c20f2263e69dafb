#include "vision/parts.h"

#include <algorithm>
#include <bit>

#include <weft/grad_mode.h>
#include <weft/models/loading.h>
#include <weft/models/tasks.h>
#include <weft/nn/init.h>
#include <weft/ops.h>

#include "fail.h"
#include "vision/batches.h"
#include "vision/timm.h"

namespace weft::models {
namespace {

constexpr std::int64_t images_per_gpu_batch = 32;

vision::Preprocessor read_preprocessor(const Source& source, const Json& config,
                                       const vision::Family& family) {
  if (family.is_timm()) return vision::Preprocessor::of_timm(vision::timm_data_config(config));
  // A processor for both images and texts has its settings for images within its own file.
  const Json nested = family.is_clip()
                          ? Json::read_if(source.find("processor_config.json"))["image_processor"]
                          : Json::read_if({});
  return vision::Preprocessor::of_transformers(
      nested ? nested : Json::read(source.path("preprocessor_config.json")), family.processor);
}

/// Where each batch starts, and at last the count. Their sizes are powers of two, so that a few
/// plans serve all.
std::vector<std::int64_t> image_batch_bounds(std::int64_t count, std::int64_t largest) {
  std::vector<std::int64_t> bounds = {0};
  while (bounds.back() < count) {
    const auto size = static_cast<std::uint64_t>(std::min(count - bounds.back(), largest));
    bounds.push_back(bounds.back() + static_cast<std::int64_t>(std::bit_floor(size)));
  }
  return bounds;
}

}  // namespace

ImageModel::Parts::Parts(const Source& its_source, const Json& config)
    : source(its_source),
      family(vision::family_of(model_type(config))),
      preprocessor(read_preprocessor(its_source, config, family)),
      compiled(compile([this](const Tensor& pixels) { return outputs(states(pixels, true), true); },
                       {.inference = true, .cache = PlanCache({.shares_scratch = true})})) {}

StateDict ImageModel::Parts::read_checkpoint() const {
  return renamed(source.weights(), [](const std::string& name) -> std::string {
    constexpr std::string_view wrapper = "timm_model.";
    if (name.ends_with(".position_ids")) return "";
    return name.substr(name.starts_with(wrapper) ? wrapper.size() : 0);
  });
}

void ImageModel::Parts::add_body(const Json& config, bool is_named) {
  const nn::NoInit no_init;
  const std::string_view name = is_named ? family.body : "";
  if (!name.empty()) body_prefix = std::string(name) + '.';
  body = family.add_body(module_at(module, name), config);
  first_parameter = module.parameters()[0];
}

void ImageModel::Parts::load(const StateDict& checkpoint, StateDict rest,
                             const ModelOptions& options) {
  const auto rename = [&](const std::string& name) { return family.name_in_body(name); };
  for (const auto& [name, tensor] : renamed(checkpoint, rename)) {
    const bool is_bare_models = !family.unused.empty() && name.starts_with(family.unused);
    if (is_bare_models && !body_prefix.empty()) continue;
    const bool is_unused = is_bare_models || name == "embeddings.mask_token";
    (is_unused ? unused_weights : rest)[body_prefix + name] = tensor;
  }
  take_weights(module, rest, source, options);
}

void ImageModel::Parts::describe(const std::optional<Labels>& labels) {
  if (family.is_timm()) {
    config_changes = vision::timm_config_changes(labels);
  } else if (labels) {
    config_changes = labels->config_changes();
  }
  const std::string class_name =
      fmt::format("{}{}", family.class_name, labels ? "ForImageClassification" : "Model");
  config_changes["architectures"] = json::Value(json::Array{json::Value(class_name)});
}

Tensor ImageModel::Parts::states(const Tensor& pixels, bool is_inference) const {
  if (pixels.dim() != 4 || !is_floating_point(pixels.dtype())) {
    fail(ErrorKind::shape,
         "expected pixels as floats of [batch, channels, height, width], got {}; `preprocess` "
         "makes one member of such a batch",
         to_string(pixels.spec()));
  }
  return body.states(pixels, is_inference);
}

Tensor ImageModel::Parts::preprocess(const Tensor& image) const {
  return preprocessor(image).to(first_parameter.dtype()).to(first_parameter.device());
}

Tensor ImageModel::Parts::run(const Tensors& images) const {
  const NoGrad no_grad;
  const Device device = first_parameter.device();
  if (images.empty()) return empty({0, output_width}, {first_parameter.dtype(), device});
  // One image keeps a core as busy as a batch does, and its result depends on no other image.
  const bool goes_alone = device.is_cpu() || !preprocessor.has_fixed_size();
  const std::vector<std::int64_t> bounds =
      image_batch_bounds(std::ssize(images), goes_alone ? 1 : images_per_gpu_batch);
  return vision::run_batches(std::ssize(bounds) - 1, device, [&](std::int64_t batch) {
    Tensors pixels(bounds[batch + 1] - bounds[batch]);
    parallel_for(std::ssize(pixels), 1, [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t i = begin; i < end; ++i)
        pixels[i] = preprocessor(images[bounds[batch] + i]);
    });
    return compiled(stack(pixels).to(first_parameter.dtype()).to(device));
  });
}

}  // namespace weft::models
