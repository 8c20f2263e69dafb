// Layer norm and RMS norm over the last axis, written out as
//
//   centered = x - mean(x), or x itself
//   centered / sqrt(mean(centered * centered) + eps) * weight + bias
//
// where the division may be a product with the reciprocal, and the weight and the bias may be
// absent.

#include <weft/ops/normalization.h>

#include "plan/passes/fused_map.h"
#include "plan/passes/matcher.h"

namespace weft::plan {
namespace {

using tile::Opcode;

/// The tensor of whose rows `term` holds the means, as a column. Undefined if there is none.
Tensor averaged_by(const Matcher& matcher, const Term& term) {
  const int source = term.tensor.defined() ? matcher.producer_of(term.tensor) : -1;
  if (source < 0) return {};
  const Step& step = matcher.step(source);
  const std::optional<AxisReduction> reduction = reduction_of(step);
  if (!reduction || reduction->kind != AxisReduction::Kind::mean) return {};
  const Tensor& x = step.in[0];
  const bool keeps_axis = x.dim() == step.out[0].dim() && term.is(step.out[0]);
  return keeps_axis && reduction->axes == Shape{x.dim() - 1} ? x : Tensor();
}

/// If `term` is `centered` divided by a square root, what is under the root.
std::optional<Term> radicand_of(const Matcher& matcher, const Term& term, const Tensor& centered) {
  if (term.opcode != Opcode::div && term.opcode != Opcode::mul) return {};
  const int own = matcher.operand_of(term, 0).is(centered) ? 0 : 1;
  if (!matcher.operand_of(term, own).is(centered)) return {};
  Term root = matcher.operand_of(term, 1 - own);
  if (term.opcode == Opcode::div && own == 1) return {};
  if (term.opcode == Opcode::mul) {
    if (root.opcode != Opcode::div || matcher.operand_of(root, 0).number != 1) return {};
    root = matcher.operand_of(root, 1);
  }
  if (root.opcode != Opcode::sqrt) return {};
  return matcher.operand_of(root, 0);
}

/// If the next step only combines the result at `root` with a value for each column, gives those
/// values and advances `root` to it.
Tensor take_row_operand(const Matcher& matcher, int& root, Opcode opcode) {
  const int reader = matcher.only_reader_of(root);
  if (reader < 0) return {};
  const Tensor& rows = matcher.step(root).out[0];
  const Tensor& result = matcher.step(reader).out[0];
  const Term term = matcher.term_of(result);
  if (term.opcode != opcode || result.shape() != rows.shape() || result.dtype() != rows.dtype())
    return {};
  const int own = matcher.operand_of(term, 0).is(rows) ? 0 : 1;
  const Tensor row = matcher.operand_of(term, 1 - own).tensor;
  if (!matcher.operand_of(term, own).is(rows) || !row.defined() || row.dim() == 0 ||
      row.dtype() != rows.dtype() || buffer_of(row) == buffer_of(rows) ||
      row.numel() != rows.size(-1) || row.size(-1) != rows.size(-1)) {
    return {};
  }
  root = reader;
  return viewed_as(row, {row.numel()});
}

}  // namespace

void match_norm(Matcher& matcher, int position) {
  const Tensor& variance = matcher.step(position).out[0];
  const Tensor squares = averaged_by(matcher, {.tensor = variance});
  if (!squares.defined() || squares.numel() == 0 || size_of(squares.dtype()) < 4) return;
  const Term square = matcher.term_of(squares);
  if (square.opcode != Opcode::mul) return;
  const Term centered = matcher.operand_of(square, 0);
  if (!matcher.operand_of(square, 1).is(centered.tensor)) return;
  if (centered.tensor.dtype() != squares.dtype() || centered.tensor.shape() != squares.shape())
    return;

  // The division comes at most four steps later: after adding eps, the root and the reciprocal.
  int root = position;
  std::optional<Term> radicand;
  for (int i = 0; i < 4 && !radicand; ++i) {
    root = matcher.only_reader_of(root);
    if (root < 0) return;
    radicand = radicand_of(matcher, matcher.term_of(matcher.step(root).out[0]), centered.tensor);
  }
  const auto sum = radicand ? matcher.split_number(*radicand, Opcode::add) : std::nullopt;
  const Tensor& normalized = matcher.step(root).out[0];
  if (!sum || !sum->first.is(variance) || !(sum->second >= 0) ||
      normalized.shape() != squares.shape() || normalized.dtype() != squares.dtype()) {
    return;
  }
  const double eps = sum->second;

  Tensor x = centered.opcode == Opcode::sub ? matcher.operand_of(centered, 0).tensor : Tensor();
  const bool is_centered =
      x.defined() && x.dtype() == squares.dtype() &&
      is_same_operand(averaged_by(matcher, matcher.operand_of(centered, 1)), x);
  if (!is_centered) x = centered.tensor;
  const Tensor weight = take_row_operand(matcher, root, Opcode::mul);
  const Tensor bias = is_centered ? take_row_operand(matcher, root, Opcode::add) : Tensor();
  matcher.replace(root, {x, weight, bias}, [&] {
    return Tensors{is_centered ? layer_norm(x, x.size(-1), {weight, bias, eps})
                               : rms_norm(x, x.size(-1), {weight, eps})};
  });
}

}  // namespace weft::plan
