#include "images/preprocessor.h"

#include <algorithm>
#include <cmath>

#include <weft/ops.h>

#include "fail.h"

namespace weft::models {
namespace {

/// From this size on, the whole image is squeezed into a square, and nothing is cropped.
constexpr std::int64_t least_uncropped_side = 384;

double triangle(double x) { return std::max(1 - std::abs(x), 0.0); }

/// Keys's cubic, with a = -1/2.
double cubic(double x) {
  x = std::abs(x);
  return x < 1 ? (1.5 * x - 2.5) * x * x + 1 : x < 2 ? ((2.5 - 0.5 * x) * x - 4) * x + 2 : 0;
}

/// Resizes one axis of an image to `size` as Pillow does, and keeps the middle `kept` of that. The
/// filter widens as the image shrinks, and the result is rounded to bytes.
Tensor resize_axis(const Tensor& image, int axis, std::int64_t size, std::int64_t kept,
                   bool is_cubic) {
  const double step = static_cast<double>(image.size(axis)) / static_cast<double>(size);
  const double width = std::max(step, 1.0);
  const double reach = (is_cubic ? 2 : 1) * width;
  const std::int64_t margin = (size - kept) / 2;
  Tensors lines;
  for (std::int64_t line = margin; line < margin + kept; ++line) {
    const double centre = (static_cast<double>(line) + 0.5) * step;
    const std::int64_t first = std::max<std::int64_t>(std::llround(centre - reach), 0);
    const std::int64_t last =
        std::min<std::int64_t>(std::llround(centre + reach), image.size(axis));
    std::vector<float> weights;
    for (std::int64_t at = first; at < last; ++at) {
      weights.push_back(static_cast<float>(
          (is_cubic ? cubic : triangle)((static_cast<double>(at) + 0.5 - centre) / width)));
    }
    const Tensor filter = tensor(weights);
    const Tensor window = image.narrow(axis, first, last - first).to(DType::f32).movedim(axis, -1);
    lines.push_back(clamp(matmul(window, filter / sum(filter)) + 0.5, 0, 255).to(DType::u8));
  }
  return stack(lines, axis);
}

Tensor read_channels(const Json& one_or_three) {
  std::vector<float> values;
  for (const Json& each :
       one_or_three.is_list() ? one_or_three.items() : std::vector(3, one_or_three)) {
    values.push_back(static_cast<float>(each.number(0.5)));
  }
  if (values.size() != 3) one_or_three.refuse("and should have a number for each of 3 channels");
  return tensor(values, {3, 1, 1});
}

}  // namespace

Preprocessor::Preprocessor(const Json& config) {
  const Json type = config["image_processor_type"].or_else(config["feature_extractor_type"]);
  if (!type.text("ConvNext").starts_with("ConvNext")) type.refuse_as_unsupported();
  config.require_off({"do_center_crop", "do_pad"});
  if (config["do_resize"].flag(true)) {
    const Json size = config["size"];
    side_ = size.is_object() ? size["shortest_edge"].integer(1, 4096) : size.integer(1, 4096, 384);
    crop_share_ = config["crop_pct"].number(0.875);
    if (crop_share_ < 0.01 || crop_share_ > 1)
      config["crop_pct"].refuse("and should be from 0.01 to 1");
    const double filter = config["resample"].number(3);
    if (filter != 2 && filter != 3)
      config["resample"].refuse_as_unsupported("it has 2, bilinear, and 3, bicubic");
    is_cubic_ = filter == 3;
  }
  if (config["do_rescale"].flag(true)) scale_ = config["rescale_factor"].positive(1.0 / 255);
  const bool normalizes = config["do_normalize"].flag(true);
  mean_ = normalizes ? read_channels(config["image_mean"]) : zeros({});
  deviation_ = normalizes ? read_channels(config["image_std"]) : ones({});
}

Tensor Preprocessor::resized(const Tensor& image) const {
  const auto size_along = [&](int axis) {
    if (side_ >= least_uncropped_side) return side_;
    const auto short_side = static_cast<std::int64_t>(static_cast<double>(side_) / crop_share_);
    return short_side * image.size(axis) / std::min(image.size(0), image.size(1));
  };
  return resize_axis(resize_axis(image, 1, size_along(1), side_, is_cubic_), 0, size_along(0),
                     side_, is_cubic_);
}

Tensor Preprocessor::operator()(const Tensor& image) const {
  if (image.dtype() != DType::u8 || image.dim() != 3 || image.size(2) != 3 || image.numel() == 0) {
    fail(ErrorKind::shape, "expected an image of u8 [height, width, 3], got {}",
         to_string(image.spec()));
  }
  const Tensor host = image.to(Device());
  const Tensor planes = (side_ > 0 ? resized(host) : host).permute({2, 0, 1}).contiguous();
  return (planes.to(DType::f32) * scale_ - mean_) / deviation_;
}

}  // namespace weft::models
