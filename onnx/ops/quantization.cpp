// Conversions to and from integers, and the ops of quantized models that only wrap one of floats.
// A plan fuses each of those with its two conversions.

#include "ops/quantization.h"

#include "ops/pooling.h"
#include "ops/weight_blocks.h"

namespace weft::onnx {
namespace {

/// How a scale or a zero point applies: to the whole tensor, along an axis, or to blocks along one.
struct Granularity {
  explicit Granularity(NodeReader& node)
      : axis(node.integer("axis", 1)), block_size(node.count("block_size", 0, 0)) {}

  Tensor spread(const Tensor& parameter, const Tensor& x) const {
    if (!parameter.defined() || parameter.numel() == 1) return per_tensor_if_single(parameter);
    const int along = checked_axis(x.dim() == 1 ? 0 : axis, x.dim());
    if (block_size == 0) {
      if (parameter.shape() != Shape{x.size(along)})
        fail(ErrorKind::shape, "{} does not go with axis {} of {}", parameter.spec(), along,
             x.spec());
      return along_axis(parameter, along, x.dim());
    }
    const Tensor blocks = floor_divide(arange(x.size(along), {.device = x.device()}), block_size);
    return index_select(parameter, along, blocks).expand(x.shape());
  }

  std::int64_t axis;
  std::int64_t block_size;
};

NodeFunction quantize_linear(NodeReader& node) {
  node.accept({"saturate"});  // It only concerns 8-bit floats, which are refused.
  if (node.packed_bits(2) != 0)
    fail(ErrorKind::unsupported, "weft reads integers of under 8 bits, but does not make them");
  return [how = Granularity(node), stated = node.maybe_dtype("output_dtype"),
          precision = node.maybe_dtype("precision")](const Call& call) {
    const DType dtype = call.has(2) ? call.spec(2).dtype : stated.value_or(DType::u8);
    const DType divided_in =
        precision.value_or(is_integer(call.spec(1).dtype) ? DType::f32 : call.spec(1).dtype);
    const Tensor x = call[0].to(divided_in);
    return quantized(x, how.spread(call[1].to(divided_in), x), how.spread(call.optional(2), x),
                     dtype);
  };
}

NodeFunction dequantize_linear(NodeReader& node) {
  const Granularity how(node);
  const std::optional<DType> stated = node.maybe_dtype("output_dtype");
  if ((how.axis == 0 || how.axis == -2) && !stated)
    keep_in_blocks(node, node.packed_bits(0) != 0 ? node.packed_bits(0) : 8, how.block_size);
  return [=](const Call& call) {
    Quantization source{
        call[0], how.spread(call[1], call[0]), how.spread(call.optional(2), call[0]), {}};
    Value result = dequantized(source.codes, source.scale, source.zero_point)
                       .to(stated.value_or(source.scale.dtype()));
    // A product that takes two such results multiplies their integers, and a plan then drops them.
    if (size_of(source.codes.dtype()) == 1 && how.block_size == 0) {
      if (source.scale.dim() > 0) source.axis = source.codes.dim() - source.scale.dim();
      const bool has_own_zeros = source.zero_point.defined() && source.zero_point.dim() > 0;
      if (source.axis || !has_own_zeros)
        result.quantization = std::make_shared<Quantization>(source);
    }
    return result;
  };
}

Results dynamic_quantize(const Call& call) {
  const Quantization result = quantized_dynamically(call[0]);
  return Tensors{result.codes, result.scale, result.zero_point};
}

/// The input at `position`, by the scale and the zero point after it.
Tensor dequantized_input(const Call& call, std::size_t position) {
  return dequantized(call[position], per_tensor_if_single(call[position + 1]),
                     per_tensor_if_single(call.optional(position + 2)));
}

NodeFunction through_floats(std::function<Tensor(const Tensor&)> function) {
  return [function = std::move(function)](const Call& call) {
    return quantized_as(call, 3, function(dequantized_input(call, 0)), call.spec(0).dtype);
  };
}

template <Tensor (*Function)(const Operand&, const Operand&)>
Results quantized_binary(const Call& call) {
  return quantized_as(call, 6, Function(dequantized_input(call, 0), dequantized_input(call, 3)),
                      call.spec(0).dtype);
}

Results quantized_where(const Call& call) {
  return quantized_as(call, 7,
                      where(call[0], dequantized_input(call, 1), dequantized_input(call, 4)),
                      call.spec(1).dtype);
}

NodeFunction quantized_sigmoid(NodeReader& /*node*/) {
  return through_floats([](const Tensor& x) { return sigmoid(x); });
}

NodeFunction quantized_leaky_relu(NodeReader& node) {
  return through_floats(
      [alpha = node.number("alpha", 0.01F)](const Tensor& x) { return leaky_relu(x, alpha); });
}

NodeFunction quantized_softmax(NodeReader& node) {
  return through_floats(
      [given = node.integer("axis", -1), flattens = node.integer("opset") < 13](const Tensor& x) {
        const int axis = checked_axis(given, x.dim());
        return softmax(flattens ? x.flatten(axis) : x, axis).reshape(x.shape());
      });
}

template <bool IsGlobal>
NodeFunction quantized_average(NodeReader& node) {
  return through_floats([pool = IsGlobal ? global_average : average_pooling(node),
                         is_last = node.flag("channels_last")](const Tensor& x) {
    return is_last ? pool(x.movedim(-1, 1)).movedim(1, -1) : pool(x);
  });
}

NodeFunction quantized_concat(NodeReader& node) {
  return [axis = node.integer("axis")](const Call& call) {
    Tensors parts;
    for (std::size_t i = 2; i < call.size(); i += 3)
      parts.push_back(quantized_as(call, 0, dequantized_input(call, i), call.spec(2).dtype));
    return cat(parts, axis);
  };
}

}  // namespace

Tensor per_tensor_if_single(const Tensor& parameter) {
  return parameter.defined() && parameter.numel() == 1 ? parameter.reshape({}) : parameter;
}

Tensor quantized(const Tensor& x, const Tensor& scale, const Tensor& zero_point, DType dtype) {
  if (!is_integer(dtype) || size_of(dtype) > 2)
    fail(ErrorKind::unsupported, "it quantizes to integers of 8 or 16 bits, and not to {}", dtype);
  const int levels = 1 << 8 * size_of(dtype);
  const int lowest = is_unsigned(dtype) ? 0 : -levels / 2;
  Tensor steps = round(widened(x.detach() / scale));
  if (zero_point.defined()) steps = steps + zero_point.to(steps.dtype());
  return clamp(steps, lowest, lowest + levels - 1).to(DType::i32).to(dtype);
}

Tensor quantized_as(const Call& call, std::size_t position, const Tensor& x, DType otherwise) {
  const Tensor zero_point = per_tensor_if_single(call.optional(position + 1));
  return quantized(x, per_tensor_if_single(call[position]).to(x.dtype()), zero_point,
                   zero_point.defined() ? zero_point.dtype() : otherwise);
}

Tensor dequantized(const Tensor& codes, const Tensor& scale, const Tensor& zero_point) {
  const Tensor factor = widened(scale);
  const Tensor steps = codes.to(factor.dtype());
  return (zero_point.defined() ? steps - zero_point.to(factor.dtype()) : steps) * factor;
}

Quantization quantized_dynamically(const Tensor& x) {
  const Tensor values = x.numel() == 0 ? new_zeros(x, {1}) : x.detach();
  const Tensor low = minimum(amin(values), 0);
  const Tensor range = maximum(amax(values), 0) - low;
  const Tensor scale = where(range == 0, 1, range / 255);
  const Tensor zero_point = quantized(-low, scale, {}, DType::u8);
  return {quantized(x, scale, zero_point, DType::u8), scale, zero_point, {}};
}

Definitions quantization_ops() {
  constexpr OpFacts fixed = {.fixed = Positions::all()};
  return {
      {"DequantizeLinear", dequantize_linear, 2, 3, {.kind = OpKind::filling, .fixed = {1, 2}}},
      {"DynamicQuantizeLinear", plain<dynamic_quantize>, 1, 1},
      {"QuantizeLinear", quantize_linear, 2, 3, {.fixed = {1, 2}}},
      {"com.microsoft::DequantizeLinear",
       dequantize_linear,
       2,
       3,
       {.kind = OpKind::filling, .fixed = {1, 2}}},
      {"com.microsoft::QuantizeLinear", quantize_linear, 2, 3, {.fixed = {1, 2}}},
      {"com.microsoft::QLinearAdd", plain<quantized_binary<add>>, 7, 8, fixed},
      {"com.microsoft::QLinearAveragePool", quantized_average<false>, 4, 5, fixed},
      {"com.microsoft::QLinearConcat", quantized_concat, 5, any_number, fixed},
      {"com.microsoft::QLinearGlobalAveragePool", quantized_average<true>, 5, 5, fixed},
      {"com.microsoft::QLinearLeakyRelu", quantized_leaky_relu, 4, 5, fixed},
      {"com.microsoft::QLinearMul", plain<quantized_binary<mul>>, 7, 8, fixed},
      {"com.microsoft::QLinearSigmoid", quantized_sigmoid, 4, 5, fixed},
      {"com.microsoft::QLinearSoftmax", quantized_softmax, 4, 5, fixed},
      {"com.microsoft::QLinearWhere", plain<quantized_where>, 9, 9, fixed},
  };
}

}  // namespace weft::onnx
