// Resizing and sampling. Resizing acts on one axis after another: the host finds each output's
// taps, and the device gathers and sums them. The usual cases go to `interpolate` instead.

#include <algorithm>
#include <cmath>

#include "ops/definitions.h"

namespace weft::onnx {
namespace {

struct ResizedAxis {
  bool is_unchanged() const { return inputs == outputs && scale == 1 && start == 0 && end == 1; }

  std::int64_t inputs;
  std::int64_t outputs;
  double scale = 1;
  // The region of interest.
  double start = 0;
  double end = 1;
};

using ResizedAxes = SmallVector<ResizedAxis, max_rank>;

class Resizer {
 public:
  explicit Resizer(NodeReader& node) : is_old_(node.version() < 11) {
    mode_ = node.choice("mode", {"nearest", "linear", "cubic", "bilinear"});
    if (mode_ == "bilinear") mode_ = "linear";
    if (is_old_) return;
    transform_ =
        node.choice("coordinate_transformation_mode",
                    {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                     "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"});
    rounding_ =
        node.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"});
    slope_ = node.number("cubic_coeff_a", -0.75);
    excludes_outside_ = node.flag("exclude_outside");
    extrapolation_ = node.number("extrapolation_value", 0);
    antialiases_ = node.flag("antialias");
  }

  bool crops() const { return transform_ == "tf_crop_and_resize"; }

  Tensor resize(const Call& call, const ResizedAxes& axes) const {
    Tensor x = call[0];
    const DType dtype = x.dtype();
    if (const Tensor result = by_interpolate(x, axes); result.defined()) return result;
    const bool blends = mode_ != "nearest";
    if (blends) x = is_floating_point(dtype) ? widened(x) : x.to(DType::f32);
    for (int axis = x.dim() - 1; axis >= 0; --axis) {
      if (!axes[axis].is_unchanged()) x = resize_axis(call, x, axis, axes[axis]);
    }
    if (!blends || is_floating_point(dtype)) return x.to(dtype);
    if (size_of(dtype) > 1) return round(x).to(dtype);
    return (is_unsigned(dtype) ? clamp(round(x), 0, 255) : clamp(round(x), -128, 127)).to(dtype);
  }

 private:
  /// Where an output lies among the inputs.
  double position(const ResizedAxis& axis, std::int64_t output) const {
    const auto place = static_cast<double>(output);
    const auto inputs = static_cast<double>(axis.inputs);
    const double width = axis.scale * inputs;  // Before it was rounded down.
    if (transform_ == "asymmetric") return place / axis.scale;
    if (transform_ == "tf_half_pixel_for_nn") return (place + 0.5) / axis.scale;
    if (transform_ == "align_corners")
      return axis.outputs == 1 ? 0 : place * (inputs - 1) / static_cast<double>(axis.outputs - 1);
    if (crops()) {
      const double share = axis.outputs == 1 ? 0.5 : place / static_cast<double>(axis.outputs - 1);
      return (axis.start + share * (axis.end - axis.start)) * (inputs - 1);
    }
    if (transform_ == "pytorch_half_pixel" && axis.outputs == 1) return 0;
    const double centered = (place + 0.5) / axis.scale - 0.5;
    if (transform_ != "half_pixel_symmetric") return centered;
    return centered + inputs / 2 * (1 - static_cast<double>(axis.outputs) / width);
  }

  std::int64_t nearest(const ResizedAxis& axis, std::int64_t output) const {
    // Scales are f32, so in more bits a position that is whole on paper may fall just short.
    const double exact = position(axis, output);
    const double place = std::abs(exact) < 0x1p22 ? static_cast<float>(exact) : exact;
    double rounded = std::floor(place);
    if (rounding_ == "ceil" || (is_old_ && axis.scale < 1)) rounded = std::ceil(place);
    if (rounding_ == "round_prefer_floor") rounded = std::ceil(place - 0.5);
    if (rounding_ == "round_prefer_ceil") rounded = std::floor(place + 0.5);
    return clamped(rounded, axis);
  }

  static std::int64_t clamped(double place, const ResizedAxis& axis) {
    return place > 0
               ? static_cast<std::int64_t>(std::min(place, static_cast<double>(axis.inputs - 1)))
               : 0;
  }

  double filter(double distance) const {
    if (mode_ == "linear") return std::max(1 - distance, 0.0);
    if (distance <= 1) return ((slope_ + 2) * distance - (slope_ + 3)) * distance * distance + 1;
    return distance < 2 ? slope_ * (distance - 1) * (distance - 2) * (distance - 2) : 0;
  }

