// Weights of a few bits with a scale for each block. When a model is loaded, each one's codes,
// scales and zero points are merged into the blocks of a `QuantizedTensor`, which replace them.

#include "ops/weight_blocks.h"

#include <bit>

#include <weft/quantized.h>

#include "file/element_types.h"
#include "ops/exact_blocks.h"
#include "ops/indexing.h"

namespace weft::onnx {
namespace {

/// The bytes of each value along a new last axis.
Tensor bytes_of(const Tensor& values) {
  const Tensor dense = values.contiguous();
  Shape shape = dense.shape();
  shape.push_back(size_of(dense.dtype()));
  const auto* first = static_cast<const std::uint8_t*>(dense.const_data_ptr());
  return tensor(std::span(first, dense.numel() * shape.back()), shape);
}

/// The weight of a `MatMulNBits`.
struct BlockWeight {
  std::int64_t blocks() const { return (depth + block_size - 1) / block_size; }

  /// [outputs, blocks, block size].
  Tensor codes_in(const Tensor& packed) const {
    return unpack_codes(packed.reshape({outputs, blocks(), block_size * bits / 8}), bits,
                        block_size);
  }

  /// [outputs, blocks], as f32.
  Tensor zero_points_in(const Tensor& given, Device device) const {
    if (!given.defined()) return full({outputs, blocks()}, 1 << (bits - 1), {DType::f32, device});
    const Tensor rows = given.reshape({outputs, -1});
    return (given.dtype() == DType::u8 ? unpack_codes(rows, bits, blocks()) : rows)
        .to(DType::f32)
        .reshape({outputs, blocks()});
  }

  /// The same values in one of GGUF's formats, which have integer kernels, if f16 can hold the
  /// scales.
  std::optional<QuantizedTensor> for_integer_kernels(const Tensor& packed, const Tensor& scales,
                                                     const Tensor& zero_points) const {
    constexpr std::int64_t group = 32;
    const bool is_symmetric = all(zero_points == 1 << (bits - 1)).item<bool>();
    const Tensor rounded = scales.to(DType::f16);
    const Tensor minima = (-zero_points * rounded.to(DType::f32)).to(DType::f16);
    if (block_size % group != 0 || bits == 2 || (bits == 8 && !is_symmetric) ||
        !allclose(rounded.to(DType::f32), scales, {1e-3, 1e-7}) ||
        any_nonfinite(minima).item<bool>()) {
      return {};
    }
    const auto header = [&](const Tensor& values) {
      return repeat_interleave(bytes_of(values), block_size / group, 1);
    };
    const Tensor codes = codes_in(packed).reshape({outputs, -1, group});
    Tensors parts = {header(rounded)};
    if (!is_symmetric) parts.push_back(header(minima));
    parts.push_back(bits == 8 ? codes ^ 0x80
                              : codes.slice(2, 0, 16) | bitwise_left_shift(codes.slice(2, 16), 4));
    const BlockFormat format =
        BlockFormat::named(bits == 8 ? "q8_0" : (is_symmetric ? "q4_0" : "q4_1"));
    return QuantizedTensor(format, {outputs, blocks() * block_size}, cat(parts, 2).flatten(1))
        .packed();
  }

  QuantizedTensor in_blocks(const Tensor& packed, const Tensor& given_scales,
                            const Tensor& given_zero_points) const {
    const Tensor scales = given_scales.reshape({outputs, blocks()}).to(DType::f32);
    const Tensor zero_points = zero_points_in(given_zero_points, Device());
    if (may_round_input) {
      if (const auto weight = for_integer_kernels(packed, scales, zero_points)) return *weight;
    }
    const Tensor codes = packed.reshape({outputs, blocks(), block_size * bits / 8});
    return {ExactBlocks{bits, block_size}.format(),
            {outputs, blocks() * block_size},
            cat({bytes_of(scales), bytes_of(zero_points), codes}, 2).flatten(1)};
  }

  /// `x`, with zeros up to a whole number of blocks.
  Tensor padded_input(const Tensor& x) const {
    if (x.dim() == 0 || x.size(-1) != depth)
      fail(ErrorKind::shape, "the input must have {} columns, got {}", depth, x.spec());
    return depth % block_size == 0 ? x : pad(x, {0, blocks() * block_size - depth});
  }

  /// With the result of `in_blocks`.
  Tensor multiply(const Tensor& x, const QuantizedTensor& weight, const Tensor& bias) const {
    const ExactBlocks exact{bits, block_size};
    return weight.format() == exact.format() ? exact.linear(padded_input(x), weight, bias)
                                             : linear(padded_input(x), weight, bias);
  }

