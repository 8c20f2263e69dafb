// The attention ops that ONNX Runtime's optimizer and its model builder write.

#include "ops/attention.h"
#include "ops/integer_products.h"
#include "ops/quantization.h"

namespace weft::onnx {
namespace {

/// A scale of 0 stands for the usual one.
std::optional<double> stated_scale(NodeReader& node) {
  const double scale = node.number("scale", 0);
  return scale == 0 ? std::nullopt : std::optional(scale);
}

/// The attributes of `Attention`, `QAttention` and `MultiHeadAttention`.
struct MaskedHeads {
  explicit MaskedHeads(NodeReader& node)
      : heads(node.count("num_heads", 1)),
        scale(stated_scale(node)),
        filter_value(node.number("mask_filter_value", -10000)),
        is_causal(node.flag("unidirectional")) {}

  /// `mask` has each sequence's end, or its ends and then its starts, or a flag for each key.
  Tensor kept_keys(const Tensor& mask, const Attention& attention) const {
    const std::int64_t batch = attention.query.size(0);
    const std::int64_t queries = attention.query.size(2);
    const std::int64_t keys = attention.key.size(2);
    if (mask.dim() == 2) return (mask > 0).unsqueeze(1).unsqueeze(1);
    if (mask.dim() == 3) return (mask > 0).unsqueeze(1);
    if (mask.dim() == 4) return mask.narrow(2, keys - queries, queries).narrow(3, 0, keys) > 0;
    if (mask.numel() != batch && mask.numel() != 2 * batch)
      fail(ErrorKind::unsupported, "the mask {} is not supported for a batch of {}", mask.spec(),
           batch);
    const Tensor places = arange(keys, {mask.dtype(), mask.device()});
    const Tensor kept = places < along_axis(mask.flatten().narrow(0, 0, batch), 0, 4);
    return mask.numel() == batch ? kept : kept & (places >= along_axis(mask.slice(0, batch), 0, 4));
  }

  Tensors attend(Attention attention, const Tensor& mask, const Tensor& bias,
                 std::optional<ScoreStage> shown = {}) const {
    attention.scale = scale;
    if (mask.defined())
      attention.add_bias(where(kept_keys(mask, attention), new_zeros(attention.query, {}),
                               filter_for(attention.query)));
    if (bias.defined()) attention.add_bias(bias);
    if (is_causal)
      attention.restrict_to_window(attention.key.size(2) - attention.query.size(2), -1, 0);
    Tensors results = attention.attend(shown);
    results[0] = join_heads(results[0]);
    return results;
  }

  double filter_for(const Tensor& x) const {
    return x.dtype() == DType::f16 ? std::max(filter_value, -65504.0) : filter_value;
  }

  /// From the three projections side by side. `past` has the keys and then the values.
  Tensors attend_to_self(const Tensor& projected, Shape widths, const Tensor& mask,
                         const Tensor& past, const Tensor& bias) const {
    if (widths.empty()) widths = Shape(3, projected.size(-1) / 3);
    if (widths.size() != 3) fail(ErrorKind::format, "it needs three hidden sizes, got {}", widths);
    const Tensors parts = projected.split(widths, -1);
    Attention attention{split_heads(parts[0], heads), split_heads(parts[1], heads),
                        split_heads(parts[2], heads)};
    if (past.defined()) {
      attention.key = cat({past.select(0, 0), attention.key}, 2);
      attention.value = cat({past.select(0, 1), attention.value}, 2);
    }
    const bool has_present = widths[1] == widths[2];
    return {attend(attention, mask, bias)[0],
            has_present ? stack({attention.key, attention.value}) : Tensor()};
  }