  Tensor resize_axis(const Call& call, const Tensor& x, int dim, const ResizedAxis& axis) const {
    if (axis.outputs == 0) return x.narrow(dim, 0, 0);
    const double stretch = antialiases_ ? std::max(1 / axis.scale, 1.0) : 1;
    const auto radius = static_cast<std::int64_t>(std::ceil((mode_ == "cubic" ? 2 : 1) * stretch));
    const std::int64_t taps = mode_ == "nearest" ? 1 : 2 * radius;
    if (axis.inputs == 0 || axis.outputs > (std::int64_t{1} << 27) / taps)
      fail(ErrorKind::shape, "an axis of {} cannot be resized to {}", axis.inputs, axis.outputs);
    std::vector<std::int64_t> sources;
    std::vector<double> weights;
    std::vector<std::int64_t> is_outside;
    for (std::int64_t output = 0; output < axis.outputs; ++output) {
      const double place = position(axis, output);
      if (crops())
        is_outside.push_back(place < 0 || place > static_cast<double>(axis.inputs - 1) ? 1 : 0);
      if (mode_ == "nearest") {
        sources.push_back(nearest(axis, output));
        continue;
      }
      double total = 0;
      for (std::int64_t tap = 0; tap < taps; ++tap) {
        const double source = std::floor(place) + static_cast<double>(tap + 1 - radius);
        sources.push_back(clamped(source, axis));
        const bool counts = !excludes_outside_ || static_cast<double>(sources.back()) == source;
        total += weights.emplace_back(counts ? filter(std::abs(source - place) / stretch) : 0);
      }
      for (double& weight : std::span(weights).last(taps)) weight /= total == 0 ? 1 : total;
    }
    Tensor y = index_select(x, dim, call.constant(sources));
    if (!weights.empty()) {
      y = y * along_axis(call.constant(weights, x.dtype()), dim, x.dim());
      y = sum(y.unflatten(dim, {axis.outputs, taps}), dim + 1);
    }
    if (!crops()) return y;
    return where(along_axis(call.constant(is_outside), dim, x.dim()) != 0, extrapolation_, y);
  }

  /// Whether `interpolate`, given the size, picks the same inputs.
  bool has_usual_neighbours(const ResizedAxis& axis) const {
    const float step = static_cast<float>(axis.inputs) / static_cast<float>(axis.outputs);
    for (std::int64_t output = 0; output < axis.outputs; ++output) {
      if (nearest(axis, output) != clamped(std::floor(static_cast<float>(output) * step), axis))
        return false;
    }
    return true;
  }

  /// Undefined if it would compute something else.
  Tensor by_interpolate(const Tensor& x, const ResizedAxes& axes) const {
    if (!is_floating_point(x.dtype()) || x.dim() < 3 || x.dim() > 5 || x.numel() == 0 || crops() ||
        !axes[0].is_unchanged() || !axes[1].is_unchanged()) {
      return {};
    }
    InterpolateOptions options;
    for (const ResizedAxis& axis : std::span(axes).subspan(2)) {
      options.size.push_back(axis.outputs);
      const double width = axis.scale * static_cast<double>(axis.inputs);
      const bool is_whole = std::abs(width - static_cast<double>(axis.outputs)) <= 1e-12 * width;
      if (axis.outputs < 2 || axis.outputs > 1 << 22 || axis.inputs > 1 << 22 ||
          !(mode_ == "nearest" ? has_usual_neighbours(axis) : is_whole)) {
        return {};
      }
    }
    if (mode_ == "nearest") return interpolate(x, options);
    const bool is_cubic = mode_ == "cubic";
    if (antialiases_ || transform_ == "asymmetric" || transform_ == "tf_half_pixel_for_nn" ||
        (is_cubic && (x.dim() != 4 || slope_ != -0.75 || excludes_outside_))) {
      return {};
    }
    using enum InterpolateMode;
    options.mode = is_cubic ? bicubic : std::array{linear, bilinear, trilinear}[x.dim() - 3];
    options.align_corners = transform_ == "align_corners";
    return interpolate(x, options);
  }

