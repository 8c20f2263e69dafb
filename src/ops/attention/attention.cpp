#include <weft/op.h>
#include <weft/ops/activation.h>
#include <weft/ops/attention.h>
#include <weft/ops/creation.h>
#include <weft/ops/elementwise.h>
#include <weft/ops/linalg.h>
#include <weft/ops/random.h>
#include <weft/ops/rearrange.h>
#include <weft/ops/reduction.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/axes.h"
#include "core/dtypes.h"
#include "core/fail.h"
#include "core/tensor_impl.h"
#include "cpu/attention/attention.h"
#include "dispatch/formula.h"
#include "ops/linalg/matrices.h"
#include "ops/narrowing.h"
#include "ops/portable/attention.h"
#include "ops/pure_op.h"
#include "ops/widened.h"

namespace weft {
namespace {

constexpr double masked_score = -std::numeric_limits<double>::infinity();

/// The positions of the ops' inputs. The backward op has all of them.
enum Input : std::uint8_t { queries, keys, values, mask, output, statistics, output_gradient };

/// The query heads that share each key head.
std::int64_t group_size(const Tensors& in) {
  return in[keys].size(-3) == 0 ? 1 : in[queries].size(-3) / in[keys].size(-3);
}

/// A result with `features` for each row of `like`. Heads are usually split from the features of a
/// sequence and joined again afterwards, which needs no copy if they stay side by side.
Spec laid_out_like(const Spec& like, std::int64_t features) {
  Spec spec(like.dtype, with_axes(leading_axes(like.shape, 1), {features}));
  if (spec.numel() > 0 && like.stride(-3) > 0 && like.stride(-3) < like.stride(-2)) {
    spec.strides[spec.dim() - 3] = features;
    spec.strides[spec.dim() - 2] = features * like.size(-3);
  }
  return spec;
}

Spec statistics_spec(const Spec& query) {
  return {compute_dtype(query.dtype), with_axes(leading_axes(query.shape, 1), {2})};
}

/// What the forward and the backward op have in common. Their operands have at least three axes,
/// the same ones before the heads, and as many key heads as value heads.
struct AttentionOp : PureOp {
  AttentionOp(double score_scale, bool is_causal) : scale(score_scale), causal(is_causal) {}

  OpParameters parameters() const override {
    return {{"scale", Scalar(scale)}, {"is_causal", Scalar(causal)}};
  }

  /// Keys or values, widened, with a head for each query head.
  static Tensor per_query_head(const Tensors& in, Input which) {
    const std::int64_t group = group_size(in);
    return group == 1 ? widened(in[which]) : repeat_interleave(widened(in[which]), group, -3);
  }

  Tensor scores(const Tensors& in) const {
    Tensor result =
        matmul(widened(in[queries]) * scale, per_query_head(in, keys).transpose(-1, -2));
    if (in[mask].defined()) {
      result = in[mask].dtype() == DType::boolean ? where(in[mask], result, masked_score)
                                                  : result + widened(in[mask]);
    }
    if (!causal) return result;
    const TensorOptions options{.device = result.device()};
    const Tensor is_later =
        arange(result.size(-1), options) > arange(result.size(-2), options).unsqueeze(1);
    return masked_fill(result, is_later, masked_score);
  }

  /// A softmax that gives zeros, and passes no gradient, where all keys are hidden.
  static Tensor weights(const Tensor& scores) {
    const Tensor is_blind = all(scores == masked_score, -1, {.keepdim = true});
    return masked_fill(softmax(masked_fill(scores, is_blind, 0), -1), is_blind, 0);
  }

  /// The kernels take no empty operands. The definitions do.
  static bool is_empty(const Tensors& in) {
    return in[queries].numel() == 0 || in[keys].numel() == 0 || in[values].numel() == 0;
  }

  /// Splits the heads into key heads and groups. Tensors of key heads serve a whole group.
  static cpu::MatrixBatch grouped(const Tensors& in, cpu::MatrixBatch heads, bool of_keys) {
    const std::int64_t stride = heads.strides.back();
    if (!of_keys) heads.strides.back() *= group_size(in);
    heads.strides.push_back(of_keys ? 0 : stride);
    return heads;
  }

  static cpu::MatrixBatch source(const Tensors& in, Input which) {
    return grouped(in, matrices_of(in[which], in[which].shape()), which == keys || which == values);
  }

  static cpu::ResultBatch target(const Tensors& in, const Tensor& result, bool of_keys) {
    return {address_of(result), result.stride(-2),
            grouped(in, matrices_of(result, result.shape()), of_keys).strides};
  }

