#include "ops/definitions.h"
#include "ops/quantization.h"
#include "ops/shapes.h"

namespace weft::onnx {
namespace {

/// In the dtype of `x`, since a node's parameters may have another.
Tensor like(const Tensor& parameter, const Tensor& x) {
  return parameter.defined() ? parameter.to(x.dtype()) : parameter;
}

/// A layer norm or an RMS norm over the axes from `axis` on.
struct RowNorm {
  Tensor operator()(const Tensor& x, const Tensor& scale, const Tensor& bias) const {
    const Shape row = std::span(x.shape()).subspan(checked_axis(axis, x.dim()));
    const auto fits = [&](const Tensor& each) { return !each.defined() || each.shape() == row; };
    if (fits(scale) && fits(bias) && (is_centered || !bias.defined())) {
      return is_centered ? layer_norm(x, row, {like(scale, x), like(bias, x), eps})
                         : rms_norm(x, row, {like(scale, x), eps});
    }
    const Tensor wide = widened(x);
    const Tensor scaled = (*this)(wide, {}, {}) * like(scale, wide);
    return (bias.defined() ? scaled + like(bias, wide) : scaled).to(x.dtype());
  }

  /// The mean, if it is centered, and the reciprocal of the standard deviation.
  Tensors statistics(const Tensor& x) const {
    const Tensor wide = x.to(DType::f32);
    const Ints axes = axes_between(checked_axis(axis, x.dim()), x.dim());
    const Tensor average = mean(wide, axes, {true});
    const Tensor factor =
        rsqrt(mean(square(is_centered ? wide - average : wide), axes, {true}) + eps);
    return is_centered ? Tensors{average, factor} : Tensors{factor};
  }