  bool is_old_;
  std::string_view mode_;
  std::string_view transform_ = "asymmetric";
  std::string_view rounding_ = "floor";
  double slope_ = -0.75;
  bool excludes_outside_ = false;
  double extrapolation_ = 0;
  bool antialiases_ = false;
};

ResizedAxes unchanged_axes(const Spec& x) {
  ResizedAxes axes;
  for (const std::int64_t size : x.shape) axes.push_back({size, size});
  return axes;
}

void set_scales(ResizedAxes& axes, const Shape& named, const std::vector<double>& scales) {
  if (scales.size() != named.size())
    fail(ErrorKind::shape, "expected {} scales or sizes, got {}", named.size(), scales.size());
  for (std::size_t i = 0; i < named.size(); ++i) {
    ResizedAxis& axis = axes[named[i]];
    const float size = static_cast<float>(scales[i]) * static_cast<float>(axis.inputs);
    if (!(scales[i] > 0 && size < 0x1p48F)) fail(ErrorKind::argument, "a scale is {}", scales[i]);
    axis.scale = scales[i];
    if (axis.scale != 1) axis.outputs = static_cast<std::int64_t>(size);
  }
}

void set_sizes(ResizedAxes& axes, const Shape& named, const Shape& sizes, std::string_view policy) {
  if (sizes.size() != named.size() || std::ranges::min(sizes) < 0 ||
      std::ranges::max(sizes) >> 31 != 0)
    fail(ErrorKind::shape, "expected {} sizes, got {}", named.size(), sizes);
  std::vector<double> scales;
  for (std::size_t i = 0; i < named.size(); ++i) {
    ResizedAxis& axis = axes[named[i]];
    axis.outputs = sizes[i];
    if (axis.inputs > 0)
      axis.scale = static_cast<double>(sizes[i]) / static_cast<double>(axis.inputs);
    scales.push_back(axis.scale);
  }
  for (std::size_t i = 0; i < named.size() && policy != "stretch"; ++i) {
    ResizedAxis& axis = axes[named[i]];
    axis.scale = policy == "not_larger" ? std::ranges::min(scales) : std::ranges::max(scales);
    axis.outputs = std::llround(axis.scale * static_cast<double>(axis.inputs));
  }
}

NodeFunction resize_by_scales(NodeReader& node) {
  const std::vector<double> stated =
      node.has_input(1) ? std::vector<double>() : node.numbers("scales");
  return [=, resizer = Resizer(node)](const Call& call) {
    ResizedAxes axes = unchanged_axes(call.spec(0));
    set_scales(axes, axes_between(0, call.spec(0).dim()), call.has(1) ? call.numbers(1) : stated);
    return resizer.resize(call, axes);
  };
}

NodeFunction resize(NodeReader& node) {
  if (node.version() < 11) return resize_by_scales(node);
  return [resizer = Resizer(node), given = node.integers("axes"),
          policy = node.choice("keep_aspect_ratio_policy",
                               {"stretch", "not_larger", "not_smaller"})](const Call& call) {
    const int rank = call.spec(0).dim();
    Shape named = given.empty() ? axes_between(0, rank) : given;
    for (std::int64_t& axis : named) axis = checked_axis(axis, rank);
    ResizedAxes axes = unchanged_axes(call.spec(0));
    if (call.has(3) && call.spec(3).numel() > 0) {
      set_sizes(axes, named, call.integers(3), policy);
    } else {
      set_scales(axes, named, call.numbers(2));
    }
    const std::vector<double> region = resizer.crops() ? call.numbers(1) : std::vector<double>();
    if (resizer.crops() && region.size() != 2 * named.size())
      fail(ErrorKind::shape, "its region must have {} values, got {}", 2 * named.size(),
           region.size());
    for (std::size_t i = 0; i < region.size() / 2; ++i) {
      axes[named[i]].start = region[i];
      axes[named[i]].end = region[named.size() + i];
    }
    return resizer.resize(call, axes);
  };
}

NodeFunction sample_grid(NodeReader& node) {
  const std::string_view mode =
      node.choice("mode", {"linear", "bilinear", "nearest", "cubic", "bicubic"});
  const std::string_view padding = node.choice("padding_mode", {"zeros", "border", "reflection"});
  GridSampleOptions options{.align_corners = node.flag("align_corners")};
  if (mode == "nearest") options.mode = GridSampleMode::nearest;
  if (mode.ends_with("cubic")) options.mode = GridSampleMode::bicubic;
  if (padding == "border") options.padding_mode = GridPadding::border;
  if (padding == "reflection") options.padding_mode = GridPadding::reflection;
  return [=](const Call& call) {
    const Tensor grid = widened(call[1]);
    const DType dtype = call.spec(0).dtype == DType::f64 ? DType::f64 : grid.dtype();
    if (call.spec(0).dim() != 3)
      return grid_sample(call[0].to(dtype), grid.to(dtype), options).to(call.spec(0).dtype);
    // A line is an image of one row, which is sampled in its middle.
    return grid_sample(call[0].to(dtype).unsqueeze(2), pad(grid.to(dtype), {0, 1}).unsqueeze(1),
                       options)
        .squeeze(2)
        .to(call.spec(0).dtype);
  };
}

NodeFunction make_grid(NodeReader& node) {
  return [options = AffineGridOptions{node.flag("align_corners")}](const Call& call) {
    return affine_grid(call[0], call.integers(1), options);
  };
}

}  // namespace

Definitions resizing_ops() {
  return {
      {"AffineGrid", make_grid, 2, 2, {{1}, OpKind::filling}},
      {"GridSample", sample_grid, 2, 2},
      {"Resize", resize, 2, 4, {{1, 2, 3}, OpKind::filling}},
      {"Upsample", resize_by_scales, 1, 2, {{1}, OpKind::filling}},
      {"com.microsoft::GridSample", sample_grid, 2, 2},
  };
}

}  // namespace weft::onnx
