#include <weft/autocast.h>
#include <weft/ops/attention.h>
#include <weft/ops/creation.h>
#include <weft/ops/decoding.h>
#include <weft/ops/elementwise.h>
#include <weft/ops/reduction.h>

#include <algorithm>
#include <cmath>

#include "core/dtypes.h"
#include "core/fail.h"
#include "ops/pure_op.h"

#include "ops/portable/cached_attention.h"

namespace weft {
namespace {

struct CachedAttention : PureOp {
  /// The last two are i64, with a value for each of the batch. The length may be absent.
  enum Input : std::uint8_t { new_queries, cached_keys, cached_values, position, length };

  explicit CachedAttention(double score_scale) : scale(score_scale) {}

  std::string_view name() const override { return "cached_attention"; }
  OpParameters parameters() const override { return {{"scale", Scalar(scale)}}; }

  Specs outputs(const Specs& in) const override {
    Shape shape = in[new_queries].shape;
    shape.back() = in[cached_values].size(-1);
    return {Spec(in[new_queries].dtype, shape)};
  }

  /// Each member of the batch is plain attention over the part of its cache that is in use.
  bool cpu(const Tensors& in, const Tensors& out) const override {
    const std::int64_t count = in[new_queries].size(2);
    for (std::int64_t member = 0; member < in[new_queries].size(0); ++member) {
      const auto of_member = [&](Input which) { return in[which].select(0, member); };
      const auto first = of_member(position).item<std::int64_t>();
      const bool has_length = in[length].defined();
      const std::int64_t valid = has_length ? of_member(length).item<std::int64_t>() : 0;
      const std::int64_t capacity = in[cached_keys].size(2);
      if (first < 0 || valid < 0 || valid > capacity ||
          first > capacity - (has_length ? 0 : count)) {
        fail(ErrorKind::index, "{} queries from position {}{} do not fit a cache of {}", count,
             first, has_length ? fmt::format(" with the length {}", valid) : "", capacity);
      }
      const std::int64_t seen = has_length ? std::min(valid, first + count) : first + count;
      AttentionOptions options = {.is_causal = first == 0, .scale = scale};
      if (first > 0 && first + 1 < seen) {
        options.attn_mask = arange(seen) <= arange(first, first + count).unsqueeze(1);
      }
      out[0].select(0, member).copy_(scaled_dot_product_attention(
          of_member(new_queries), of_member(cached_keys).narrow(1, 0, seen),
          of_member(cached_values).narrow(1, 0, seen), options));
    }
    return true;
  }

  bool portable(const Tensors& in, const Tensors& out) const override {
    portable::attend_to_cache(out[0], in, scale);
    return true;
  }

  /// For the gradient.
  Tensors definition(const Tensors& in) const override {
    const TensorOptions options = {.device = in[new_queries].device()};
    const auto per_member = [&](Input which) { return in[which].reshape({-1, 1, 1, 1}); };
    const Tensor key = arange(in[cached_keys].size(2), options);
    Tensor sees =
        key <= per_member(position) + arange(in[new_queries].size(2), options).unsqueeze(1);
    if (in[length].defined()) sees = logical_and(sees, key < per_member(length));
    const Tensor is_used = any(sees, 2).unsqueeze(-1);
    return {scaled_dot_product_attention(in[new_queries], where(is_used, in[cached_keys], 0),
                                         where(is_used, in[cached_values], 0),
                                         {.attn_mask = sees, .scale = scale})};
  }

  double scale;
};

void check_shapes(const Spec& query, const Spec& key, const Spec& value) {
  require_floating(query);
  require_same_dtype(query, key);
  require_same_dtype(query, value);
  const bool fits = query.dim() == 4 && key.dim() == 4 && value.dim() == 4 &&
                    query.size(0) == key.size(0) && query.size(3) == key.size(3) &&
                    std::equal(key.shape.begin(), key.shape.begin() + 3, value.shape.begin()) &&
                    key.size(1) > 0 && query.size(1) % key.size(1) == 0;
  if (fits) return;
  fail(ErrorKind::shape,
       "expected a query [batch, heads, queries, E], keys [batch, shared heads, capacity, E] and "
       "values like the keys, got {}, {} and {}",
       query.shape, key.shape, value.shape);
}

Tensor for_each_member(const Tensor& counts, std::int64_t batch) {
  require_index(counts.spec());
  if (counts.dim() > 1 || (counts.numel() != 1 && counts.numel() != batch)) {
    fail(ErrorKind::shape, "expected one position or length, or {}, got {}", batch, counts.spec());
  }
  return counts.to(DType::i64).expand({batch});
}

}  // namespace

Tensor cached_attention(const Tensor& query, const Tensor& keys, const Tensor& values,
                        const Tensor& position, const CachedAttentionOptions& options) {
  const OpScope scope("cached_attention");
  // Narrowing whole caches would cost more than it saved, so only a query follows them.
  const bool follows = Autocast::dtype() == keys.dtype() && query.dtype() == DType::f32;
  const Tensor asking = follows ? query.to(keys.dtype()) : query;
  check_shapes(asking.spec(), keys.spec(), values.spec());
  const double scale =
      options.scale.value_or(1 / std::sqrt(std::max<std::int64_t>(query.size(3), 1)));
  if (!std::isfinite(scale)) fail(ErrorKind::argument, "expected a finite scale, got {}", scale);
  const std::int64_t batch = query.size(0);
  const Tensor length =
      options.length.defined() ? for_each_member(options.length, batch) : Tensor();
  return apply(CachedAttention(scale),
               {asking, keys, values, for_each_member(position, batch), length})[0]
      .to(query.dtype());
}

}  // namespace weft
