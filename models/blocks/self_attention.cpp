#include "blocks/self_attention.h"

#include <algorithm>
#include <limits>
#include <vector>

#include <weft/op.h>
#include <weft/ops.h>
#include <weft/threads.h>

#include "fail.h"

namespace weft::models {
namespace {

/// One mask that hides what the bool `is_seen` hides, and is otherwise `mask`.
Tensor with_hidden(const Tensor& mask, const Tensor& is_seen) {
  if (!mask.defined() || !is_seen.defined()) return mask.defined() ? mask : is_seen;
  if (mask.dtype() == DType::boolean) return logical_and(mask, is_seen);
  return where(is_seen, mask, -std::numeric_limits<double>::infinity());
}

/// Each block of queries gets only the keys in its window, so the work is linear in the length.
Tensor attend_in_window(const Tensor& query, const Tensor& key, const Tensor& value,
                        const AttentionOptions& options, std::optional<std::int64_t> window) {
  const std::int64_t length = query.size(2);
  if (!window || *window >= length - 1)
    return scaled_dot_product_attention(query, key, value, options);
  const std::int64_t block_length = std::min(std::max<std::int64_t>(*window, 64), length);
  const std::int64_t ahead = options.is_causal ? 0 : *window;
  const TensorOptions index = {DType::i64, query.device()};
  // All blocks see the same band, which the ends of the text cut short.
  const Tensor distance = arange(*window + block_length + ahead, index) - *window -
                          arange(block_length, index).unsqueeze(1);
  const Tensor band = logical_and(distance >= -*window, distance <= ahead);
  Tensors blocks;
  for (std::int64_t first = 0; first < length; first += block_length) {
    const std::int64_t queries = std::min(block_length, length - first);
    const std::int64_t start = std::max<std::int64_t>(first - *window, 0);
    const std::int64_t keys = std::min(first + queries + ahead, length) - start;
    Tensor mask = options.attn_mask;
    if (mask.defined()) mask = mask.narrow(-1, start, keys);
    if (mask.defined() && mask.size(-2) > 1) mask = mask.narrow(-2, first, queries);
    mask = with_hidden(mask, band.narrow(0, 0, queries).narrow(1, start + *window - first, keys));
    blocks.push_back(scaled_dot_product_attention(
        query.narrow(2, first, queries), key.narrow(2, start, keys), value.narrow(2, start, keys),
        {.attn_mask = mask, .dropout_p = options.dropout_p, .scale = options.scale}));
  }
  return cat(blocks, 2);
}

/// The mask for rows that hold several texts: [batch, heads or 1, length, length].
Tensor segment_mask(const Tensor& segments, const Tensor& position_bias) {
  const Tensor places = arange(segments.size(1), {DType::i64, segments.device()});
  const Tensor is_first = segments != roll(segments, 1, 1);
  const Tensor start = cummax(where(is_first, places, 0), 1).values;
  const Tensor is_seen =
      logical_and(start.unsqueeze(2) == start.unsqueeze(1), segments.unsqueeze(1) >= 0);
  if (!position_bias.defined()) return is_seen.unsqueeze(1);
  const Tensor position = where(segments >= 0, places - start, 0);
  const Tensor entries = position.unsqueeze(2) * position_bias.size(2) + position.unsqueeze(1);
  const Tensor bias = embedding(entries, position_bias.flatten(1).t()).permute({0, 3, 1, 2});
  return with_hidden(bias, is_seen.unsqueeze(1));
}

/// Its inputs are the queries, keys, values, segments and position bias. Each text
/// attends by itself, so one plan serves texts of all lengths and no score is computed in vain.
class SegmentAttention : public Op {
 public:
  explicit SegmentAttention(const SelfAttentionOptions& options)
      : scale_(options.scale), is_causal_(options.is_causal), window_(options.window) {}

  std::string_view name() const override { return "segment_attention"; }
  Traits traits() const override { return {.contiguous = {3}, .pure = true}; }
  OpParameters parameters() const override {
    return {{"scale", Scalar(scale_)},
            {"is_causal", Scalar(is_causal_)},
            {"window", Scalar(window_.value_or(-1))}};
  }

