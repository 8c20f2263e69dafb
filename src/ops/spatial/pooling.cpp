// Pooling along one axis is pooling over planes with windows one row high: the channels are rows.

#include <weft/ops/pooling.h>

#include <limits>

#include <weft/op.h>
#include <weft/ops/reduction.h>

#include "core/axes.h"
#include "core/dtypes.h"
#include "core/fail.h"
#include "cpu/pooling/max_pool.h"
#include "ops/portable/max_pool.h"
#include "ops/producer.h"
#include "ops/pure_op.h"
#include "ops/spatial/channels_last.h"
#include "ops/spatial/resample.h"

namespace weft {
namespace {

using cpu::PlaneWindows;
using cpu::PoolWindows;

void check_input(const Tensor& x, int axes) {
  require_computable(x.spec());
  if (x.dim() != axes + 1 && x.dim() != axes + 2) {
    fail(ErrorKind::shape, "expected [batch, channels] or [channels], and {} spatial {}, got {}",
         axes, axes == 1 ? "axis" : "axes", x.spec());
  }
  if (product(x.shape(), x.dim() - axes, x.dim()) == 0) {
    fail(ErrorKind::shape, "the spatial axes must not be empty, got {}", x.spec());
  }
}

/// Completes `windows` with their number.
PoolWindows counted(PoolWindows windows, bool ceil_mode) {
  // The gradient counts taps in 32-bit lanes.
  if (windows.kernel > std::numeric_limits<std::int32_t>::max()) {
    fail(ErrorKind::argument, "kernel_size must be below 2^31, got {}", windows.kernel);
  }
  if (windows.padding > windows.kernel / 2) {
    fail(ErrorKind::argument, "padding must be at most half the kernel size {}, got {}",
         windows.kernel, windows.padding);
  }
  const std::int64_t extent = checked_add(checked_mul(windows.kernel - 1, windows.dilation), 1);
  const std::int64_t padded = checked_add(windows.input, 2 * windows.padding);
  // No position that a kernel computes, even one step past a window, exceeds this sum.
  checked_add(checked_add(padded, extent), windows.dilation);
  const std::int64_t room = checked_add(padded - extent, ceil_mode ? windows.stride - 1 : 0);
  if (room < 0) {
    fail(ErrorKind::shape, "a window of {} is larger than the input's size {} with padding {}",
         extent, windows.input, windows.padding);
  }
  windows.count = room / windows.stride + 1;
  // The last window must start before the trailing padding.
  if ((windows.count - 1) * windows.stride >= windows.input + windows.padding) --windows.count;
  return windows;
}

PlaneWindows make_windows(const Tensor& x, int axes, const Ints& kernel_size,
                          const MaxPoolOptions& options) {
  check_input(x, axes);
  const Shape kernel = per_axis(kernel_size, axes, 1, "kernel_size");
  const Shape stride =
      options.stride.empty() ? kernel : per_axis(options.stride, axes, 1, "stride");
  const Shape padding = per_axis(options.padding, axes, 0, "padding");
  const Shape dilation = per_axis(options.dilation, axes, 1, "dilation");
  const auto along = [&](int axis) {
    return counted({.input = x.size(axis - axes),
                    .kernel = kernel[axis],
                    .stride = stride[axis],
                    .padding = padding[axis],
                    .dilation = dilation[axis]},
                   options.ceil_mode);
  };
  return {.rows = axes == 2 ? along(0) : PoolWindows{.input = x.size(-2), .count = x.size(-2)},
          .columns = along(axes - 1)};
}

/// What the ops on windows share. Their first input is x, in a compute dtype.
template <class Base = PureOp>
struct WindowOp : Base {
  explicit WindowOp(const PlaneWindows& plane_windows) : windows(plane_windows) {}

  Traits traits() const override {
    Traits all_contiguous = Base::traits();
    all_contiguous.contiguous = Positions::all();
    return all_contiguous;
  }
  Saved saved(Positions /*needs*/) const override { return {.inputs = {0}}; }

  OpParameters parameters() const override {
    const auto both = [&](std::int64_t PoolWindows::* field) {
      return Shape{windows.rows.*field, windows.columns.*field};
    };
    return {{"kernel_size", both(&PoolWindows::kernel)},
            {"stride", both(&PoolWindows::stride)},
            {"padding", both(&PoolWindows::padding)},
            {"dilation", both(&PoolWindows::dilation)},
            {"output_size", both(&PoolWindows::count)}};
  }

  /// One element for each window of `x`.
  Spec pooled(const Spec& x) const {
    Shape shape = x.shape;
    shape[shape.size() - 2] = windows.rows.count;
    shape.back() = windows.columns.count;
    return {x.dtype, shape};
  }

  PlaneWindows windows;
};

enum class Unpooling : std::uint8_t { scatter, gather };

/// Max pooling's gradient, and the gradient of that. It takes x and a tensor of values. One way it
/// scatters a value for each window to the place of that window's maximum in x, and the other way
/// it gathers from those places. Small changes to x move no maximum, so x gets no gradient.
struct MaxUnpool : WindowOp<Producer> {
  MaxUnpool(const PlaneWindows& plane_windows, Unpooling way)
      : WindowOp(plane_windows), scatters(way == Unpooling::scatter) {}

  std::string_view name() const override {
    return scatters ? "max_pool_backward" : "max_pool_double_backward";
  }
  Specs outputs(const Specs& in) const override {
    return {scatters ? in[0].contiguous() : pooled(in[0])};
  }

