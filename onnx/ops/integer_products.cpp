// Matrix products and convolutions of bytes.

#include "ops/integer_products.h"

#include <algorithm>

#include <weft/autocast.h>
#include <weft/quantized.h>

#include "ops/quantization.h"
#include "ops/shapes.h"

namespace weft::onnx {
namespace {

/// The codes at `position`, with the scale and the zero point at the other two, which may be
/// absent.
Quantization operand_of(const Call& call, std::size_t position, std::optional<std::size_t> scale,
                        std::size_t zero_point) {
  return {call[position],
          scale ? per_tensor_if_single(call[*scale]) : Tensor(),
          per_tensor_if_single(call.optional(zero_point)),
          {}};
}

/// A vector with a value for each row, as a column.
Tensor as_column(const Tensor& parameter) {
  return parameter.defined() && parameter.dim() == 1 ? parameter.unsqueeze(1) : parameter;
}

/// As i32.
Tensor exact_product(const Quantization& a, const Quantization& b) {
  const bool has_row = a.codes.dim() == 1;
  const bool has_column = b.codes.dim() == 1;
  Tensor y = integer_matmul(has_row ? a.codes.unsqueeze(0) : a.codes,
                            has_column ? b.codes.unsqueeze(1) : b.codes,
                            {as_column(a.zero_point), b.zero_point});
  if (has_row) y = y.squeeze(-2);
  return has_column ? y.squeeze(-1) : y;
}

Tensor product_of_scales(const Quantization& a, const Quantization& b) {
  return as_column(widened(a.scale)) * widened(b.scale);
}

/// For one group, by im2col with the channels last. It gives [batch, outputs..., filters].
Tensor convolve_group(const Quantization& x, const Quantization& weight, const Windows& windows) {
  const int axes = windows.axes();
  Tensor rows = x.codes.movedim(1, -1);
  if (count_between(windows.kernel, 0, axes) > 1 || windows.outputs != windows.inputs ||
      windows.before != Shape(axes, 0)) {
    Shape before = windows.before;
    Shape after = windows.overhang();
    const bool grows = std::max(std::ranges::max(before), std::ranges::max(after)) > 0;
    before.push_back(0);
    after.push_back(0);
    // Between two flips of its bits, padding with zeros is padding with the zero point.
    rows = grows && x.zero_point.defined()
               ? padded(rows ^ x.zero_point, before, after) ^ x.zero_point
               : padded(rows, before, after);
    for (int i = 0; i < axes; ++i)
      rows = rows.unfold(1 + i, windows.reach(i), windows.strides[i])
                 .slice(-1, {}, {}, windows.dilations[i]);
    rows = rows.movedim(1 + axes, -1).flatten(1 + axes);
  }
  return integer_matmul(rows, weight.codes.movedim(1, -1).flatten(1).t(),
                        {x.zero_point, weight.zero_point});
}

/// The exact sums, as i32 or f32. The weight's zero points are single, or a vector.
Tensor exact_convolution(const Quantization& x, const Quantization& weight, const Windows& windows,
                         std::int64_t groups) {
  const std::int64_t filters = weight.codes.size(0);
  if (x.codes.size(1) != weight.codes.size(1) * groups || filters % groups != 0 ||
      (x.zero_point.defined() && x.zero_point.dim() > 0)) {
    fail(ErrorKind::shape,
         "the input {} and its zero point do not go with the weight {} in {} groups",
         x.codes.spec(), weight.codes.spec(), groups);
  }
  const bool has_own_zeros = weight.zero_point.defined() && weight.zero_point.dim() > 0;
  // Sums of so few products are exact in f32, where depthwise convolution has a kernel.
  constexpr std::int64_t most_exact_terms = (1 << 24) / (255 * 255);
  if (groups > 1 && weight.codes.numel() <= filters * most_exact_terms) {
    const auto centered = [](const Tensor& codes, const Tensor& zeros) {
      return zeros.defined() ? codes.to(DType::f32) - zeros.to(DType::f32) : codes.to(DType::f32);
    };
    const Autocast exactly({});
    const Tensor zeros =
        has_own_zeros ? along_axis(weight.zero_point, 0, x.codes.dim()) : weight.zero_point;
    return convolve(centered(x.codes, x.zero_point), centered(weight.codes, zeros), {}, windows,
                    groups);
  }
  Tensors parts;
  const std::int64_t inputs = weight.codes.size(1);
  const std::int64_t outputs = filters / groups;
  for (std::int64_t group = 0; group < groups; ++group) {
    const Tensor zeros =
        has_own_zeros ? weight.zero_point.narrow(0, group * outputs, outputs) : weight.zero_point;
    parts.push_back(
        convolve_group({x.codes.narrow(1, group * inputs, inputs), {}, x.zero_point, {}},
                       {weight.codes.narrow(0, group * outputs, outputs), {}, zeros, {}}, windows));
  }
  return (groups == 1 ? parts[0] : cat(parts, -1)).movedim(-1, 1);
}

/// `bias` is i32, and may be absent.
Tensor scaled_convolution(const Quantization& x, const Quantization& weight, const Tensor& bias,
                          const Windows& windows, std::int64_t groups) {
  Tensor sums = exact_convolution(x, weight, windows, groups);
  if (bias.defined()) sums = sums + along_axis(bias.to(sums.dtype()), 1, sums.dim());
  return sums.to(DType::f32) * along_axis(widened(x.scale) * widened(weight.scale), 1, sums.dim());
}

Results matmul_integer(const Call& call) {
  return exact_product(operand_of(call, 0, {}, 2), operand_of(call, 1, {}, 3));
}

Results quantized_matmul(const Call& call) {
  return quantized_as(call, 6, scaled_product(operand_of(call, 0, 1, 2), operand_of(call, 3, 4, 5)),
                      call.spec(0).dtype);
}

Results matmul_integer_to_float(const Call& call) {
  const Tensor y = scaled_product(operand_of(call, 0, 2, 4), operand_of(call, 1, 3, 5));
  return (call.has(6) ? y + widened(call[6]) : y).to(call.spec(2).dtype);
}

Results dynamic_matmul(const Call& call) {
  const Tensor y = scaled_product(quantized_dynamically(call[0]), operand_of(call, 1, 2, 3));
  return call.has(4) ? y + call[4] : y;
}

NodeFunction quantized_gemm(NodeReader& node) {
  return [alpha = node.number("alpha", 1), turns_a = node.flag("transA"),
          turns_b = node.flag("transB")](const Call& call) {
    Quantization a = operand_of(call, 0, 1, 2);
    Quantization b = operand_of(call, 3, 4, 5);
    if (turns_a) a.codes = a.codes.t();
    if (turns_b) b.codes = b.codes.t();
    const Tensor sums = call.has(6) ? exact_product(a, b) + call[6] : exact_product(a, b);
    const Tensor y = sums.to(DType::f32) * (product_of_scales(a, b) * alpha);
    return call.has(7) ? quantized_as(call, 7, y, a.codes.dtype()) : y;
  };
}

NodeFunction convolve_integers(NodeReader& node) {
  return
      [attributes = WindowAttributes(node), groups = node.count("group", 1, 1)](const Call& call) {
        const Windows windows = attributes.over(spatial_sizes(call[0]), spatial_sizes(call[1]));
        return exact_convolution(operand_of(call, 0, {}, 2), operand_of(call, 1, {}, 3), windows,
                                 groups)
            .to(DType::i32);
      };
}

NodeFunction quantized_convolution(NodeReader& node) {
  return
      [attributes = WindowAttributes(node), groups = node.count("group", 1, 1)](const Call& call) {
        const Windows windows = attributes.over(spatial_sizes(call[0]), spatial_sizes(call[3]));
        const Tensor y = scaled_convolution(operand_of(call, 0, 1, 2), operand_of(call, 3, 4, 5),
                                            call.optional(8), windows, groups);
        return quantized_as(call, 6, y, call.spec(0).dtype);
      };
}

/// The source of a value whose scales are single or run along `axis`, with those as vectors.
std::optional<Quantization> source_of(const Value& value, std::optional<int> axis) {
  if (!value.quantization || value.tensor.dtype() != DType::f32) return {};
  Quantization source = *value.quantization;
  if (!source.axis) return source;
  if (source.axis != axis) return {};
  source.scale = source.scale.flatten();
  if (source.zero_point.defined())
    source.zero_point = per_tensor_if_single(source.zero_point.flatten());
  return source;
}

}  // namespace

Tensor scaled_product(const Quantization& a, const Quantization& b) {
  return exact_product(a, b).to(DType::f32) * product_of_scales(a, b);
}

Tensor multiply_if_quantized(const Value& a, const Value& b, bool turns_a, bool turns_b) {
  if (!b.quantization || b.tensor.dim() < 2) return {};
  std::optional<Quantization> left = source_of(a, {});
  std::optional<Quantization> right = source_of(b, b.tensor.dim() - (turns_b ? 2 : 1));
  if (!left || !right) return {};
  if (turns_a) left->codes = left->codes.transpose(-1, -2);
  if (turns_b) right->codes = right->codes.t();
  return scaled_product(*left, *right);
}

Tensor convolve_if_quantized(const Value& x, const Value& weight, const Windows& windows,
                             std::int64_t groups) {
  const std::optional<Quantization> image = source_of(x, {});
  const std::optional<Quantization> filters = source_of(weight, 0);
  return image && filters ? scaled_convolution(*image, *filters, {}, windows, groups) : Tensor();
}

Definitions integer_product_ops() {
  constexpr OpFacts fixed = {.fixed = Positions::all()};
  return {
      {"ConvInteger", convolve_integers, 2, 4},
      {"MatMulInteger", plain<matmul_integer>, 2, 4},
      {"QLinearConv", quantized_convolution, 8, 9, fixed},
      {"QLinearMatMul", plain<quantized_matmul>, 8, 8, fixed},
      {"com.microsoft::DynamicQuantizeMatMul", plain<dynamic_matmul>, 3, 5, {.fixed = {2}}},
      {"com.microsoft::MatMulIntegerToFloat",
       plain<matmul_integer_to_float>,
       4,
       7,
       {.fixed = {2, 3}}},
      {"com.microsoft::QGemm", quantized_gemm, 6, 9, fixed},
  };
}

}  // namespace weft::onnx