  std::int64_t axis;
  double eps;
  bool is_centered;
};

template <bool IsCentered>
NodeFunction row_norm(NodeReader& node) {
  // Narrow floats are always computed in f32, and doubles in f64.
  const DType stashed = node.maybe_dtype("stash_type").value_or(DType::f32);
  return [=, norm = RowNorm{node.integer("axis", -1), node.number("epsilon", 1e-5F), IsCentered}](
             const Call& call) {
    // An RMS norm's result has the dtype of its scale.
    const bool converts = !IsCentered && call.spec(0).dtype != call.spec(1).dtype;
    Tensors results = {norm(converts ? widened(call[0]) : call[0], call[1], call.optional(2))};
    if (converts) results[0] = results[0].to(call.spec(1).dtype);
    if (call.output_count() == 1) return results;
    for (const Tensor& each : norm.statistics(call[0])) results.push_back(each.to(stashed));
    return results;
  };
}

template <bool IsCentered>
NodeFunction skip_norm(NodeReader& node) {
  return [norm = RowNorm{-1, node.number("epsilon", 1e-12F), IsCentered}](const Call& call) {
    const std::size_t bias = IsCentered ? 4 : 3;
    const Tensor total = (call.has(bias) ? call[0] + call[bias] : call[0]) + call[1];
    Tensors results = {
        norm(total, call[2], IsCentered ? call.optional(3) : Tensor()), {}, {}, total};
    if (!call.wants(1) && !call.wants(2)) return results;
    const Tensors statistics = norm.statistics(total);
    results[1] = IsCentered ? statistics[0] : zeros_like(statistics[0]);
    results[2] = statistics.back();
    return results;
  };
}

/// In the quantized form, the inputs 2 to 6 have their scales from 8 on, and their zero points from
/// 13 on.
template <bool IsQuantized>
NodeFunction embed_and_norm(NodeReader& node) {
  node.accept({"mask_index_type"});  // It only tells whether the second output is used.
  return [norm = RowNorm{-1, node.number("epsilon", 1e-12F), true}](const Call& call) {
    const Tensor ids = call[0];
    require_rank(ids, 2, 2, "the ids");
    const auto floats = [&](const Tensor& part, std::size_t position) {
      if (!IsQuantized) return part;
      return dequantized(part, per_tensor_if_single(call[position + 6]),
                         per_tensor_if_single(call[position + 11]));
    };
    const auto rows = [&](const Tensor& index, std::size_t table) {
      return floats(index_select(call[table], 0, index.flatten()).unflatten(0, index.shape()),
                    table);
    };
    Tensor total =
        rows(ids, 2) + (!IsQuantized && call.has(8) ? rows(call[8], 3)
                                                    : floats(call[3].narrow(0, 0, ids.size(1)), 3));
    if (call.has(1)) total = total + rows(call[1], 4);
    const Tensor lengths = call.has(7) ? sum(call[7] == 1, 1).to(DType::i32)
                                       : zeros({ids.size(0)}, call.with(DType::i32));
    return Tensors{norm(total, floats(call[5], 5), floats(call[6], 6)), lengths, total};
  };
}

NodeFunction batch_norm_op(NodeReader& node) {
  node.require_version(7);
  const bool is_spatial = node.version() >= 9 || node.flag("spatial", true);
  const bool trains = node.version() >= 14 ? node.flag("training_mode") : node.has_output(1);
  if (node.has_output(3) || node.has_output(4))
    fail(ErrorKind::unsupported, "the outputs of its saved statistics are not supported");
  return [=, eps = node.number("epsilon", 1e-5F),
          momentum = node.number("momentum", 0.9F)](const Call& call) {
    const Shape shape = call.spec(0).shape;
    // Without `spatial`, each element of a sample is a channel.
    const Tensor x =
        shape.size() == 1 ? call[0].unsqueeze(1) : (is_spatial ? call[0] : call[0].flatten(1));
    const auto parameter = [&](std::size_t position) { return like(call[position].flatten(), x); };
    BatchNormOptions options{parameter(3), parameter(4), parameter(1), parameter(2), false, 0, eps};
    if (!trains) return Tensors{batch_norm(x, options).reshape(shape)};
    Ints axes = axes_between(0, x.dim());
    axes.erase(axes.begin() + 1);
    const auto [variance, average] = var_mean(widened(x).detach(), axes, {.correction = 0});
    const auto moved = [&](std::size_t position, const Tensor& now) {
      const Tensor before = call[position];
      return lerp(now.view(before.shape()), like(before, now), momentum).to(before.dtype());
    };
    options = {.weight = options.weight, .bias = options.bias, .training = true, .eps = eps};
    return Tensors{batch_norm(x, options).reshape(shape), moved(3, average), moved(4, variance)};
  };
}

NodeFunction instance_norm_op(NodeReader& node) {
  return [eps = node.number("epsilon", 1e-5F)](const Call& call) {
    const Tensor x = call[0];
    require_rank(x, 2, max_rank, "the input");
    return x.numel() == 0 ? x : group_norm(x, x.size(1), {call[1], call[2], eps});
  };
}

NodeFunction group_norm_op(NodeReader& node) {
  node.accept({"stash_type"});
  return [groups = node.count("num_groups", 1), eps = node.number("epsilon", 1e-5F),
          is_per_group = node.version() < 21](const Call& call) {
    const auto parameter = [&](std::size_t position) {
      return is_per_group ? repeat_interleave(call[position], call[0].size(1) / groups)
                          : call[position];
    };
    return group_norm(call[0], groups, {parameter(1), parameter(2), eps});
  };
}

NodeFunction activated_group_norm(NodeReader& node) {
  return [groups = node.count("groups", 1), eps = node.number("epsilon", 1e-5F),
          activates = node.flag("activation"),
          is_last = node.flag("channels_last", true)](const Call& call) {
    const Tensor x = is_last ? call[0].movedim(-1, 1) : call[0];
    Tensor y = group_norm(x, groups, {like(call[1], x), like(call[2], x), eps});
    if (activates) y = silu(y);
    return is_last ? y.movedim(1, -1) : y;
  };
}

NodeFunction lp_normalization(NodeReader& node) {
  return [axis = node.integer("axis", -1), order = node.count("p", 1, 2)](const Call& call) {
    const Tensor x = widened(call[0]);
    const Tensor norm = vector_norm(x, axis, {static_cast<double>(order), true});
    return (x / where(norm == 0, 1, norm)).to(call[0].dtype());
  };
}

NodeFunction standardize(NodeReader& node) {
  return [axes = node.has("axes") ? node.integers("axes") : Shape{0, 2, 3},
          eps = node.number("epsilon", 1e-9F)](const Call& call) {
    const Tensor x = widened(call[0]);
    const auto [variance, average] = var_mean(x, axes, {0, true});
    return ((x - average) / (sqrt(variance) + eps)).to(call[0].dtype());
  };
}

NodeFunction local_response(NodeReader& node) {
  return [size = node.count("size", 1), alpha = node.number("alpha", 1e-4F),
          beta = node.number("beta", 0.75), bias = node.number("bias", 1)](const Call& call) {
    const Tensor x = widened(call[0]);
    require_rank(x, 2, max_rank - 1, "the input");
    Shape before(x.dim() - 1, 0);
    Shape after = before;
    before[0] = (size - 1) / 2;
    after[0] = size / 2;
    const Tensor energy = mean(padded(square(x), before, after).unfold(1, size, 1), -1);
    return (x * pow(energy * alpha + bias, -beta)).to(call[0].dtype());
  };
}

}  // namespace

Definitions normalization_ops() {
  constexpr OpFacts affine = {.weights = {1, 2}};
  return {
      {"BatchNormalization", batch_norm_op, 5, 5, {.weights = {1, 2}, .fixed = {3, 4}}},
      {"GroupNormalization", group_norm_op, 3, 3, affine},
      {"InstanceNormalization", instance_norm_op, 3, 3, affine},
      {"LayerNormalization", row_norm<true>, 2, 3, affine},
      {"LpNormalization", lp_normalization, 1, 1},
      {"LRN", local_response, 1, 1},
      {"MeanVarianceNormalization", standardize, 1, 1},
      {"RMSNormalization", row_norm<false>, 2, 2, affine},
      // ONNX Runtime puts this one in the standard domain.
      {"SimplifiedLayerNormalization", row_norm<false>, 2, 2, affine},
      {"com.microsoft::EmbedLayerNormalization", embed_and_norm<false>, 7, 9},
      {"com.microsoft::GroupNorm", activated_group_norm, 3, 3, affine},
      {"com.microsoft::QEmbedLayerNormalization",
       embed_and_norm<true>,
       18,
       18,
       {.fixed = Positions::all()}},
      {"com.microsoft::SkipLayerNormalization", skip_norm<true>, 3, 5},
      {"com.microsoft::SkipSimplifiedLayerNormalization", skip_norm<false>, 3, 4},
  };
}

}  // namespace weft::onnx
