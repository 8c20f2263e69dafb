// Ops that make tensors from sizes, and random ones.

#include <cmath>

#include <weft/compile.h>

#include "ops/definitions.h"

namespace weft::onnx {
namespace {

NodeFunction constant_of_shape(NodeReader& node) {
  const Tensor value = node.has("value") ? node.tensor("value") : zeros({});
  if (value.numel() != 1)
    fail(ErrorKind::format, "its value must have one element, got {}", value.spec());
  return [scalar = Value::on_host(value.view({}))](const Call& call) {
    const Shape shape = call.integers(0);
    return on_device(scalar, call.device()).expand(Spec(DType::u8, shape).shape);
  };
}

NodeFunction range(NodeReader& node) {
  node.accept({"stash_type"});  // 16-bit floats are always computed in more bits.
  return [](const Call& call) {
    const DType dtype = call.spec(0).dtype;
    if (call.number(2) == 0) fail(ErrorKind::argument, "its step is 0");
    if (is_integer(dtype)) {
      const std::int64_t start = call.integer(0);
      const std::int64_t step = call.integer(2);
      const std::int64_t end =
          step > 0 ? std::max(start, call.integer(1)) : std::min(start, call.integer(1));
      return arange(start, end, step, call.with(dtype));
    }
    const double start = call.number(0);
    const double step = call.number(2);
    const double steps = (call.number(1) - start) / step;
    // The count is rounded as the elements are, so that 0 to 0.3 by 0.1 has three.
    const double count = std::ceil(dtype == DType::f64 ? steps : static_cast<float>(steps));
    if (!(count < 0x1p62)) fail(ErrorKind::argument, "it would have {} elements", count);
    const Tensor places = arange(static_cast<std::int64_t>(std::max(count, 0.0)),
                                 call.with(dtype == DType::f64 ? dtype : DType::f32));
    return (places * step + start).to(dtype);
  };
}

NodeFunction eye_like(NodeReader& node) {
  return [dtype = node.maybe_dtype("dtype"), offset = node.integer("k", 0)](const Call& call) {
    const Tensor x = call[0];
    require_rank(x, 2, 2, "the input");
    const Tensor rows = arange(x.size(0), call.with(DType::i64)).unsqueeze(1);
    return (arange(x.size(1), call.with(DType::i64)) - rows == offset)
        .to(dtype.value_or(x.dtype()));
  };
}

NodeFunction one_hot_op(NodeReader& node) {
  return [given = node.integer("axis", -1), wraps = node.version() >= 11](const Call& call) {
    const int axis = checked_axis(given, call.spec(0).dim() + 1);
    const std::int64_t depth = call.integer(1);
    if (depth < 0) fail(ErrorKind::argument, "its depth is {}", depth);
    Tensor index = call[0].to(DType::i64).unsqueeze(axis);
    if (wraps) index = where(index < 0, index + depth, index);
    const Tensor classes = along_axis(arange(depth, call.with(DType::i64)), axis, index.dim());
    const Tensor values = call[2].reshape({2});
    return where(index == classes, values.select(0, 1), values.select(0, 0));
  };
}

/// A node with a seed has a stream of its own, which goes on from run to run.
std::optional<Generator> generator_of(NodeReader& node, bool is_float = true) {
  if (!node.has("seed")) return {};
  return Generator(is_float ? std::bit_cast<std::uint64_t>(node.number("seed"))
                            : static_cast<std::uint64_t>(node.integer("seed")));
}

template <bool IsNormal>
NodeFunction random(NodeReader& node) {
  const double offset = node.number(IsNormal ? "mean" : "low", 0);
  const double scale = IsNormal ? node.number("scale", 1) : node.number("high", 1) - offset;
  const Shape shape = node.input_count() == 0 ? node.integers("shape") : Shape();
  return [=, stated = node.maybe_dtype("dtype"), generator = generator_of(node)](const Call& call) {
    const RandomOptions options{stated.value_or(call.has(0) ? call.spec(0).dtype : DType::f32),
                                call.device(), false, generator};
    const Shape& sizes = call.has(0) ? call.spec(0).shape : shape;
    return (IsNormal ? randn(sizes, options) : rand(sizes, options)) * scale + offset;
  };
}

NodeFunction bernoulli(NodeReader& node) {
  return [dtype = node.maybe_dtype("dtype"), generator = generator_of(node)](const Call& call) {
    const Tensor chance = widened(call[0]);
    return (rand_like(chance, {.generator = generator}) < chance)
        .to(dtype.value_or(call[0].dtype()));
  };
}

NodeFunction sample_classes(NodeReader& node) {
  return
      [dtype = node.maybe_dtype("dtype").value_or(DType::i32),
       count = node.count("sample_size", 1, 1), generator = generator_of(node)](const Call& call) {
        return multinomial(softmax(widened(call[0]), -1), count, {true, generator}).to(dtype);
      };
}

NodeFunction dropout_op(NodeReader& node) {
  node.require_version(7);
  if (node.version() < 12) node.number("ratio", 0.5);  // Those versions never train.
  const bool has_float_mask = node.version() < 10;
  if (!node.has_input(2)) node.set_kind(OpKind::plain);
  return [=, generator = generator_of(node, false)](const Call& call) -> Results {
    const Tensor x = call[0];
    const bool trains = call.has(2) && call.number(2) != 0;
    const double ratio = !trains ? 0 : (call.has(1) ? call.number(1) : 0.5);
    if (!(ratio >= 0 && ratio < 1)) fail(ErrorKind::argument, "its ratio is {}", ratio);
    if (ratio == 0) {
      if (!call.wants(1)) return x;
      return Tensors{x, ones_like(x, {has_float_mask ? x.dtype() : DType::boolean})};
    }
    const Tensor kept = rand_like(x, {.dtype = DType::f32, .generator = generator}) >= ratio;
    return Tensors{where(kept, x / (1 - ratio), 0), kept};
  };
}

}  // namespace

Definitions creation_ops() {
  constexpr OpFacts draws = {.kind = OpKind::planned};
  return {
      {"Bernoulli", bernoulli, 1, 1, draws},
      {"ConstantOfShape", constant_of_shape, 1, 1, {{0}, OpKind::filling}},
      {"Dropout", dropout_op, 1, 3, {{1, 2}, OpKind::planned}},
      {"EyeLike", eye_like, 1, 1},
      {"Multinomial", sample_classes, 1, 1, draws},
      {"OneHot", one_hot_op, 3, 3, {.reads = {1}, .kind = OpKind::filling, .fixed = {2}}},
      {"RandomNormal", random<true>, 0, 0, draws},
      {"RandomNormalLike", random<true>, 1, 1, draws},
      {"RandomUniform", random<false>, 0, 0, draws},
      {"RandomUniformLike", random<false>, 1, 1, draws},
      {"Range", range, 3, 3, {{0, 1, 2}, OpKind::filling}},
  };
}

}  // namespace weft::onnx
