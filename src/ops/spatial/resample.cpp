#include "ops/spatial/resample.h"

#include <algorithm>
#include <cmath>

#include <weft/op.h>

#include "core/arithmetic.h"
#include "core/dtypes.h"
#include "core/enum_names.h"
#include "core/layout.h"
#include "cpu/copy/copy.h"
#include "cpu/pooling/resample.h"
#include "cpu/pooling/sampling.h"
#include "ops/portable/resample.h"
#include "ops/pure_op.h"
#include "ops/spatial/channels_last.h"
#include "ops/spatial/filters.h"
#include "ops/widened.h"

namespace weft {
namespace {

using Method = AxisMap::Method;

void add_nearest(cpu::Filter& filter, const AxisMap& map, std::int64_t output) {
  const double place =
      static_cast<double>(output) + (map.method == Method::nearest_exact ? 0.5 : 0);
  const double position = map.picks_in_f32()
                              ? static_cast<float>(place) * static_cast<float>(map.step)
                              : place * map.step;
  filter.add(std::min(static_cast<std::int64_t>(position), map.inputs - 1), 1);
}

void add_linear(cpu::Filter& filter, double position) {
  position = std::clamp(position, 0.0, static_cast<double>(filter.inputs() - 1));
  const auto below = static_cast<std::int64_t>(position);
  const double fraction = position - static_cast<double>(below);
  filter.add(below, 1 - fraction);
  if (fraction > 0) filter.add(below + 1, fraction);
}

void add_cubic(cpu::Filter& filter, double position) {
  const auto below = static_cast<std::int64_t>(std::floor(position));
  const auto source = [&](std::int64_t tap) {
    return std::clamp<std::int64_t>(tap, 0, filter.inputs() - 1);
  };
  double weight = 0;
  for (std::int64_t tap = below - 1; tap <= below + 2; ++tap) {
    weight += filters::cubic(std::abs(static_cast<double>(tap) - position), cpu::cubic_slope);
    // Taps that read the same end of the axis become one.
    if (tap < below + 2 && source(tap + 1) == source(tap)) continue;
    if (weight != 0) filter.add(source(tap), weight);
    weight = 0;
  }
}

void add_antialiased(cpu::Filter& filter, const AxisMap& map, double position) {
  const auto below = static_cast<std::int64_t>(std::floor(position));
  const std::int64_t reach = map.reach(filters::radius(map.method));
  const std::int64_t begin = std::max<std::int64_t>(below - reach + 1, 0);
  const std::int64_t end = std::min(below + reach + 1, map.inputs);
  const auto weight_of = [&](std::int64_t input) {
    const double distance = std::abs(static_cast<double>(input) - position);
    return filters::antialiasing(map.method, distance / std::max(map.step, 1.0));
  };
  double total = 0;
  for (std::int64_t input = begin; input < end; ++input) total += weight_of(input);
  for (std::int64_t input = begin; input < end; ++input) {
    if (const double weight = weight_of(input); weight != 0) filter.add(input, weight / total);
  }
}

void add_mean(cpu::Filter& filter, std::int64_t begin, std::int64_t end, std::int64_t count) {
  for (std::int64_t i = begin; i < end; ++i) filter.add(i, 1 / static_cast<double>(count));
}

void add_window(cpu::Filter& filter, const AxisMap& map, std::int64_t output) {
  // What hangs over the padding, with `ceil_mode`, never counts.
  const std::int64_t start = output * map.stride - map.padding;
  const std::int64_t padded = std::min(map.kernel, map.inputs + map.padding - start);
  const std::int64_t begin = std::max<std::int64_t>(start, 0);
  const std::int64_t end = std::min(start + padded, map.inputs);
  const std::int64_t count = map.method == Method::padded_mean ? padded : end - begin;
  add_mean(filter, begin, end, map.method == Method::sum ? 1 : count);
}

void add_adaptive_window(cpu::Filter& filter, const AxisMap& map, std::int64_t output) {
  const std::int64_t end = ceil_div(checked_mul(output + 1, map.inputs), map.outputs);
  const std::int64_t begin = output * map.inputs / map.outputs;
  add_mean(filter, begin, end, end - begin);
}

std::int64_t most_taps_per_output(const AxisMap& map) {
  switch (map.method) {
    case Method::identity:
    case Method::nearest:
    case Method::nearest_exact:
      return 1;
    case Method::linear:
      return 2;
    case Method::cubic:
      return 4;
    case Method::antialiased_linear:
    case Method::antialiased_cubic:
    case Method::lanczos:
      return 2 * map.reach(filters::radius(map.method));
    case Method::adaptive_mean:
      return ceil_div(map.inputs, map.outputs) + 1;
    default:
      return std::min(map.kernel, map.inputs);
  }
}

cpu::Filter make_filter(const AxisMap& map, bool transposed) {
  cpu::Filter filter(map.inputs, map.outputs, checked_mul(map.outputs, most_taps_per_output(map)));
  for (std::int64_t output = 0; output < map.outputs; ++output) {
    const double position = map.origin + static_cast<double>(output) * map.step;
    switch (map.method) {
      case Method::identity:
        filter.add(output, 1);
        break;
      case Method::nearest:
      case Method::nearest_exact:
        add_nearest(filter, map, output);
        break;
      case Method::linear:
        add_linear(filter, position);
        break;
      case Method::cubic:
        add_cubic(filter, position);
        break;
      case Method::antialiased_linear:
      case Method::antialiased_cubic:
      case Method::lanczos:
        add_antialiased(filter, map, position);
        break;
      case Method::sum:
      case Method::mean:
      case Method::padded_mean:
        add_window(filter, map, output);
        break;
      case Method::adaptive_mean:
        add_adaptive_window(filter, map, output);
        break;
    }
    filter.end_output();
  }
  if (transposed) return filter.transposed();
  return filter;
}

void describe(OpParameters& list, const AxisMap& map) {
  static constexpr EnumName<Method> methods[] = {{Method::identity, "identity"},
                                                 {Method::nearest, "nearest"},
                                                 {Method::nearest_exact, "nearest_exact"},
                                                 {Method::linear, "linear"},
                                                 {Method::cubic, "cubic"},
                                                 {Method::antialiased_linear, "antialiased_linear"},
                                                 {Method::antialiased_cubic, "antialiased_cubic"},
                                                 {Method::lanczos, "lanczos"},
                                                 {Method::sum, "sum"},
                                                 {Method::mean, "mean"},
                                                 {Method::padded_mean, "padded_mean"},
                                                 {Method::adaptive_mean, "adaptive_mean"}};
  list.push_back({"method", std::string(name_in(methods, map.method))});
  list.push_back({"sizes", Shape{map.inputs, map.outputs}});
  if (map.step != 0) {
    list.push_back({"origin", Scalar(map.origin)});
    list.push_back({"step", Scalar(map.step)});
  } else if (map.kernel > 0) {
    list.push_back({"window", Shape{map.kernel, map.stride, map.padding}});
  }
}

/// The map is linear, so its gradient is its transpose, and that one's gradient is the map again.
struct Resample : PureOp {
  /// The result has its channels last if `model` has.
  Resample(const AxisMap& down, const AxisMap& across, bool adjoint, const Spec& model)
      : rows(down),
        columns(across),
        transposed(adjoint),
        has_channels_last(model.dim() == 4 && is_channels_last(model)) {}

