#include "ops/attention.h"

#include <cmath>

namespace weft::onnx {
namespace {

NodeFunction attention_op(NodeReader& node) {
  const std::int64_t stage = node.count("qk_matmul_output_mode", 0, 0);
  if (stage > 3) fail(ErrorKind::format, "its qk_matmul_output_mode is {}", stage);
  if (node.has_input(4) != node.has_input(5) || (node.has_input(4) && node.has_input(6)))
    fail(ErrorKind::format, "it takes both past tensors, or else the valid lengths");
  // Narrow floats always have their softmax in f32.
  const bool needs_doubles = node.maybe_dtype("softmax_precision") == DType::f64;
  const std::int64_t after = node.count("right_window_size", -1, -1);
  return [=, query_heads = node.count("q_num_heads", 1, 0),
          key_heads = node.count("kv_num_heads", 1, 0), scale = node.maybe_number("scale"),
          softcap = node.number("softcap", 0), before = node.count("left_window_size", -1, -1),
          is_causal = node.flag("is_causal")](const Call& call) {
    const bool is_joined = call.spec(0).dim() == 3;
    const auto heads_of = [&](std::size_t position, std::int64_t heads) {
      require_rank(call[position], is_joined ? 3 : 4, is_joined ? 3 : 4, "each of Q, K and V");
      return is_joined ? split_heads(call[position], heads) : call[position];
    };
    Tensor key = heads_of(1, key_heads);
    Tensor value = heads_of(2, key_heads);
    if (call.has(4)) {
      key = cat({call[4], key}, 2);
      value = cat({call[5], value}, 2);
    }
    const DType dtype = needs_doubles ? DType::f64 : call.spec(0).dtype;
    Attention attention{heads_of(0, query_heads).to(dtype), key.to(dtype), value.to(dtype), scale,
                        softcap};
    if (call.has(3)) {
      const Tensor mask = call[3];
      const bool is_bool = mask.dtype() == DType::boolean;
      const std::int64_t missing = mask.dim() == 0 ? 0 : key.size(2) - mask.size(-1);
      const Tensor whole = is_bool ? mask : mask.to(dtype);
      const Tensor fitted =
          missing > 0 ? pad(whole, {0, missing}, {.value = is_bool ? 0 : -infinity}) : whole;
      is_bool ? attention.restrict_to(fitted) : attention.add_bias(fitted);
    }
    if (call.has(6)) {
      attention.restrict_to(arange(key.size(2), call.with(DType::i64)) < along_axis(call[6], 0, 4));
      attention.restrict_to_window(call[6] - attention.query.size(2), before,
                                   is_causal ? 0 : after);
    } else {
      attention.restrict_to_window(call.has(4) ? call[4].size(2) : 0, before,
                                   is_causal ? 0 : after);
    }
    const Tensors results = attention.attend(
        call.wants(3) ? std::optional(static_cast<ScoreStage>(stage)) : std::nullopt);
    const Tensor y = results[0].to(call.spec(0).dtype);
    return Tensors{is_joined ? join_heads(y) : y, key, value,
                   call.wants(3) ? results[1].to(y.dtype()) : Tensor()};
  };
}

/// ONNX Runtime's form takes the positions second, and may be given only the first of them.
template <bool IsStandard>
NodeFunction rotary_embedding_op(NodeReader& node) {
  if (!IsStandard && (node.flag("is_packed_batching") || node.number("scale", 1) != 1))
    fail(ErrorKind::unsupported, "packed batches and a scale are not supported");
  return [stated_heads = node.count("num_heads", 0, 0),
          turned = node.count("rotary_embedding_dim", 0, 0),
          is_interleaved = node.flag("interleaved")](const Call& call) {
    Tensor cosines = call[IsStandard ? 1 : 2];
    Tensor sines = call[IsStandard ? 2 : 3];
    require_rank(call[0], 3, 4, "the input");
    const bool is_joined = call.spec(0).dim() == 3;
    const std::int64_t implied =
        call.spec(0).size(-1) / std::max<std::int64_t>(2 * cosines.size(-1), 1);
    const Tensor x =
        is_joined ? split_heads(call[0], stated_heads > 0 ? stated_heads : implied) : call[0];
    if (Tensor positions = call.optional(IsStandard ? 3 : 1); positions.defined()) {
      if (!IsStandard && positions.dim() < 2)
        positions = positions.reshape({1, 1}) + arange(x.size(2), call.with(positions.dtype()));
      cosines = embedding(positions, cosines);
      sines = embedding(positions, sines);
    }
    const std::int64_t pairs = (turned > 0 ? turned : x.size(3)) / 2;
    const Tensor y =
        rotated(x, cosines.narrow(-1, 0, pairs), sines.narrow(-1, 0, pairs), is_interleaved);
    return is_joined ? join_heads(y) : y;
  };
}

}  // namespace

Tensor split_heads(const Tensor& x, std::int64_t heads) {
  if (x.dim() != 3 || heads < 1 || x.size(2) % heads != 0)
    fail(ErrorKind::shape, "{} does not make {} heads", x.spec(), heads);
  return x.unflatten(2, {heads, x.size(2) / heads}).transpose(1, 2);
}

Tensor join_heads(const Tensor& x) { return x.transpose(1, 2).flatten(2); }

Tensor rotated(const Tensor& x, const Tensor& cosines, const Tensor& sines, bool is_interleaved) {
  const std::int64_t pairs = cosines.size(-1);
  const int pair_axis = is_interleaved ? -1 : -2;
  const Tensor parts = widened(x.narrow(-1, 0, 2 * pairs))
                           .unflatten(-1, is_interleaved ? Shape{pairs, 2} : Shape{2, pairs});
  const Tensor first = parts.select(pair_axis, 0);
  const Tensor second = parts.select(pair_axis, 1);
  const Tensor c = cosines.to(parts.dtype()).unsqueeze(-3);
  const Tensor s = sines.to(parts.dtype()).unsqueeze(-3);
  const Tensor y =
      stack({first * c - second * s, first * s + second * c}, pair_axis).flatten(-2).to(x.dtype());
  return 2 * pairs == x.size(-1) ? y : cat({y, x.slice(-1, 2 * pairs)}, -1);
}

void Attention::restrict_to(const Tensor& keeps) {
  allowed = allowed.defined() ? allowed & keeps : keeps;
}

void Attention::add_bias(const Tensor& more) { bias = bias.defined() ? bias + more : more; }

void Attention::restrict_to_window(const Operand& offset, std::int64_t before, std::int64_t after) {
  const bool is_fixed = !offset.is_tensor();
  if (is_fixed && after >= 0 && offset.number().to_integer() + after >= key.size(2) - 1) after = -1;
  if (is_fixed && offset.number().to_integer() == 0 && after == 0) {
    is_causal = true;
    after = -1;
  }
  if (before < 0 && after < 0) return;
  const TensorOptions options{.device = query.device()};
  const Tensor places = arange(query.size(2), options).unsqueeze(1);
  const Tensor distances =
      arange(key.size(2), options) -
      (is_fixed ? places + offset : places + along_axis(offset.tensor().to(DType::i64), 0, 4));
  if (before >= 0) restrict_to(distances >= -before);
  if (after >= 0) restrict_to(distances <= after);
}

Tensors Attention::attend(std::optional<ScoreStage> shown) const {
  Tensor mask = allowed.defined() ? allowed : bias;
  if (allowed.defined() && bias.defined()) mask = where(allowed, bias, -infinity);
  if (!shown && softcap == 0 && !sinks.defined()) {
    return {scaled_dot_product_attention(
        query, key, value, {.attn_mask = mask, .is_causal = is_causal, .scale = scale})};
  }
  const auto per_query_head = [&](const Tensor& x) {
    return repeat_interleave(widened(x), query.size(1) / std::max<std::int64_t>(x.size(1), 1), 1);
  };
  Tensors stages = {matmul(widened(query), per_query_head(key).transpose(2, 3)) *
                    scale.value_or(1 / std::sqrt(query.size(3)))};
  stages.push_back(softcap == 0 ? stages[0] : tanh(stages[0] / softcap) * softcap);
  Tensor scores = bias.defined() ? stages[1] + widened(bias) : stages[1];
  if (allowed.defined()) scores = where(allowed, scores, -infinity);
  if (is_causal)
    scores = where(tril(new_ones(scores, {scores.size(2), scores.size(3)}, {DType::boolean})),
                   scores, -infinity);
  stages.push_back(scores);
  if (sinks.defined())
    scores = cat({scores, along_axis(sinks.to(scores.dtype()), 1, 4)
                              .expand({scores.size(0), -1, scores.size(2), 1})},
                 3);
  // A query that sees no key gives zeros.
  const Tensor is_blind = all(scores == -infinity, 3, {true});
  stages.push_back(
      where(is_blind, 0, softmax(where(is_blind, 0, scores), 3)).narrow(3, 0, key.size(2)));
  return {matmul(stages[3], per_query_head(value)).to(query.dtype()),
          stages[static_cast<std::size_t>(shown.value_or(ScoreStage::scaled))].to(query.dtype())};
}

Definitions attention_ops() {
  return {
      {"Attention", attention_op, 3, 7, {.fixed = {3}}},
      {"RotaryEmbedding", rotary_embedding_op<true>, 3, 4, {.fixed = {1, 2}}},
      {"com.microsoft::RotaryEmbedding", rotary_embedding_op<false>, 4, 4, {.fixed = {2, 3}}},
  };
}

}  // namespace weft::onnx
