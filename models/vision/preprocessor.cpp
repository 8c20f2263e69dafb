#include "vision/preprocessor.h"

#include <algorithm>
#include <cmath>

#include <weft/ops.h>

#include "fail.h"

namespace weft::models::vision {
namespace {

using Fit = Preprocessor::Fit;
using Colour = std::array<double, 3>;

constexpr std::int64_t max_image_side = 4096;

struct Statistics {
  Colour mean, deviation;
};
constexpr Statistics halves = {{0.5, 0.5, 0.5}, {0.5, 0.5, 0.5}};
constexpr Statistics of_imagenet = {{0.485, 0.456, 0.406}, {0.229, 0.224, 0.225}};
constexpr Statistics of_clip = {{0.48145466, 0.4578275, 0.40821073},
                                {0.26862954, 0.26130258, 0.27577711}};

/// The defaults of one of transformers' image processors.
struct ProcessorClass {
  std::string_view name;
  Filter filter;
  Fit fit;  ///< What a `size` of one number means.
  std::int64_t side;
  bool crops;
  Statistics statistics;
};

constexpr ProcessorClass processor_classes[] = {
    {"ViT", Filter::bilinear, Fit::exact, 224, false, halves},
    {"DeiT", Filter::bicubic, Fit::exact, 256, true, halves},
    {"ConvNext", Filter::bicubic, Fit::shortest_edge, 384, false, halves},
    {"Bit", Filter::bicubic, Fit::shortest_edge, 224, true, of_clip},
    {"CLIP", Filter::bicubic, Fit::shortest_edge, 224, true, of_clip},
};

const ProcessorClass& read_processor_class(const Json& config, std::string_view fallback) {
  const Json type = config["image_processor_type"].or_else(config["feature_extractor_type"]);
  const std::string name = type.text(fallback);
  const std::string stem =
      name.substr(0, std::min(name.find("ImageProcessor"), name.find("FeatureExtractor")));
  const auto* const found = std::ranges::find(processor_classes, stem, &ProcessorClass::name);
  if (found == std::end(processor_classes)) type.refuse_as_unsupported();
  return *found;
}

/// [3, 1, 1], from one number or three.
Tensor read_colour(const Json& given, const Colour& fallback, bool is_divisor) {
  std::vector<double> values(fallback.begin(), fallback.end());
  if (given) {
    values.clear();
    for (const Json& each : given.is_list() ? given.items() : std::vector{given})
      values.push_back(is_divisor ? each.positive() : each.number());
  }
  if (values.size() != 1 && values.size() != 3)
    given.refuse("and should have a number for each of 3 channels");
  return tensor(std::vector<float>(values.begin(), values.end()), {std::ssize(values), 1, 1});
}

Filter read_pillow_filter(const Json& number, Filter fallback) {
  const double code = number.number(static_cast<double>(fallback));
  if (code != 1 && code != 2 && code != 3)
    number.refuse_as_unsupported("it has 1, Lanczos, 2, bilinear, and 3, bicubic");
  return static_cast<Filter>(static_cast<int>(code));
}

Filter read_timm_filter(const Json& name) {
  const std::string text = name.text("bicubic");
  if (text == "bicubic") return Filter::bicubic;
  if (text == "bilinear") return Filter::bilinear;
  if (text == "lanczos") return Filter::lanczos;
  name.refuse_as_unsupported("it has bicubic, bilinear and lanczos");
}

/// The size of which `crop` is the share that `crop_pct` gives.
ImageSize size_before_crop(const ImageSize& crop, const Json& crop_pct) {
  const double share = crop_pct.number(0.875);
  if (share < 0.01 || share > 2) crop_pct.refuse("and should be from 0.01 to 2");
  const auto enlarged = [&](std::int64_t side) {
    return std::max<std::int64_t>(static_cast<std::int64_t>(static_cast<double>(side) / share), 1);
  };
  return {enlarged(crop[0]), enlarged(crop[1])};
}

void read_resizing(Preprocessor& steps, const Json& config, const ProcessorClass& defaults) {
  steps.filter = read_pillow_filter(config["resample"], defaults.filter);
  const Json size = config["size"];
  if (size.is_object()) size.require_off({"longest_edge", "max_height", "max_width"});
  if (size.is_object() && size["shortest_edge"]) {
    steps.fit = Fit::shortest_edge;
    steps.size.fill(size["shortest_edge"].integer(1, max_image_side));
  } else {
    steps.fit = size.is_object() || size.is_list() ? Fit::exact : defaults.fit;
    steps.size = read_image_size(size, defaults.side);
  }
  if (defaults.name != "ConvNext" || steps.fit != Fit::shortest_edge) return;
  // To this class the size is that of a square result. From 384 on, nothing is cropped for it.
  if (steps.size[0] >= 384) {
    steps.fit = Fit::exact;
  } else {
    steps.crop = steps.size;
    steps.size = size_before_crop(steps.size, config["crop_pct"]);
  }
}

ImageSize resized_size(const Preprocessor& steps, const ImageSize& source) {
  if (steps.fit == Fit::none) return source;
  if (steps.fit == Fit::exact) return steps.size;
  if (steps.fit == Fit::shortest_edge) {
    const std::int64_t shorter = std::min(source[0], source[1]);
    return {steps.size[0] * source[0] / shorter, steps.size[0] * source[1] / shorter};
  }
  const auto real = [](std::int64_t side) { return static_cast<double>(side); };
  const double ratio =
      std::min(real(source[0]) / real(steps.size[0]), real(source[1]) / real(steps.size[1]));
  return {std::llrint(real(source[0]) / ratio), std::llrint(real(source[1]) / ratio)};
}

AxisResize centred(const Preprocessor& steps, const ImageSize& resized, std::size_t axis) {
  const std::int64_t kept = steps.crop.value_or(resized)[axis];
  const double margin = static_cast<double>(resized[axis] - kept) / 2;
  // torchvision puts the larger half of a black border after the image.
  const double torchvision_margin = margin < 0 ? std::trunc(margin) : std::rint(margin);
  const double start = steps.rounds_margin_to_even ? torchvision_margin : std::floor(margin);
  return {resized[axis], static_cast<std::int64_t>(start), kept};
}

}  // namespace

ImageSize read_image_size(const Json& size, std::int64_t fallback) {
  if (size.is_list() && size.size() != 2) size.refuse("and should be a height and a width");
  std::vector<Json> sides = size.is_list() ? size.items() : std::vector(2, size);
  if (size.is_object()) sides = {size["height"], size["width"]};
  if (!size) return {fallback, fallback};
  return {sides[0].integer(1, max_image_side), sides[1].integer(1, max_image_side)};
}

Preprocessor Preprocessor::of_transformers(const Json& config, std::string_view default_class) {
  const ProcessorClass& defaults = read_processor_class(config, default_class);
  config.require_off({"do_pad", "use_square_size"});
  Preprocessor steps;
  if (config["do_resize"].flag(true)) read_resizing(steps, config, defaults);
  if (config["do_center_crop"].flag(defaults.crops)) {
    if (steps.crop) config["do_center_crop"].refuse_as_unsupported();
    steps.crop = read_image_size(config["crop_size"], 224);
  }
  if (config["do_rescale"].flag(true)) steps.scale = config["rescale_factor"].positive(1.0 / 255);
  if (config["do_normalize"].flag(true)) {
    steps.mean = read_colour(config["image_mean"], defaults.statistics.mean, false);
    steps.deviation = read_colour(config["image_std"], defaults.statistics.deviation, true);
  }
  return steps;
}

Preprocessor Preprocessor::of_timm(const Json& config) {
  const Json input = config["input_size"];
  if (input && input.size() != 3) input.refuse("and should be channels, a height and a width");
  ImageSize crop = {224, 224};
  for (std::size_t axis = 0; input && axis < 2; ++axis)
    crop[axis] = input.items()[axis + 1].integer(1, max_image_side);
  const std::string mode = config["crop_mode"].text("center");
  if (mode != "center" && mode != "squash")
    config["crop_mode"].refuse_as_unsupported("it has center and squash");

  Preprocessor steps;
  steps.size = size_before_crop(crop, config["crop_pct"]);
  steps.fit = steps.size[0] == steps.size[1] ? Fit::shortest_edge : Fit::cover;
  if (mode == "squash") steps.fit = Fit::exact;
  steps.filter = read_timm_filter(config["interpolation"]);
  steps.crop = crop;
  steps.rounds_margin_to_even = true;
  steps.scale = 1.0 / 255;
  steps.mean = read_colour(config["mean"], of_imagenet.mean, false);
  steps.deviation = read_colour(config["std"], of_imagenet.deviation, true);
  return steps;
}

Tensor Preprocessor::operator()(const Tensor& image) const {
  if (image.dtype() != DType::u8 || image.dim() != 3 || image.size(2) != 3 || image.numel() == 0) {
    fail(ErrorKind::shape, "expected an image of u8 [height, width, 3], got {}",
         to_string(image.spec()));
  }
  const ImageSize resized = resized_size(*this, {image.size(0), image.size(1)});
  const Tensor bytes =
      resize(image.to(Device()), centred(*this, resized, 0), centred(*this, resized, 1), filter);
  const Tensor planes = bytes.permute({2, 0, 1}).contiguous().to(DType::f32) * scale;
  return mean.defined() ? (planes - mean) / deviation : planes;
}

}  // namespace weft::models::vision