  cpu::Attention describe(const Tensors& in) const {
    cpu::Attention problem{.batch = with_axes(leading_axes(in[keys].shape(), 2), {group_size(in)}),
                           .queries = in[queries].size(-2),
                           .keys = in[keys].size(-2),
                           .features = in[queries].size(-1),
                           .value_features = in[values].size(-1),
                           .query = source(in, queries),
                           .key = source(in, keys),
                           .value = source(in, values),
                           .scale = scale,
                           .causal = causal};
    if (in[mask].defined()) {
      const Shape shape = with_axes(leading_axes(in[queries].shape(), 1), {problem.keys});
      problem.mask = grouped(in, matrices_of(in[mask], shape), false);
    }
    return problem;
  }

  portable::Attention operands(const Tensors& in) const {
    return {in[queries], in[keys], in[values], in[mask], scale, causal};
  }

  double scale;
  bool causal;
};

/// The gradients of the queries, keys and values. The output and the statistics among its inputs
/// only save the kernel work. The definition, which gives higher derivatives, does without.
struct AttentionBackward : AttentionOp {
  using AttentionOp::AttentionOp;

  std::string_view name() const override { return "scaled_dot_product_attention_backward"; }

  Specs outputs(const Specs& in) const override {
    Specs results;
    for (const Input which : {queries, keys, values}) {
      results.push_back(laid_out_like(in[which], in[which].size(-1)));
    }
    return results;
  }

  bool cpu(const Tensors& in, const Tensors& out) const override {
    if (is_empty(in)) return false;
    cpu::attend_backward(describe(in), {.output = source(in, output),
                                        .output_gradient = source(in, output_gradient),
                                        .statistics = address_of(in[statistics]),
                                        .query = target(in, out[queries], false),
                                        .key = target(in, out[keys], true),
                                        .value = target(in, out[values], true)});
    return true;
  }

  bool portable(const Tensors& in, const Tensors& out) const override {
    const portable::Attention problem = operands(in);
    if (is_empty(in) || !problem.fits_tiles()) return false;
    portable::attend_backward(problem, in[output], in[statistics], in[output_gradient], out);
    return true;
  }

  Tensors definition(const Tensors& in) const override {
    const Tensor grad = widened(in[output_gradient]);
    const Tensor shares = weights(scores(in));
    const Tensor pulls = shares * matmul(grad, per_query_head(in, values).transpose(-1, -2));
    const Tensor score_grad = (pulls - shares * sum(pulls, -1, {.keepdim = true})) * scale;
    const auto per_key_head = [&](const Tensor& x, Input which) {
      const Shape& shape = in[which].shape();
      const Shape groups{product(shape, 0, x.dim() - 2), group_size(in), x.size(-2), x.size(-1)};
      return sum(x.reshape(groups), 1).reshape(shape).to(in[which].dtype());
    };
    return {matmul(score_grad, per_query_head(in, keys)).to(in[queries].dtype()),
            per_key_head(matmul(score_grad.transpose(-1, -2), widened(in[queries])), keys),
            per_key_head(matmul(shares.transpose(-1, -2), grad), values)};
  }
};

/// Its second output holds the statistics of each softmax (see cpu::attend) for the backward pass.
struct Attention : AttentionOp {
  using AttentionOp::AttentionOp;

  std::string_view name() const override { return "scaled_dot_product_attention"; }

  Specs outputs(const Specs& in) const override {
    const Spec& query = in[queries];
    return {laid_out_like(query, in[values].size(-1)), statistics_spec(query)};
  }

  std::optional<InputAxes> independent_along(const Specs& in, int axis) const override {
    if (axis >= in[queries].dim() - 3) return {};
    return broadcast_input_axes(in, axis);
  }

  Traits traits() const override { return {.differentiable = {0}, .pure = true}; }

  bool cpu(const Tensors& in, const Tensors& out) const override {
    if (is_empty(in)) return false;
    cpu::attend(describe(in), target(in, out[0], false), address_of(out[1]));
    return true;
  }

  bool portable(const Tensors& in, const Tensors& out) const override {
    const portable::Attention problem = operands(in);
    if (is_empty(in) || !problem.fits_tiles()) return false;
    portable::attend(problem, out[0], out[1]);
    return true;
  }

  Tensors definition(const Tensors& in) const override {
    const Tensor masked = scores(in);
    const Tensor shares = weights(masked);
    const Tensor result = matmul(shares, per_query_head(in, values)).to(in[queries].dtype());
    if (masked.size(-1) == 0) {
      const Spec spec = statistics_spec(in[queries].spec());
      return {result, zeros(spec.shape, {.dtype = spec.dtype, .device = result.device()})};
    }
    // The largest score has exp(score - shift) = 1, so its weight is the factor.
    const Tensor maxima = amax(masked.detach(), -1, {.keepdim = true});
    const Tensor factors = amax(shares.detach(), -1, {.keepdim = true});
    return {result, cat({masked_fill(maxima, maxima == masked_score, 0), factors}, -1)};
  }

