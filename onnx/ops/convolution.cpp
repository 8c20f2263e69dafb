#include <algorithm>

#include "ops/activations.h"
#include "ops/integer_products.h"
#include "ops/shapes.h"
#include "ops/windows.h"

namespace weft::onnx {
namespace {

void require_up_to_three_axes(const Windows& windows) {
  if (windows.axes() > 3)
    fail(ErrorKind::unsupported, "it has {} spatial axes, and the most are 3", windows.axes());
}

NodeFunction convolution(NodeReader& node) {
  return [attributes = WindowAttributes(node),
          groups = node.count("group", 1, 1)](const Call& call) {
    const Windows windows = attributes.over(spatial_sizes(call[0]), spatial_sizes(call[1]));
    const Tensor quantized = convolve_if_quantized(call.value(0), call.value(1), windows, groups);
    if (!quantized.defined()) return convolve(call[0], call[1], call.optional(2), windows, groups);
    return call.has(2) ? quantized + along_axis(call[2], 1, quantized.dim()) : quantized;
  };
}

NodeFunction fused_convolution(NodeReader& node) {
  const std::vector<double> parameters = node.numbers("activation_params");
  std::span alphas = std::span(parameters).first(std::min<std::size_t>(parameters.size(), 1));
  std::span betas = std::span(parameters).subspan(alphas.size());
  const Activation activation = node.has("activation")
                                    ? activation_named(node.text("activation"), alphas, betas)
                                    : Activation();
  return [=, plain_one = convolution(node)](const Call& call) {
    Tensor y = plain_one(call)[0].tensor;
    if (call.has(3)) y = y + call[3];
    return activation ? activation(y) : y;
  };
}

/// Sets the outputs, and the padding that is cut from the full result to give them.
void fit_transposed(Windows& windows, std::string_view auto_pad, const Shape& extra, Shape wanted) {
  const auto axes = static_cast<std::size_t>(windows.axes());
  if (wanted.size() == axes + 2) wanted = Shape(std::span(wanted).last(axes));
  if ((!extra.empty() && extra.size() != axes) || (!wanted.empty() && wanted.size() != axes))
    fail(ErrorKind::shape, "its output_padding or output_shape does not have {} values", axes);
  for (int i = 0; i < windows.axes(); ++i) {
    const std::int64_t full = (windows.inputs[i] - 1) * windows.strides[i] + windows.reach(i);
    const std::int64_t extended = full + (extra.empty() ? 0 : extra[i]);
    std::int64_t size = extended - windows.before[i] - windows.after[i];
    if (!wanted.empty() || auto_pad.starts_with("SAME")) {
      size =
          wanted.empty() ? std::min(windows.inputs[i] * windows.strides[i], extended) : wanted[i];
      const std::int64_t total = std::max<std::int64_t>(extended - size, 0);
      windows.before[i] = auto_pad == "SAME_UPPER" ? total / 2 : total - total / 2;
    }
    windows.outputs.push_back(size);
    windows.after[i] = full - windows.before[i] - size;
  }
}

NodeFunction transposed_convolution(NodeReader& node) {
  return [attributes = WindowAttributes(node), groups = node.count("group", 1, 1),
          extra = node.counts("output_padding", 0),
          wanted = node.counts("output_shape", 0)](const Call& call) {
    Windows windows = attributes.as_stated(spatial_sizes(call[0]), spatial_sizes(call[1]));
    require_up_to_three_axes(windows);
    fit_transposed(windows, attributes.auto_pad(), extra, wanted);
    // weft cuts both ends alike, and may then add less than a stride. The rest is done afterwards.
    ConvTransposeOptions options{windows.strides, {}, {}, windows.dilations, groups};
    Shape before;
    Shape after;
    for (int i = 0; i < windows.axes(); ++i) {
      const std::int64_t cut =
          std::clamp<std::int64_t>(windows.after[i] + windows.strides[i] - 1, 0, windows.before[i]);
      const std::int64_t added =
          std::clamp<std::int64_t>(cut - windows.after[i], 0, windows.strides[i] - 1);
      options.padding.push_back(cut);
      options.output_padding.push_back(added);
      before.push_back(cut - windows.before[i]);
      after.push_back(cut - added - windows.after[i]);
    }
    const bool grows = std::ranges::max(after) > 0;
    const Tensor bias = call.optional(2);
    using Function =
        Tensor (*)(const Tensor&, const Tensor&, const Tensor&, const ConvTransposeOptions&);
    constexpr Function functions[] = {conv_transpose1d, conv_transpose2d, conv_transpose3d};
    const Tensor y =
        padded(functions[windows.axes() - 1](call[0], call[1], grows ? Tensor() : bias, options),
               before, after);
    return grows && bias.defined() ? y + along_axis(bias, 1, y.dim()) : y;
  };
}

/// Samples the input where each tap's offset points, and multiplies the samples with the weight.
NodeFunction deformable_convolution(NodeReader& node) {
  return [attributes = WindowAttributes(node), groups = node.count("group", 1, 1),
          offset_groups = node.count("offset_group", 1, 1)](const Call& call) {
    const Tensor x = call[0];
    const Tensor weight = call[1];
    require_rank(x, 4, 5, "the input");
    const Windows windows = attributes.over(spatial_sizes(x), spatial_sizes(weight));
    const int axes = windows.axes();
    const std::int64_t batch = x.size(0) * offset_groups;
    const std::int64_t taps = count_between(windows.kernel, 0, axes);
    const std::int64_t pixels = count_between(windows.outputs, 0, axes);
    const Tensor offsets = widened(call[2]).reshape({batch, taps, axes, pixels});
    const Tensor tap_numbers = arange(taps, call.with(DType::i64)).unsqueeze(1);
    const Tensor pixel_numbers = arange(pixels, call.with(DType::i64));
    Tensors coordinates;  // From the last axis to the first, as a grid has them.
    for (int i = axes - 1; i >= 0; --i) {
      const auto digit = [&](const Tensor& numbers, const Shape& sizes) {
        return floor_divide(numbers, count_between(sizes, i + 1, axes)) % sizes[i];
      };
      const Tensor start = digit(pixel_numbers, windows.outputs) * windows.strides[i] +
                           digit(tap_numbers, windows.kernel) * windows.dilations[i] -
                           windows.before[i];
      const Tensor place = start.to(offsets.dtype()) + offsets.select(2, i);
      coordinates.push_back((2 * place + 1) / windows.inputs[i] - 1);
    }
    Tensor grid = stack(coordinates, -1);
    if (axes == 3) grid = grid.unsqueeze(1);
    Tensor samples = grid_sample(widened(x).unflatten(1, {offset_groups, -1}).flatten(0, 1), grid)
                         .reshape({batch, -1, taps, pixels});
    if (call.has(4)) samples = samples * widened(call[4]).reshape({batch, 1, taps, pixels});
    Tensor y = matmul(widened(weight).flatten(1).unflatten(0, {groups, -1}),
                      samples.reshape({x.size(0), groups, -1, pixels}))
                   .flatten(1, 2);
    if (call.has(3)) y = y + widened(call[3]).unsqueeze(1);
    return y.unflatten(2, windows.outputs).to(x.dtype());
  };
}

NodeFunction columns_to_image(NodeReader& node) {
  return [attributes = WindowAttributes(node)](const Call& call) {
    const Tensor x = call[0];
    require_rank(x, 3, 3, "the input");
    const Shape image = Spec(DType::u8, call.integers(1)).shape;
    const Windows windows = attributes.over(image, Spec(DType::u8, call.integers(2)).shape);
    const std::int64_t taps = count_between(windows.kernel, 0, image.size());
    // What falls into the padding is added up in a first element, which is then dropped.
    const Tensor places =
        windows.positions(call.device()).reshape({x.size(2), taps}).t().flatten() + 1;
    const Tensor columns = x.unflatten(1, {-1, taps}).flatten(2);
    const Tensor sums =
        new_zeros(x, {x.size(0), columns.size(1), count_between(image, 0, image.size()) + 1});
    return index_add(sums, 2, places, columns).slice(2, 1).unflatten(2, image);
  };
}

NodeFunction causal_convolution(NodeReader& node) {
  return [activates = node.choice("activation", {"none", "silu", "swish"}) != "none",
          dilation = node.count("dilation", 1, 1)](const Call& call) {
    const Tensor x = call[0];
    require_rank(x, 3, 3, "the input");
    require_rank(call[1], 3, 3, "the weight");
    const std::int64_t history = (call[1].size(2) - 1) * dilation;
    if (call.has(3) && call[3].size(-1) != history)
      fail(ErrorKind::shape, "the state must have {} samples, got {}", history, call.spec(3));
    const Tensor whole = call.has(3) ? cat({call[3], x}, 2) : pad(x, {history, 0});
    const Tensor state = whole.narrow(2, x.size(2), history);
    if (x.numel() == 0) return Tensors{x, state};
    const Tensor y = conv1d(widened(whole), widened(call[1]), widened(call.optional(2)),
                            {.dilation = dilation, .groups = x.size(1)});
    return Tensors{(activates ? silu(y) : y).to(x.dtype()), state};
  };
}

}  // namespace

Tensor convolve(const Tensor& x, const Tensor& weight, const Tensor& bias, const Windows& windows,
                std::int64_t groups) {
  require_up_to_three_axes(windows);
  // A plan moves uneven padding back into the kernel.
  const bool is_even = windows.before == windows.after;
  const ConvOptions options{windows.strides, is_even ? Ints(windows.before) : Ints(0),
                            windows.dilations, groups};
  using Function = Tensor (*)(const Tensor&, const Tensor&, const Tensor&, const ConvOptions&);
  constexpr Function functions[] = {conv1d, conv2d, conv3d};
  return functions[windows.axes() - 1](is_even ? x : padded(x, windows.before, windows.after),
                                       weight, bias, options);
}

Definitions convolution_ops() {
  constexpr OpFacts weighted = {.weights = {1, 2}};
  return {
      {"CausalConvWithState", causal_convolution, 2, 4, weighted},
      {"Col2Im", columns_to_image, 3, 3, {{1, 2}, OpKind::filling}},
      {"Conv", convolution, 2, 3, weighted},
      {"ConvTranspose", transposed_convolution, 2, 3, weighted},
      {"DeformConv", deformable_convolution, 3, 5, {.weights = {1, 3}}},
      {"com.microsoft::FusedConv", fused_convolution, 2, 4, weighted},
  };
}

}  // namespace weft::onnx
