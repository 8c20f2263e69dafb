#include "ops/spatial/resample.h"

#include <algorithm>

#include <weft/op.h>

#include "core/arithmetic.h"
#include "core/dtypes.h"
#include "core/enum_names.h"
#include "cpu/copy/copy.h"
#include "cpu/pooling/resample.h"
#include "ops/portable/resample.h"
#include "ops/pure_op.h"
#include "ops/widened.h"

namespace weft {
namespace {

using Method = AxisMap::Method;

void add_nearest(cpu::Filter& filter, const AxisMap& map, std::int64_t output) {
  // Rounding decides a position that is whole on paper. PyTorch works in f32, and a model that was
  // trained there expects its choice. Past 2^24, f32 would skip elements.
  const double position = std::max(map.inputs, map.outputs) <= 1 << 24
                              ? static_cast<float>(output) * static_cast<float>(map.step)
                              : static_cast<double>(output) * map.step;
  filter.add(std::min(static_cast<std::int64_t>(position), map.inputs - 1), 1);
}

void add_linear(cpu::Filter& filter, double position) {
  position = std::clamp(position, 0.0, static_cast<double>(filter.inputs() - 1));
  const auto below = static_cast<std::int64_t>(position);
  const double fraction = position - static_cast<double>(below);
  filter.add(below, 1 - fraction);
  if (fraction > 0) filter.add(below + 1, fraction);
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
  add_mean(filter, begin, end, map.method == Method::padded_mean ? padded : end - begin);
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
      return 1;
    case Method::linear:
      return 2;
    case Method::adaptive_mean:
      return ceil_div(map.inputs, map.outputs) + 1;
    default:
      return std::min(map.kernel, map.inputs);
  }
}

cpu::Filter make_filter(const AxisMap& map, bool transposed) {
  cpu::Filter filter(map.inputs, map.outputs, checked_mul(map.outputs, most_taps_per_output(map)));
  for (std::int64_t output = 0; output < map.outputs; ++output) {
    switch (map.method) {
      case Method::identity:
        filter.add(output, 1);
        break;
      case Method::nearest:
        add_nearest(filter, map, output);
        break;
      case Method::linear:
        add_linear(filter, map.origin + static_cast<double>(output) * map.step);
        break;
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
  static constexpr EnumName<Method> methods[] = {
      {Method::identity, "identity"},       {Method::nearest, "nearest"},
      {Method::linear, "linear"},           {Method::mean, "mean"},
      {Method::padded_mean, "padded_mean"}, {Method::adaptive_mean, "adaptive_mean"}};
  list.push_back({"method", std::string(name_in(methods, map.method))});
  list.push_back({"sizes", Shape{map.inputs, map.outputs}});
  if (map.method == Method::nearest || map.method == Method::linear) {
    list.push_back({"origin", Scalar(map.origin)});
    list.push_back({"step", Scalar(map.step)});
  } else if (map.kernel > 0) {
    list.push_back({"window", Shape{map.kernel, map.stride, map.padding}});
  }
}

/// The map is linear, so its gradient is its transpose, and that one's gradient is the map again.
struct Resample : PureOp {
  Resample(const AxisMap& down, const AxisMap& across, bool adjoint)
      : rows(down), columns(across), transposed(adjoint) {}

  std::string_view name() const override { return "resample"; }
  Traits traits() const override { return {.contiguous = {0}, .pure = true}; }

  OpParameters parameters() const override {
    OpParameters list{{"transposed", Scalar(transposed)}};
    describe(list, rows);
    describe(list, columns);
    return list;
  }

  Specs outputs(const Specs& in) const override {
    require_floating(in[0]);
    Shape shape = in[0].shape;
    shape[shape.size() - 2] = transposed ? rows.inputs : rows.outputs;
    shape.back() = transposed ? columns.inputs : columns.outputs;
    return {Spec(in[0].dtype, shape)};
  }

  std::optional<InputAxes> independent_along(const Specs& in, int axis) const override {
    if (axis >= in[0].dim() - 2) return {};
    return InputAxes{axis};
  }

  bool cpu(const Tensors& in, const Tensors& out) const override {
    if (in[0].numel() == 0 || out[0].numel() == 0) {
      cpu::fill(out[0], 0);
    } else {
      cpu::resample(out[0], in[0], make_filter(rows, transposed), make_filter(columns, transposed));
    }
    return true;
  }

  bool portable(const Tensors& in, const Tensors& out) const override {
    if (in[0].numel() == 0 || out[0].numel() == 0) {
      out[0].zero_();
    } else {
      portable::resample(out[0], in[0], rows, columns, transposed);
    }
    return true;
  }

  Saved saved(Positions /*needs*/) const override { return {}; }
  Tensors backward(const Backward& context) const override {
    return apply(Resample(rows, columns, !transposed), {context.grads[0]});
  }

  AxisMap rows;
  AxisMap columns;
  bool transposed;
};

}  // namespace

Tensor resample(const Tensor& x, const AxisMap& rows, const AxisMap& columns) {
  return apply(Resample(rows, columns, false), {widened(x)})[0].to(x.dtype());
}

}  // namespace weft