  std::string_view name() const override { return "resample"; }

  OpParameters parameters() const override {
    OpParameters list{{"transposed", Scalar(transposed)}};
    if (has_channels_last) list.push_back({"channels_last", Scalar(true)});
    describe(list, rows);
    describe(list, columns);
    return list;
  }

  Specs outputs(const Specs& in) const override {
    require_floating(in[0]);
    Shape shape = in[0].shape;
    shape[shape.size() - 2] = transposed ? rows.inputs : rows.outputs;
    shape.back() = transposed ? columns.inputs : columns.outputs;
    return {image_spec(in[0].dtype, shape, has_channels_last)};
  }

  std::optional<InputAxes> independent_along(const Specs& in, int axis) const override {
    if (axis >= in[0].dim() - 2) return {};
    return InputAxes{axis};
  }

  Traits traits() const override { return {.pure = true, .sliced_output = true}; }

  std::optional<KnownOp> known_as(const Specs& /*in*/) const override {
    const auto takes_means = [](const AxisMap& map) {
      return map.method != Method::sum && map.method != Method::padded_mean;
    };
    if (transposed || !takes_means(rows) || !takes_means(columns)) return {};
    return KnownOp{KnownOp::Kind::resampling};
  }

  ChannelsLast channels_last(const Specs& in, Positions /*constant*/) const override {
    const bool has_kernel =
        in[0].device.is_cpu() && in[0].dim() == 4 && in[0].size(1) >= cpu::least_resampled_channels;
    return has_kernel ? ChannelsLast::supported : ChannelsLast::unsupported;
  }

