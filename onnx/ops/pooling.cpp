#include "ops/pooling.h"

#include <algorithm>

#include "ops/shapes.h"
#include "ops/windows.h"

namespace weft::onnx {
namespace {

/// Whether weft's own padding gives these windows: it is even, and at most half of the kernel.
bool has_plain_padding(const Windows& windows) {
  if (windows.axes() > 3)
    fail(ErrorKind::unsupported, "it has {} spatial axes, and the most are 3", windows.axes());
  for (int i = 0; i < windows.axes(); ++i) {
    const std::int64_t slack = windows.inputs[i] + 2 * windows.before[i] - windows.reach(i);
    if (2 * windows.before[i] > windows.kernel[i] || slack < 0 ||
        slack / windows.strides[i] + 1 != windows.outputs[i]) {
      return false;
    }
  }
  return true;
}

Tensor window_maxima(const Tensor& x, const Windows& windows) {
  constexpr std::array functions = {max_pool1d, max_pool2d, max_pool3d};
  const bool is_plain = has_plain_padding(windows);
  return functions[windows.axes() - 1](
      is_plain ? x : padded(x, windows.before, windows.overhang(), -infinity), windows.kernel,
      {windows.strides, is_plain ? Ints(windows.before) : Ints(0), windows.dilations});
}

/// The position of each window's first maximum in the whole flattened tensor.
Tensor winning_positions(const Tensor& x, const Tensor& maxima, const Windows& windows,
                         bool is_column_major) {
  const int axes = windows.axes();
  const std::int64_t pixels = count_between(windows.inputs, 0, axes);
  Tensor numbers = arange(pixels, {.device = x.device()});
  Ints reversed = axes_between(0, axes);
  std::ranges::reverse(reversed);
  Shape sizes = windows.inputs;
  std::ranges::reverse(sizes);
  numbers = is_column_major ? numbers.view(sizes).permute(reversed) : numbers.view(windows.inputs);
  const Tensor positions = windows.unfold(numbers, -1).flatten(axes);
  const Tensor taps = windows.unfold(x.detach(), 0).flatten(2 + axes);
  const Tensor wins = ((taps == maxima.unsqueeze(-1)) | isnan(taps)) & (positions >= 0);
  const Tensor planes = arange(x.size(0) * x.size(1), {.device = x.device()}) * pixels;
  return gather(positions.expand(taps.shape()), -1, argmax(wins, -1, {true})).squeeze(-1) +
         along_axis(planes, 1, x.dim()).unflatten(0, {x.size(0), x.size(1)});
}

NodeFunction max_pool(NodeReader& node) {
  return [attributes = WindowAttributes(node), rounds_up = node.flag("ceil_mode"),
          is_column_major = node.flag("storage_order")](const Call& call) {
    const Tensor x = is_integer(call.spec(0).dtype) ? call[0].to(DType::f32) : call[0];
    const Windows windows = attributes.over(spatial_sizes(x), {}, rounds_up);
    const Tensor maxima = window_maxima(x, windows);
    return Tensors{
        maxima.to(call.spec(0).dtype),
        call.wants(1) ? winning_positions(x, maxima, windows, is_column_major) : Tensor()};
  };
}

Tensor window_sums(const Tensor& x, const Windows& windows) {
  return sum(windows.unfold(x, 0), axes_between(-windows.axes(), 0));
}

Tensor window_means(const Tensor& x, const Windows& windows, bool counts_padding) {
  const bool is_dense = std::ranges::count(windows.dilations, 1) == windows.axes();
  if (has_plain_padding(windows) && is_dense &&
      (!counts_padding || windows.before == windows.after)) {
    constexpr std::array functions = {avg_pool1d, avg_pool2d, avg_pool3d};
    return functions[windows.axes() - 1](x, windows.kernel,
                                         {windows.strides, windows.before, false, counts_padding});
  }
  // After rounding up, a window may hang over the padding. For PyTorch, whose exports need it so,
  // that part does not count. It has no dilations, and with those the standard's tests count it.
  const Shape after = is_dense ? windows.after : windows.overhang();
  Windows counted = windows;
  for (int i = 0; counts_padding && i < windows.axes(); ++i)
    counted.inputs[i] += std::exchange(counted.before[i], 0) + after[i];
  const Tensor wide = widened(x);
  return (window_sums(wide, windows) / window_sums(new_ones(wide, counted.inputs), counted))
      .to(x.dtype());
}

NodeFunction average_pool(NodeReader& node) {
  return [pool = average_pooling(node)](const Call& call) { return pool(call[0]); };
}

NodeFunction lp_pool(NodeReader& node) {
  return [attributes = WindowAttributes(node), rounds_up = node.flag("ceil_mode"),
          order = static_cast<double>(node.count("p", 1, 2))](const Call& call) {
    const Tensor x = widened(call[0]);
    const Windows windows = attributes.over(spatial_sizes(x), {}, rounds_up);
    return pow(window_sums(pow(abs(x), order), windows), 1 / order).to(call.spec(0).dtype);
  };
}

Tensor global_maximum(const Tensor& x) {
  require_rank(x, 2, max_rank, "the input");
  return x.dim() == 2 ? x : amax(x, axes_between(2, x.dim()), {true});
}

NodeFunction global_lp_pool(NodeReader& node) {
  return [order = static_cast<double>(node.count("p", 1, 2))](const Call& call) {
    const Tensor x = call[0];
    require_rank(x, 2, max_rank, "the input");
    return x.dim() == 2 ? abs(x) : vector_norm(x, axes_between(2, x.dim()), {order, true});
  };
}

NodeFunction max_unpool(NodeReader& node) {
  return [attributes = WindowAttributes(node)](const Call& call) {
    const Tensor x = call[0];
    const Windows windows = attributes.as_stated(spatial_sizes(x));
    Shape shape = x.shape();
    for (int i = 0; i < windows.axes(); ++i) {
      shape[i + 2] = (shape[i + 2] - 1) * windows.strides[i] + windows.reach(i) -
                     windows.before[i] - windows.after[i];
    }
    if (call.has(2)) shape = call.integers(2);
    if (call.spec(1).shape != x.shape())
      fail(ErrorKind::shape, "the indices {} do not go with {}", call.spec(1), x.spec());
    return scatter(new_zeros(x, shape).flatten(), 0, call[1].flatten(), x.flatten()).view(shape);
  };
}

}  // namespace

std::function<Tensor(const Tensor&)> average_pooling(NodeReader& node) {
  return [attributes = WindowAttributes(node), rounds_up = node.flag("ceil_mode"),
          counts_padding = node.flag("count_include_pad")](const Tensor& x) {
    return window_means(x, attributes.over(spatial_sizes(x), {}, rounds_up), counts_padding);
  };
}

Tensor global_average(const Tensor& x) {
  require_rank(x, 2, max_rank, "the input");
  return x.dim() == 2 ? x : mean(x, axes_between(2, x.dim()), {true});
}

Definitions pooling_ops() {
  return {
      {"AveragePool", average_pool, 1, 1},
      {"GlobalAveragePool", unary<global_average>, 1, 1},
      {"GlobalLpPool", global_lp_pool, 1, 1},
      {"GlobalMaxPool", unary<global_maximum>, 1, 1},
      {"LpPool", lp_pool, 1, 1},
      {"MaxPool", max_pool, 1, 1},
      {"MaxUnpool", max_unpool, 2, 3, {{2}, OpKind::filling}},
  };
}

}  // namespace weft::onnx