  Tensors backward(const Backward& context) const override {
    // The gradient of a mask is as large as the scores, so blocks would save nothing.
    if (context.needs.contains(mask)) return {};
    Tensors in = context.in;
    in.append(Tensors{context.out[0].detach(), context.out[1], context.grads[0]});
    return apply(AttentionBackward(scale, causal), in);
  }
};

void check_operands(const Tensor& query, const Tensor& key, const Tensor& value) {
  require_defined(query.defined() ? query.spec() : Spec(), "the query");
  require_defined(key.defined() ? key.spec() : Spec(), "the key");
  require_defined(value.defined() ? value.spec() : Spec(), "the value");
  require_floating(query.spec());
  require_same_dtype(query.spec(), key.spec());
  require_same_dtype(query.spec(), value.spec());
  if (query.dim() < 2 || key.dim() < 2 || value.dim() < 2 || query.size(-1) != key.size(-1) ||
      key.size(-2) != value.size(-2)) {
    fail(ErrorKind::shape,
         "expected a query [..., L, E], a key [..., S, E] and a value [..., S, V], got {}, {} and "
         "{}",
         query.shape(), key.shape(), value.shape());
  }
}

void check_mask(const Tensor& given, DType dtype, const Shape& scores) {
  if (given.dtype() != DType::boolean && given.dtype() != dtype &&
      given.dtype() != compute_dtype(dtype)) {
    fail(ErrorKind::dtype, "expected a mask of bool or {}, got {}", dtype, given.spec());
  }
  if (!broadcasts_to(given.shape(), scores)) {
    fail(ErrorKind::shape, "the mask {} does not broadcast to the scores {}", given.shape(),
         scores);
  }
}

std::int64_t count_heads(const Tensor& x) { return x.dim() > 2 ? x.size(-3) : 1; }

/// `x` as [batch..., heads, length, features]. Its own heads must divide `heads`.
Tensor spread(const Tensor& x, const Shape& batch, std::int64_t heads) {
  const std::int64_t own = count_heads(x);
  const Shape shape = with_axes(batch, {heads, x.size(-2), x.size(-1)});
  if (x.shape() == shape) return x;
  return (own == heads || own == 1 ? x : repeat_interleave(x, heads / own, -3)).expand(shape);
}

/// The operands in the form that the ops take.
Tensors align(const Tensor& query, const Tensor& key, const Tensor& value) {
  const std::int64_t key_heads = count_heads(key);
  const std::int64_t value_heads = count_heads(value);
  std::int64_t heads = count_heads(query);
  if (heads == 1) heads = key_heads == 1 ? value_heads : key_heads;
  for (const std::int64_t shared : {key_heads, value_heads}) {
    if (shared != heads && shared != 1 && (shared == 0 || heads == 0 || heads % shared != 0)) {
      fail(ErrorKind::shape, "the heads of the query {} are no multiple of those of {} and {}",
           query.shape(), key.shape(), value.shape());
    }
  }
  const std::int64_t shared = key_heads == value_heads && heads > 0 ? key_heads : heads;
  const Shape batch = broadcast_shapes(
      leading_axes(query.shape(), 3),
      broadcast_shapes(leading_axes(key.shape(), 3), leading_axes(value.shape(), 3)));
  return {spread(query, batch, heads), spread(key, batch, shared), spread(value, batch, shared)};
}

Tensor attend(const Tensor& query, const Tensor& key, const Tensor& value,
              const AttentionOptions& options) {
  check_operands(query, key, value);
  if (!(options.dropout_p >= 0 && options.dropout_p <= 1)) {
    fail(ErrorKind::argument, "expected dropout_p from 0 to 1, got {}", options.dropout_p);
  }
  if (options.scale && !std::isfinite(*options.scale)) {
    fail(ErrorKind::argument, "expected a finite scale, got {}", *options.scale);
  }
  Tensors in = align(query, key, value);
  if (options.attn_mask.defined()) {
    check_mask(options.attn_mask, query.dtype(),
               with_axes(leading_axes(in[queries].shape(), 1), {key.size(-2)}));
  }
  in.push_back(options.attn_mask);

  const auto features = static_cast<double>(std::max<std::int64_t>(query.size(-1), 1));
  const Attention op(options.scale.value_or(1 / std::sqrt(features)), options.is_causal);
  Tensor result;
  if (options.dropout_p == 0) {
    result = apply(op, in)[0];
  } else {
    const Tensor kept = dropout(Attention::weights(op.scores(in)), options.dropout_p);
    result = matmul(kept, Attention::per_query_head(in, values)).to(query.dtype());
  }
  return std::max({query.dim(), key.dim(), value.dim()}) == 2 ? result.squeeze(0) : result;
}

}  // namespace

Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const AttentionOptions& options) {
  const OpScope scope("scaled_dot_product_attention");
  return with_autocast({query, key, value},
                       [&](const Tensors& in) { return attend(in[0], in[1], in[2], options); });
}

}  // namespace weft