  /// The result is [batch, length, heads, features], as the next projection reads it.
  Specs outputs(const Specs& in) const override {
    const Spec& query = in[0];
    return {Spec(query.dtype, {query.size(0), query.size(2), query.size(1), query.size(3)})};
  }

  bool cpu(const Tensors& in, const Tensors& out) const override {
    const std::vector<Piece> pieces = split_work(in[3], in[0].size(1));
    parallel_for(std::ssize(pieces), 1, [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t i = begin; i < end; ++i) run(pieces[i], in, out[0].transpose(1, 2));
    });
    return true;
  }

  Tensors definition(const Tensors& in) const override {
    const AttentionOptions options = {
        .attn_mask = segment_mask(in[3], in[4]), .is_causal = is_causal_, .scale = scale_};
    return {attend_in_window(in[0], in[1], in[2], options, window_).transpose(1, 2)};
  }

 private:
  /// Some heads of one text.
  struct Piece {
    std::int64_t row, start, length, first_head, heads;
    bool is_padding;
  };

  static std::vector<Piece> split_work(const Tensor& segments, std::int64_t heads) {
    // Longer texts are split by heads, so that even a single one keeps all threads busy.
    constexpr std::int64_t short_text = 96;
    const std::int64_t length = segments.size(1);
    std::vector<Piece> pieces;
    for (std::int64_t row = 0; row < segments.size(0); ++row) {
      const std::int64_t* numbers = segments.data<const std::int64_t>() + row * length;
      for (std::int64_t start = 0, end = 0; start < length; start = end) {
        while (end < length && numbers[end] == numbers[start]) ++end;
        const bool is_padding = numbers[start] < 0;
        const bool is_split = !is_padding && end - start > short_text && num_threads() > 1;
        const std::int64_t step = is_split ? 1 : heads;
        for (std::int64_t head = 0; head < heads; head += step)
          pieces.push_back({row, start, end - start, head, step, is_padding});
      }
    }
    return pieces;
  }

  void run(const Piece& piece, const Tensors& in, const Tensor& result) const {
    const auto part_of = [&](const Tensor& x) {
      return x.narrow(0, piece.row, 1)
          .narrow(1, piece.first_head, piece.heads)
          .narrow(2, piece.start, piece.length);
    };
    if (piece.is_padding) {
      part_of(result).zero_();
      return;
    }
    Tensor bias = in[4];
    if (bias.defined()) {
      bias = bias.narrow(1, 0, piece.length).narrow(2, 0, piece.length);
      if (bias.size(0) > 1) bias = bias.narrow(0, piece.first_head, piece.heads);
    }
    part_of(result).copy_(
        attend_in_window(part_of(in[0]), part_of(in[1]), part_of(in[2]),
                         {.attn_mask = bias, .is_causal = is_causal_, .scale = scale_}, window_));
  }

  double scale_;
  bool is_causal_;
  std::optional<std::int64_t> window_;
};

void require_one_for_each_token(const Tensor& x, std::string_view name, DType dtype,
                                const Tensor& query) {
  if (!x.defined() || (x.dtype() == dtype && x.shape() == Shape{query.size(0), query.size(2)}))
    return;
  fail(ErrorKind::shape, "expected {} as {} of [{}, {}], got {}", name, to_string(dtype),
       query.size(0), query.size(2), to_string(x.spec()));
}

}  // namespace

Tensor attend_to_self(const Tensor& query, const Tensor& key, const Tensor& value,
                      const SelfAttentionOptions& options) {
  require_one_for_each_token(options.is_token, "is_token", DType::boolean, query);
  require_one_for_each_token(options.segments, "segments", DType::i64, query);
  if (options.is_token.defined() && options.segments.defined())
    fail(ErrorKind::argument, "give a layer is_token or segments, and not both");
  Tensor mask = options.position_bias;
  if (options.segments.defined() && options.dropout_p == 0 && query.device().is_cpu()) {
    return apply(SegmentAttention(options), {query, key, value, options.segments, mask})[0]
        .transpose(1, 2);
  }
  if (options.segments.defined()) mask = segment_mask(options.segments, mask);
  if (options.is_token.defined())
    mask = with_hidden(mask, options.is_token.unsqueeze(1).unsqueeze(1));
  return attend_in_window(query, key, value,
                          {mask, options.dropout_p, options.is_causal, options.scale},
                          options.window);
}

}  // namespace weft::models