  std::int64_t outputs;
  std::int64_t depth;
  int bits;
  std::int64_t block_size;
  bool may_round_input;
};

int checked_bits(NodeReader& node) {
  const std::int64_t bits = node.integer("bits", 4);
  if (bits != 2 && bits != 4 && bits != 8)
    fail(ErrorKind::unsupported, "it has {} bits, and not 2, 4 or 8", bits);
  return static_cast<int>(bits);
}

bool is_usable_block_size(std::int64_t size) {
  return std::has_single_bit(static_cast<std::uint64_t>(size)) && size >= 16 && size <= 1 << 16;
}

/// A node's codes, scales and zero points, which are its inputs from `first` on. The last may be
/// absent. Empty unless all are constants.
Tensors constant_parts(const Node& node, const ValueTable& values, std::size_t first) {
  Tensors parts(3);
  for (std::size_t i = 0; i < parts.size() && first + i < node.inputs.size(); ++i) {
    const ValueId id = node.inputs[first + i];
    if (id != no_value) parts[i] = values[id].constant.host;
    if (!parts[i].defined() && (id != no_value || i < 2)) return {};
  }
  return parts;
}

/// Leaves those inputs out, and gives the constant that is to replace them.
ValueFacts take_parts(Node& node, ValueTable& values, std::size_t first,
                      const QuantizedTensor& blocks) {
  ValueFacts merged{
      .is_constant = true,
      .is_initializer = true,
      .name = fmt::format("{}_{}", values[node.inputs[first]].name, blocks.format().name()),
      .constant = Value::on_host(blocks.data())};
  for (std::size_t i = first; i < std::min<std::size_t>(node.inputs.size(), first + 3); ++i) {
    const ValueId id = std::exchange(node.inputs[i], no_value);
    if (id != no_value && --values[id].uses == 0) values[id].constant = {};
  }
  return merged;
}

void merge_into_blocks(const BlockWeight& weight, Node& node, ValueTable& values) {
  const Tensors parts = constant_parts(node, values, 1);
  if (parts.empty()) return;
  const QuantizedTensor blocks = weight.in_blocks(parts[0], parts[1], parts[2]);
  values.push_back(take_parts(node, values, 1, blocks));
  node.inputs[1] = static_cast<ValueId>(values.size() - 1);
  node.function = [=, format = blocks.format(), shape = blocks.shape()](const Call& call) {
    return weight.multiply(call[0], QuantizedTensor(format, shape, call[1]), call.optional(5));
  };
}

/// For a `DequantizeLinear` of codes of [depth, outputs].
void merge_dequantized(int bits, std::int64_t block_size, Node& node, ValueTable& values) {
  if (node.outputs.size() != 1 || !values[node.outputs[0]].is_only_right_factor) return;
  const Tensors parts = constant_parts(node, values, 0);
  if (parts.empty() || parts[0].dim() != 2 || parts[0].numel() == 0 ||
      !is_integer(parts[0].dtype()) || size_of(parts[0].dtype()) != 1) {
    return;
  }
  const BlockWeight weight{parts[0].size(1), parts[0].size(0), bits, block_size, false};
  const Shape of_blocks = {weight.blocks(), weight.outputs};
  if (parts[1].shape() != of_blocks || widened(parts[1]).dtype() != DType::f32 ||
      (parts[2].defined() && parts[2].shape() != of_blocks)) {
    return;
  }
  // Signed codes and their zero points are both shifted up.
  const int shift = is_unsigned(parts[0].dtype()) ? 0 : 1 << (bits - 1);
  const Tensor codes = pad((parts[0].to(DType::u8).t() ^ shift) & ((1 << bits) - 1),
                           {0, weight.blocks() * block_size - weight.depth})
                           .unflatten(1, {-1, 8 / bits});
  Tensor packed = codes.select(2, 0);
  for (int i = 1; i < 8 / bits; ++i)
    packed = packed | bitwise_left_shift(codes.select(2, i), i * bits);
  const Tensor zero_points =
      (parts[2].defined() ? parts[2].to(DType::f32) : zeros(of_blocks)) + shift;
  const QuantizedTensor blocks = weight.in_blocks(packed, parts[1].t(), zero_points.t());
  ValueFacts& result = values[node.outputs[0]];
  result = take_parts(node, values, 0, blocks);
  result.product = [=, format = blocks.format(), shape = blocks.shape()](const Call& call) {
    return weight.multiply(call[0], QuantizedTensor(format, shape, call[1]), {});
  };
  node.outputs.clear();
}

NodeFunction matmul_n_bits(NodeReader& node) {
  node.refuse_input(4, "g_idx");
  if (node.flag("weight_prepacked"))
    fail(ErrorKind::unsupported, "its weight is packed for another runtime");
  // Level 4 allows the input to be rounded to 8 bits.
  const BlockWeight weight{node.count("N", 1), node.count("K", 1), checked_bits(node),
                           node.count("block_size", 16), node.integer("accuracy_level", 0) == 4};
  if (!is_usable_block_size(weight.block_size))
    fail(ErrorKind::format, "its block_size is {}, and no power of 2 up to 65,536",
         weight.block_size);
  node.prepare_with([=](Node& own, ValueTable& values) { merge_into_blocks(weight, own, values); });
  // This serves a weight that is no constant.
  return [=](const Call& call) {
    const Tensor scales = call[2].reshape({weight.outputs, weight.blocks(), 1}).to(DType::f32);
    const Tensor zero_points = weight.zero_points_in(call.optional(3), call.device()).unsqueeze(2);
    const Tensor floats = (weight.codes_in(call[1]).to(DType::f32) - zero_points) * scales;
    return linear(weight.padded_input(call[0]), floats.flatten(1).to(call.spec(0).dtype),
                  call.optional(5));
  };
}

/// It gathers first, so that only the chosen slices are decoded.
NodeFunction gather_blocks(NodeReader& node) {
  const bool is_unpacked = node.packed_bits(0) != 0;
  return [=, bits = checked_bits(node), block_size = node.count("block_size", 16, 128),
          given_axis = node.integer("gather_axis", 0),
          given_blocked = node.integer("quantize_axis", 1)](const Call& call) {
    const int rank = call.spec(0).dim();
    const int axis = checked_axis(given_axis, rank);
    const int blocked = checked_axis(given_blocked, rank);
    const std::int64_t size = call.spec(0).size(axis);
    const Tensor is_valid = (call[1] >= -size) & (call[1] < size);
    const Tensor index = where(is_valid, from_start(call[1], size), 0).flatten();
    Tensor codes = index_select(call[0], axis, index);
    if (!is_unpacked) codes = unpack_codes(codes, bits, codes.size(-1) * 8 / bits);
    if (!is_unpacked && axis == rank - 1)
      fail(ErrorKind::unsupported, "it cannot gather along the axis whose codes share bytes");
    const auto spread = [&](const Tensor& parameter) {
      if (axis == blocked) return index_select(parameter, axis, floor_divide(index, block_size));
      return repeat_interleave(index_select(parameter, axis, index), block_size, blocked)
          .narrow(blocked, 0, codes.size(blocked));
    };
    Tensor steps = codes.to(DType::f32);
    if (call.has(3)) {
      const Tensor zeros =
          is_unpacked ? call[3] : unpack_codes(call[3], bits, call.spec(2).size(-1));
      steps = steps - spread(zeros).to(DType::f32);
    } else if (!is_unpacked) {
      steps = steps - (1 << (bits - 1));
    }
    const Tensor values = (steps * spread(call[2]).to(DType::f32)).to(call.spec(2).dtype);
    const Tensor kept = where(along_axis(is_valid.flatten(), axis, rank), values, 0);
    return call.spec(1).dim() == 0 ? kept.squeeze(axis) : kept.unflatten(axis, call.spec(1).shape);
  };
}

NodeFunction dequantize_packed(NodeReader& node) {
  const std::string name = node.text("format");
  if (!name.starts_with("gguf:")) fail(ErrorKind::unsupported, "its format is '{:.200}'", name);
  return [format = BlockFormat::named(name.substr(5)),
          shape = Spec(DType::u8, node.integers("shape")).shape,
          dtype = node.maybe_dtype("output_dtype").value_or(DType::f32)](const Call& call) {
    if (shape.empty()) fail(ErrorKind::shape, "its shape has no axes");
    Shape bytes = shape;
    bytes.back() = shape.back() / format.block_size() * format.block_bytes();
    return dequantize(QuantizedTensor(format, shape, call[0].reshape(bytes).contiguous()))
        .to(dtype);
  };
}

}  // namespace

void keep_in_blocks(NodeReader& node, int bits, std::int64_t block_size) {
  if (!is_usable_block_size(block_size)) return;
  node.prepare_with(
      [=](Node& own, ValueTable& values) { merge_dequantized(bits, block_size, own, values); });
}

Definitions weight_block_ops() {
  return {
      {"DequantizePacked", dequantize_packed, 1, 1},
      {"com.microsoft::GatherBlockQuantized", gather_blocks, 3, 4, {.fixed = {2, 3}}},
      {"com.microsoft::MatMulNBits", matmul_n_bits, 3, 6, {.fixed = {2, 3}}},
  };
}

}  // namespace weft::onnx