  std::int64_t heads;
  std::optional<double> scale;
  double filter_value;
  bool is_causal;
};

void refuse_flags(NodeReader& node, std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) {
    if (node.flag(name))
      fail(ErrorKind::unsupported, "the attribute '{}' is supported only as 0", name);
  }
}

NodeFunction projected_attention(NodeReader& node) {
  refuse_flags(node, {"do_rotary", "past_present_share_buffer", "rotary_embedding_dim"});
  return [how = MaskedHeads(node), widths = node.counts("qkv_hidden_sizes", 1)](const Call& call) {
    return how.attend_to_self(linear(call[0], call[1].t(), call.optional(2)), widths,
                              call.optional(3), call.optional(4), call.optional(5));
  };
}

NodeFunction quantized_attention(NodeReader& node) {
  refuse_flags(node, {"do_rotary", "past_present_share_buffer"});
  return [how = MaskedHeads(node)](const Call& call) {
    const auto parameter = [&](std::size_t position) {
      return per_tensor_if_single(call.optional(position));
    };
    const Tensor projected = scaled_product({call[0], parameter(3), parameter(6), {}},
                                            {call[1], parameter(4), parameter(7), {}});
    return how.attend_to_self(projected.to(call.spec(2).dtype) + call[2], {}, call.optional(5),
                              call.optional(8), {});
  };
}

NodeFunction multi_head_attention(NodeReader& node) {
  return [how = MaskedHeads(node)](const Call& call) {
    // The query may come packed with the key and the value, and the key with the value.
    Tensors parts = {call[0], call.optional(1), call.optional(2)};
    const std::size_t packed = parts[0].dim() == 5 ? 0 : 1;
    if (parts[packed].defined() && parts[packed].dim() == 5) {
      const Tensor whole = parts[packed];
      for (std::size_t i = packed; i < 3; ++i)
        parts[i] = whole.select(3, static_cast<std::int64_t>(i - packed)).flatten(2);
    }
    for (std::size_t i = 0; i < 3; ++i) {
      if (!parts[i].defined()) fail(ErrorKind::format, "its input {} is missing", i);
      // Keys and values of four axes are a cache, and have their bias already.
      if (i > 0 && parts[i].dim() == 4) continue;
      const std::int64_t start = static_cast<std::int64_t>(i) * call.spec(0).size(-1) *
                                 (call.spec(0).dim() == 5 ? how.heads : 1);
      if (call.has(3)) parts[i] = parts[i] + call[3].narrow(0, start, parts[i].size(-1));
      parts[i] = split_heads(parts[i], how.heads);
    }
    for (std::size_t i = 1; i < 3 && call.has(6); ++i) parts[i] = cat({call[5 + i], parts[i]}, 2);
    const Tensors results =
        how.attend({parts[0], parts[1], parts[2]}, call.optional(4), call.optional(5),
                   call.wants(3) ? std::optional(ScoreStage::masked) : std::nullopt);
    return Tensors{results[0], parts[1], parts[2], results.back()};
  };
}

/// The caches hold each sequence from their start, and may have room to spare.
NodeFunction grouped_query_attention(NodeReader& node) {
  refuse_flags(node, {"sliding_window_cache", "qk_output"});
  node.choice("k_quant_type", {"NONE"});
  node.choice("v_quant_type", {"NONE"});
  node.refuse_input(12, "k_scale");
  node.refuse_input(13, "v_scale");
  const double norm_eps = node.number("qk_norm_epsilon", 1e-6F);
  const std::int64_t window = node.count("local_window_size", -1, -1);
  return [=, heads = node.count("num_heads", 1), key_heads = node.count("kv_num_heads", 1),
          scale = stated_scale(node), softcap = node.number("softcap", 0),
          rotates = node.flag("do_rotary"), is_interleaved = node.flag("rotary_interleaved"),
          is_causal = node.flag("causal", true), is_smooth = node.integer("smooth_softmax", 0) == 1,
          eps = std::pair(node.number("q_norm_epsilon", norm_eps),
                          node.number("k_norm_epsilon", norm_eps))](const Call& call) {
    Tensors parts =
        call.has(1)
            ? Tensors{split_heads(call[0], heads), split_heads(call[1], key_heads),
                      split_heads(call[2], key_heads)}
            : split_heads(call[0], heads + 2 * key_heads).split({heads, key_heads, key_heads}, 1);
    const std::int64_t length = parts[0].size(2);
    const std::int64_t total = call.integer(6);
    const Tensor lengths = call[5].to(DType::i64).flatten() + 1;
    // A first prompt starts at 0 however short it is, since it is padded at its end.
    const Tensor starts = total == length ? zeros_like(lengths) : lengths - length;
    const Tensor places = starts.unsqueeze(1) + arange(length, call.with(DType::i64));
    for (std::size_t i = 0; i < 2; ++i) {
      if (call.has(14 + i))
        parts[i] =
            rms_norm(parts[i], parts[i].size(3), {call[14 + i], i == 0 ? eps.first : eps.second});
      const Tensor positions = call.has(9) ? call[9] : places;
      if (rotates)
        parts[i] = rotated(parts[i], embedding(positions, call[7]), embedding(positions, call[8]),
                           is_interleaved);
    }
    for (std::size_t i = 1; i < 3 && (call.has(3) || total != length); ++i) {
      const Tensor past = call[2 + i];
      const Tensor room = total > past.size(2) ? pad(past, {0, 0, 0, total - past.size(2)}) : past;
      parts[i] =
          scatter(room, 2, places.view({-1, 1, length, 1}).expand(parts[i].shape()), parts[i]);
    }
    Attention attention{parts[0], parts[1].narrow(2, 0, total), parts[2].narrow(2, 0, total), scale,
                        softcap};
    if (call.has(11) || is_smooth)
      attention.sinks = call.has(11) ? call[11] : new_zeros(parts[0], {heads});
    if (call.has(10)) attention.add_bias(call[10].narrow(3, 0, total));
    attention.restrict_to(arange(total, call.with(DType::i64)) < along_axis(lengths, 0, 4));
    attention.restrict_to_window(starts, window > 0 ? window - 1 : -1, is_causal ? 0 : -1);
    return Tensors{join_heads(attention.attend()[0]), parts[1], parts[2]};
  };
}

}  // namespace

Definitions fused_attention_ops() {
  return {
      {"com.microsoft::Attention", projected_attention, 2, 6},
      {"com.microsoft::GroupQueryAttention",
       grouped_query_attention,
       7,
       16,
       {.reads = {6}, .fixed = {7, 8}}},
      {"com.microsoft::MultiHeadAttention", multi_head_attention, 1, 8},
      {"com.microsoft::QAttention", quantized_attention, 5, 9, {.fixed = {3, 4}}},
  };
}

}  // namespace weft::onnx