  Tensor in_channels_last(const Tensors& in) const override {
    const Tensor image = laid_out(in[0], true);
    return apply(Resample(rows, columns, transposed, image.spec()), {image})[0];
  }

  bool cpu(const Tensors& in, const Tensors& out) const override {
    if (in[0].numel() == 0 || out[0].numel() == 0) {
      cpu::fill(out[0], 0);
      return true;
    }
    const cpu::Filter down = make_filter(rows, transposed);
    const cpu::Filter across = make_filter(columns, transposed);
    if (has_channels_last && in[0].size(1) >= cpu::least_resampled_channels) {
      cpu::resample_channels_last(out[0].movedim(1, -1), in[0].movedim(1, -1).contiguous(), down,
                                  across);
    } else {
      fill_contiguous(
          out[0], [&](const Tensor& to) { cpu::resample(to, in[0].contiguous(), down, across); });
    }
    return true;
  }

  bool portable(const Tensors& in, const Tensors& out) const override {
    if (in[0].numel() == 0 || out[0].numel() == 0) {
      out[0].zero_();
    } else {
      fill_contiguous(out[0], [&](const Tensor& to) {
        portable::resample(to, in[0].contiguous(), rows, columns, transposed);
      });
    }
    return true;
  }

  Saved saved(Positions /*needs*/) const override { return {}; }
  Tensors backward(const Backward& context) const override {
    return apply(Resample(rows, columns, !transposed, context.specs[0]), {context.grads[0]});
  }

  AxisMap rows;
  AxisMap columns;
  bool transposed;
  bool has_channels_last;
};

Tensor resample_planes(const Tensor& x, const AxisMap& rows, const AxisMap& columns) {
  return apply(Resample(rows, columns, false, x.spec()), {x})[0];
}

/// The third axis from the end, with each plane as one row.
Tensor resample_depth(const Tensor& x, const AxisMap& depth) {
  if (depth.method == Method::identity) return x;
  const Tensor flat = x.flatten(-2);
  return resample_planes(flat, depth, AxisMap::identity(flat.size(-1)))
      .unflatten(-1, {x.size(-2), x.size(-1)});
}

double growth_of(const AxisMap& map) {
  return static_cast<double>(map.outputs) / static_cast<double>(map.inputs);
}

}  // namespace

Tensor resample(const Tensor& x, const std::vector<AxisMap>& axes) {
  const AxisMap depth = axes.size() == 3 ? axes[0] : AxisMap();
  const AxisMap rows = axes.size() == 1 ? AxisMap::identity(x.size(-2)) : axes[axes.size() - 2];
  const AxisMap& columns = axes.back();
  // Of the two steps in a volume, the one with the smaller result goes first.
  const bool depth_first =
      axes.size() == 3 && growth_of(depth) < growth_of(rows) * growth_of(columns);
  const Tensor result = depth_first
                            ? resample_planes(resample_depth(widened(x), depth), rows, columns)
                            : resample_depth(resample_planes(widened(x), rows, columns), depth);
  return laid_out(result, is_channels_last(x.spec())).to(x.dtype());
}

}  // namespace weft
