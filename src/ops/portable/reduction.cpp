// A pass reduces one axis, in chunks. A block slides a tile along its chunk, each lane keeping its
// own total, and its threads combine those at the end. Further passes reduce the chunks' results,
// and then any other axes. No lane takes more than `steps_per_chunk` terms, so the error of a sum
// grows only with the logarithm of its length, and the result is the same on every run.

#include "ops/portable/reduction.h"

#include <cstdlib>
#include <limits>

#include "core/arithmetic.h"
#include "core/dtypes.h"
#include "core/immortal.h"
#include "core/tensor_impl.h"
#include "ops/portable/parts/elementwise_launch.h"
#include "ops/portable/parts/rows.h"

namespace weft::portable {
namespace {

using tile::Constant;
using tile::In;
using tile::Out;
using tile::Role;
using tile::Value;

constexpr std::int64_t steps_per_chunk = 64;

/// The identity element of the fold, in this dtype.
Value reduction_identity(Fold fold, DType dtype) {
  if (fold == Fold::sum || fold == Fold::prod) return fold == Fold::sum ? 0 : 1;
  const auto end_of = [&]<class T>(T highest, T lowest) -> Value {
    return fold == Fold::min ? highest : lowest;
  };
  constexpr double infinity = std::numeric_limits<double>::infinity();
  if (is_floating_point(dtype)) return end_of(infinity, -infinity);
  return dtype == DType::i64 ? end_of(INT64_MAX, INT64_MIN) : end_of(INT32_MAX, INT32_MIN);
}

Value combine_pair(Fold fold, const Value& a, const Value& b) {
  if (fold == Fold::sum) return a + b;
  if (fold == Fold::prod) return a * b;
  return fold == Fold::max ? maximum(a, b) : minimum(a, b);
}

Value combine_along(Fold fold, const Value& x, int axis) {
  if (fold == Fold::sum) return sum(x, axis);
  if (fold == Fold::prod) return prod(x, axis);
  return fold == Fold::max ? amax(x, axis) : amin(x, axis);
}

// The positions of a pass's parameters. The operands come last.
constexpr int totals_at = 0;
constexpr int fold_at = 1;
constexpr int axis_at = 2;
constexpr int width_at = 3;
constexpr int divisor_at = 4;
constexpr int operands_at = 5;

std::vector<tile::Parameter> pass_parameters(int operand_count) {
  std::vector<tile::Parameter> parameters = {
      {Role::out}, {Role::constant}, {Role::constant}, {Role::constant}, {Role::scalar}};
  parameters.resize(operands_at + operand_count, {Role::in});
  return parameters;
}

/// Reduces the rows (`axis` 1) or the columns (`axis` 0) of the matrices in the last two axes.
void emit_pass(Reduction::Term term, const tile::Bindings& bindings) {
  const auto& totals = std::get<Out>(bindings[totals_at]);
  const auto fold = static_cast<Fold>(std::get<Constant>(bindings[fold_at]));
  const auto axis = static_cast<int>(std::get<Constant>(bindings[axis_at]));
  const Shape shape = row_tile(std::get<Constant>(bindings[width_at]));
  const auto operands = std::span(bindings).subspan(operands_at);
  const DType type = compute_dtype(totals.dtype());

  const Value chunk = tile::block_id(1);
  const Value kept = tile::block_id(0) * shape[1 - axis];
  const int reduced = totals.dim() - 2 + axis;
  tile::Values origin = origin_in_matrix(totals, tile::block_id(2), kept, kept);
  const Value begin = chunk * (shape[axis] * steps_per_chunk);
  const Value end =
      minimum(begin + shape[axis] * steps_per_chunk, std::get<In>(operands[0]).size(reduced));
  const Value lanes = unsqueeze(tile::arange(shape[axis]), 1 - axis);

  Value total = full(shape, reduction_identity(fold, type), type);
  tile::loop(begin, end, shape[axis], {total}, [&](const Value& position) {
    origin[reduced] = position;
    tile::Values elements;
    for (const tile::Binding& x : operands) elements.push_back(std::get<In>(x).load(origin, shape));
    Value terms = term(elements);
    if (totals.dtype() == DType::boolean) terms = cast(terms, DType::boolean);
    total = where(position + lanes < end, combine_pair(fold, total, cast(terms, type)), total);
  });
  total = combine_along(fold, total, axis);
  if (fold == Fold::sum && is_floating_point(type)) total /= std::get<Value>(bindings[divisor_at]);
  origin[reduced] = chunk;
  totals.store(origin, total);
}

/// Of the axes along which `out` is broadcast, the longest, since it leaves the least to do.
std::optional<int> longest_reduced_axis(const Tensor& out) {
  std::optional<int> longest;
  for (int axis = 0; axis < out.dim(); ++axis) {
    if (out.stride(axis) == 0 && (!longest || out.size(axis) > out.size(*longest))) longest = axis;
  }
  return longest;
}

/// Whether neighbouring lanes should take neighbouring rows of `x`, and not neighbouring elements
/// of one row. That suits very short rows, and a column-major layout.
bool suits_columns(const Tensor& x) {
  if (x.size(-2) < narrow_width / 2) return false;
  return x.size(-1) < narrow_width / 4 || std::abs(x.stride(-2)) < std::abs(x.stride(-1));
}

}  // namespace

Reduction::Reduction(std::string name, int operand_count, Term term)
    : kernel_(std::move(name), pass_parameters(operand_count),
              [term](const tile::Bindings& bindings) { emit_pass(term, bindings); }) {}

void Reduction::run(Fold fold, const Tensor& out, const Tensors& operands, double divisor) const {
  Tensors views = operands;
  views.push_back(out);
  views = merge_axes(views);
  if (const std::optional<int> longest = longest_reduced_axis(views.back())) {
    move_axis_last(views, *longest);
  } else {
    for (Tensor& view : views) view = view.unsqueeze(-1);
  }
  // Leading axes cost a block only a few scalar divisions, so one rank serves nearly all layouts.
  pad_rank(views, 4);

  const bool by_columns = suits_columns(views[0]);
  const std::int64_t length = views[0].size(-1);
  const std::int64_t rows = views[0].size(-2);
  const std::int64_t width = by_columns ? narrow_width : tile_width_for(length);
  const int axis = by_columns ? 0 : 1;
  const Shape tile = row_tile(width);
  const std::int64_t chunks = ceil_div(length, tile[axis] * steps_per_chunk);
  const Shape grid = {ceil_div(rows, tile[1 - axis]), chunks, views[0].numel() / (rows * length)};
  if (by_columns) move_axis_last(views, views[0].dim() - 2);

  const Tensor target = views.back().narrow(axis - 2, 0, 1);
  views.pop_back();
  const bool is_last = chunks == 1 && target.numel() == out.numel();
  Tensor totals = target;
  if (!is_last) {
    Shape shape = target.shape();
    shape[target.dim() - 2 + axis] = chunks;
    const bool rounds = is_floating_point(out.dtype());
    totals =
        allocate_tensor({rounds ? compute_dtype(out.dtype()) : out.dtype(), shape, out.device()});
  }

  const Scalar pass_divisor =
      is_last && is_floating_point(out.dtype()) ? Scalar(divisor) : Scalar(1);
  tile::Arguments arguments = {totals, static_cast<Constant>(fold), axis, width, pass_divisor};
  arguments.insert(arguments.end(), views.begin(), views.end());
  kernel_.launch(grid, arguments);
  if (is_last) return;

  Tensor remaining = target;
  for (int other = 0; other < target.dim(); ++other) {
    if (target.stride(other) == 0) remaining = remaining.narrow(other, 0, 1);
  }
  reduce(fold, remaining, totals, divisor);
}

void reduce(Fold fold, const Tensor& out, const Tensor& x, double divisor) {
  static const Immortal<Reduction> plain("reduce", 1,
                                         [](const tile::Values& elements) { return elements[0]; });
  plain->run(fold, out, {x}, divisor);
}

void find_extremes(Fold fold, const Tensor& positions, const Tensor& x) {
  // After the first pass, `values` are the extremes of chunks, and `sources` their positions.
  static const Immortal<tile::Kernel> kernel(
      "find_extremes",
      [](Out found, Out extremes, In values, In sources, Constant which, Constant width) {
        const auto direction = static_cast<Fold>(which);
        const DType type = compute_dtype(values.dtype());
        const Shape shape = row_tile(width);
        const Value row = tile::block_id(0) * shape[0];
        const Value chunk = tile::block_id(1);
        const Value begin = chunk * (width * steps_per_chunk);
        const Value end = minimum(begin + width * steps_per_chunk, values.size(1));
        const Value lanes = broadcast_to(tile::arange(width), shape);

        Value best = full(shape, reduction_identity(direction, type), type);
        Value best_at = begin + lanes;
        tile::loop(begin, end, width, {best, best_at}, [&](const Value& column) {
          const Value value = cast(values.load({row, column}, shape), type);
          // NaN beats all numbers, and nothing beats it.
          const Value is_no_better = direction == Fold::max ? value <= best : value >= best;
          const Value wins = ~is_no_better & (best == best) & (column + lanes < end);
          best = where(wins, value, best);
          best_at = where(wins, column + lanes, best_at);
        });
        const Value extreme = combine_along(direction, best, 1);
        Value first = amin(where((best == extreme) | (best != best), best_at, end), 1);
        if (sources.defined()) {
          first = sources.gather({row + unsqueeze(tile::arange(shape[0]), 1), first});
        }
        found.store({row, chunk}, first);
        extremes.store({row, chunk}, extreme);
      });

  const std::int64_t rows = positions.numel();
  if (rows == 0) return;
  Tensor values = x.view({rows, -1});
  Tensor sources;
  do {
    const std::int64_t width = tile_width_for(values.size(1));
    const Shape shape = {rows, ceil_div(values.size(1), width * steps_per_chunk)};
    const Tensor found =
        shape[1] == 1 ? positions.view(shape) : allocate_tensor({DType::i64, shape, x.device()});
    const Tensor extremes = allocate_tensor({x.dtype(), shape, x.device()});
    kernel->launch({ceil_div(rows, row_tile(width)[0]), shape[1]}, found, extremes, values, sources,
                   static_cast<Constant>(fold), width);
    values = extremes;
    sources = found;
  } while (values.size(1) > 1);
}

}  // namespace weft::portable
