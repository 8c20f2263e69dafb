// Attention, written out as softmax(query keyᵀ) value. Before the softmax the scores may be scaled,
// have masks added and have places filled with a huge negative number, in any order. After it, NaN
// may be replaced by 0. The batch axes may be reshaped at any point.

#include <cmath>
#include <limits>

#include <weft/ops.h>

#include "core/layout.h"
#include "plan/passes/fused_map.h"
#include "plan/passes/matcher.h"

namespace weft::plan {
namespace {

using tile::Opcode;

/// Adding a score to a number below this gives that number, so to fill with it is to add it.
constexpr double absorbing_fill = -1e30;
constexpr int most_score_steps = 6;

struct ScoreMask {
  Tensor tensor;  ///< Floats to add, or the bool condition of a fill.
  double scale;   ///< What it is multiplied by afterwards.
  double fill = 0;
  bool fills_where = false;
};

struct Scores {
  int product = -1;
  double scale = 1;
  std::vector<ScoreMask> masks = {};
  Shape shape = {};  ///< That in which the masks apply.
};

/// Whether both hold all of one buffer's matrices, in the same order.
bool has_same_matrices(const Tensor& a, const Tensor& b) {
  return buffer_of(a) == buffer_of(b) && a.dim() >= 2 && b.dim() >= 2 && a.is_contiguous() &&
         b.is_contiguous() && a.dtype() == b.dtype() && a.numel() == b.numel() &&
         a.size(-1) == b.size(-1) && a.size(-2) == b.size(-2);
}

/// Follows `operand` back to the product that it comes from. `later` is what is known of the steps
/// after it.
std::optional<Scores> trace_scores(const Matcher& matcher, const Tensor& operand, Scores later,
                                   int depth) {
  const int source = operand.defined() ? matcher.producer_of(operand) : -1;
  if (source < 0 || depth > most_score_steps || matcher.only_reader_of(source) < 0) return {};
  const Step& step = matcher.step(source);
  const Tensor& result = step.out[0];
  if (!has_same_matrices(operand, result)) return {};
  if (is_known_as(step, KnownOp::Kind::matmul)) {
    later.product = source;
    return later;
  }
  const auto go_on = [&](const Term& term, const Scores& known) -> std::optional<Scores> {
    const Tensor& earlier = term.tensor;
    if (!earlier.defined() || earlier.shape() != result.shape() ||
        earlier.dtype() != result.dtype())
      return {};
    return trace_scores(matcher, earlier, known, depth + 1);
  };
  const Term term = matcher.term_of(result);
  if (const auto scaled = matcher.split_number(term, Opcode::mul)) {
    if (!(scaled->second > 0 && scaled->second <= 1e4)) return {};
    later.scale *= scaled->second;
    return go_on(scaled->first, later);
  }
  if (term.opcode != Opcode::add && term.opcode != Opcode::select) return {};
  if (!later.masks.empty() && later.shape != result.shape()) return {};
  later.shape = result.shape();
  const int first = term.opcode == Opcode::add ? 0 : 1;
  for (const int own : {0, 1}) {
    const Term other = matcher.operand_of(term, first + 1 - own);
    ScoreMask mask{other.tensor, later.scale};
    if (term.opcode == Opcode::select) {
      if (!other.number || !(*other.number <= absorbing_fill) || later.scale != 1) continue;
      mask = {matcher.operand_of(term, 0).tensor, 1, *other.number, own == 1};
    }
    const DType dtype = term.opcode == Opcode::select ? DType::boolean : result.dtype();
    if (!mask.tensor.defined() || mask.tensor.dtype() != dtype) continue;
    Scores known = later;
    known.masks.push_back(mask);
    if (auto found = go_on(matcher.operand_of(term, first + own), known)) return found;
  }
  return {};
}

/// The sum of what the masks add to the scores. Undefined without any.
Tensor additive_mask(const std::vector<ScoreMask>& masks, const Tensor& like) {
  Tensor total;
  for (auto mask = masks.rbegin(); mask != masks.rend(); ++mask) {
    if (mask->fill == 0) {
      const Tensor term = mask->scale == 1 ? mask->tensor : mask->tensor * mask->scale;
      total = total.defined() ? total + term : term;
      continue;
    }
    if (!total.defined()) total = new_zeros(like, {});
    total = mask->fills_where ? where(mask->tensor, mask->fill, total)
                              : where(mask->tensor, total, mask->fill);
  }
  return total;
}

/// If the softmax at `position` is followed by `where(isnan(x), 0, x)`, the position of that.
/// Otherwise -1. Exporters put nothing but constants between the three steps.
int nan_guard_after(const Matcher& matcher, int position) {
  const Tensor& weights = matcher.step(position).out[0];
  for (int next = position + 1; next < std::min(position + 5, matcher.size()); ++next) {
    if (!matcher.function_of(next)) continue;
    const Term term = matcher.term_of(matcher.step(next).out[0]);
    if (term.opcode != Opcode::select || matcher.operand_of(term, 1).number != 0 ||
        !matcher.operand_of(term, 2).is(weights) || term.tensor.dtype() != weights.dtype()) {
      continue;
    }
    const Term test = matcher.operand_of(term, 0);
    if (test.opcode == Opcode::ne && matcher.operand_of(test, 0).is(weights) &&
        matcher.operand_of(test, 1).is(weights)) {
      return next;
    }
  }
  return -1;
}

Shape with_matrix_of(Shape shape, const Tensor& matrices) {
  shape[shape.size() - 2] = matrices.size(-2);
  shape.back() = matrices.size(-1);
  return shape;
}

/// `matrices`, broadcast to the batch axes of `own`, and then in those of `wanted`.
Tensor in_batch(const Tensor& matrices, const Shape& own, const Shape& wanted) {
  return matrices.expand(with_matrix_of(own, matrices)).reshape(with_matrix_of(wanted, matrices));
}

}  // namespace

void match_attention(Matcher& matcher, int position) {
  const Step& softmax = matcher.step(position);
  const std::optional<KnownOp> known = known_op_of(softmax);
  if (!known || known->kind != KnownOp::Kind::softmax) return;
  if (known->axis != softmax.in[0].dim() - 1 || softmax.in[0].numel() == 0) return;
  const int guard = nan_guard_after(matcher, position);
  const int last = guard < 0 ? position : guard;
  const int root = matcher.only_reader_of(last);
  if (root < 0 || !is_known_as(matcher.step(root), KnownOp::Kind::matmul)) return;
  const Tensor& weights = matcher.step(root).in[0];
  const Tensor& value = matcher.step(root).in[1];
  const Tensor& result = matcher.step(root).out[0];
  if (!has_same_matrices(weights, matcher.step(last).out[0]) || value.dim() < 2 ||
      buffer_of(value) == buffer_of(weights) ||
      result.shape() != with_matrix_of(weights.shape(), result)) {
    return;
  }
  const std::optional<Scores> scores = trace_scores(matcher, softmax.in[0], {}, 0);
  if (!scores) return;
  const Step& product = matcher.step(scores->product);
  if (product.in[0].dim() < 2 || product.in[1].dim() < 2) return;

  Tensors leaves = {product.in[0], product.in[1], value};
  for (const ScoreMask& mask : scores->masks) leaves.push_back(mask.tensor);
  matcher.replace(root, leaves, [&] {
    const Shape& own = product.out[0].shape();
    const Shape& shape = scores->masks.empty() ? own : scores->shape;
    Tensor mask = additive_mask(scores->masks, value);
    if (mask.defined() && guard < 0) {
      // For a query that sees no key the fused op gives zeros, but a softmax gives NaN.
      const Tensor is_hidden = mask == -std::numeric_limits<double>::infinity();
      mask = where(all(is_hidden, -1, {.keepdim = true}), NAN, mask);
    }
    const Tensor attended = scaled_dot_product_attention(
        in_batch(product.in[0], own, shape), in_batch(product.in[1], own, shape).transpose(-1, -2),
        in_batch(value, weights.shape(), shape), {.attn_mask = mask, .scale = scores->scale});
    return Tensors{attended.shape() == result.shape() ? attended
                                                      : attended.reshape(result.shape())};
  });
}

}  // namespace weft::plan