  bool produce(const Tensors& in, const Tensors& out,
               const cpu::Epilogue* epilogue) const override {
    const auto kernel = scatters ? cpu::send_to_winners : cpu::take_from_winners;
    if (out[0].numel() > 0) kernel(out[0], in[0], in[1], windows, epilogue);
    return true;
  }

  bool portable(const Tensors& in, const Tensors& out) const override {
    const auto kernel = scatters ? portable::send_to_winners : portable::take_from_winners;
    if (out[0].numel() > 0) kernel(out[0], in[0], in[1], windows);
    return true;
  }

  Tensors backward(const Backward& context) const override {
    const MaxUnpool back(windows, scatters ? Unpooling::gather : Unpooling::scatter);
    return {Tensor(), apply(back, {context.in[0], context.grads[0]})[0]};
  }

  bool scatters;
};

struct MaxPool : WindowOp<> {
  using WindowOp::WindowOp;

  std::string_view name() const override { return "max_pool"; }
  Specs outputs(const Specs& in) const override { return {pooled(in[0])}; }

  std::optional<InputAxes> independent_along(const Specs& in, int axis) const override {
    if (axis >= in[0].dim() - 2) return {};
    return InputAxes{axis};
  }

  ChannelsLast channels_last(const Specs& in, Positions /*constant*/) const override {
    return can_pool_channels_last(in[0]) ? ChannelsLast::supported : ChannelsLast::unsupported;
  }

  Tensor in_channels_last(const Tensors& in) const override {
    const auto along = [](const PoolWindows& each) {
      return cpu::ConvAxis{each.input,  each.count,   each.kernel,
                           each.stride, each.padding, each.dilation};
    };
    return pool_channels_last({.batch = in[0].size(0),
                               .groups = in[0].size(1),
                               .y = along(windows.rows),
                               .x = along(windows.columns)},
                              in[0]);
  }

  bool cpu(const Tensors& in, const Tensors& out) const override {
    if (out[0].numel() > 0) cpu::max_pool(out[0], in[0], windows);
    return true;
  }

  bool portable(const Tensors& in, const Tensors& out) const override {
    if (out[0].numel() > 0) portable::max_pool(out[0], in[0], windows);
    return true;
  }

  Tensors backward(const Backward& context) const override {
    return apply(MaxUnpool(windows, Unpooling::scatter), {context.in[0], context.grads[0]});
  }
};

Tensor max_pool(const Tensor& x, int axes, const Ints& kernel_size, const MaxPoolOptions& options) {
  const MaxPool op(make_windows(x, axes, kernel_size, options));
  if (x.dtype() == DType::boolean) fail(ErrorKind::dtype, "expected numbers, got {}", x.spec());
  return apply(op, {x.to(compute_dtype(x.dtype())).contiguous()})[0].to(x.dtype());
}

Tensor avg_pool(const Tensor& x, int axes, const Ints& kernel_size, const AvgPoolOptions& options) {
  const PlaneWindows windows = make_windows(
      x, axes, kernel_size,
      {.stride = options.stride, .padding = options.padding, .ceil_mode = options.ceil_mode});
  const auto averaging = [&](const PoolWindows& axis) {
    return AxisMap{
        .method = options.count_include_pad ? AxisMap::Method::padded_mean : AxisMap::Method::mean,
        .inputs = axis.input,
        .outputs = axis.count,
        .kernel = axis.kernel,
        .stride = axis.stride,
        .padding = axis.padding};
  };
  return resample(x, averaging(windows.rows), averaging(windows.columns));
}

Tensor adaptive_avg_pool(const Tensor& x, int axes, const Ints& output_size) {
  check_input(x, axes);
  require_floating(x.spec());
  const Shape sizes = per_axis(output_size, axes, 0, "output_size");
  // One window over everything is a reduction, whose kernel suits long sums better.
  if (sizes == Shape(axes, 1)) {
    return mean(x, axes == 1 ? Ints(-1) : Ints{-2, -1}, {.keepdim = true});
  }
  const auto along = [&](int axis) {
    return AxisMap{.method = AxisMap::Method::adaptive_mean,
                   .inputs = x.size(axis - axes),
                   .outputs = sizes[axis]};
  };
  return resample(x, axes == 2 ? along(0) : AxisMap::identity(x.size(-2)), along(axes - 1));
}

}  // namespace

Tensor max_pool1d(const Tensor& x, const Ints& kernel_size, const MaxPoolOptions& options) {
  const OpScope scope("max_pool1d");
  return max_pool(x, 1, kernel_size, options);
}

Tensor max_pool2d(const Tensor& x, const Ints& kernel_size, const MaxPoolOptions& options) {
  const OpScope scope("max_pool2d");
  return max_pool(x, 2, kernel_size, options);
}

Tensor avg_pool1d(const Tensor& x, const Ints& kernel_size, const AvgPoolOptions& options) {
  const OpScope scope("avg_pool1d");
  return avg_pool(x, 1, kernel_size, options);
}

Tensor avg_pool2d(const Tensor& x, const Ints& kernel_size, const AvgPoolOptions& options) {
  const OpScope scope("avg_pool2d");
  return avg_pool(x, 2, kernel_size, options);
}

Tensor adaptive_avg_pool1d(const Tensor& x, const Ints& output_size) {
  const OpScope scope("adaptive_avg_pool1d");
  return adaptive_avg_pool(x, 1, output_size);
}

Tensor adaptive_avg_pool2d(const Tensor& x, const Ints& output_size) {
  const OpScope scope("adaptive_avg_pool2d");
  return adaptive_avg_pool(x, 2, output_size);
}

}  // namespace weft
