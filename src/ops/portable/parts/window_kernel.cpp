// An output with few terms is computed by one lane. A large window is split over a power of two of
// lanes along each axis. They take its taps interleaved, so that their reads coalesce and no loop
// is long. Each lane stores a partial result, and a separate reduction combines those.

#include "ops/portable/parts/window_kernel.h"

#include <limits>

#include <weft/ops/reduction.h>

#include "core/tensor_impl.h"
#include "ops/portable/parts/lanes.h"

namespace weft::portable {
namespace {

using tile::Value;

constexpr std::int64_t most_terms_per_lane = 1024;
/// With fewer lanes than this, a GPU is not full, so windows are split down to
/// `few_terms_per_lane`.
constexpr std::int64_t enough_lanes = 1 << 16;
constexpr std::int64_t few_terms_per_lane = 32;

/// The scalars that come before an axis's own numbers: its size, its taps, and the log of the
/// number of lanes that share them.
constexpr int fixed_numbers = 3;

struct AxisArguments {
  explicit AxisArguments(const tile::Values& scalars)
      : size(scalars[0]),
        taps(scalars[1]),
        shift(scalars[2]),
        numbers(scalars.begin() + fixed_numbers, scalars.end()) {}

  /// Runs `body` for each tap that a lane takes, as the lowest bits of `lane` choose. The last may
  /// lie past the window's end, and must be masked.
  void for_each_tap(const Value& lane, Value& carried,
                    const std::function<void(const Value&)>& body) const {
    const Value first = lane & ((1 << shift) - 1);
    tile::loop(0, ((taps - 1) >> shift) + 1, 1, {carried},
               [&](Value round) { body(first + (round << shift)); });
  }

  Value size;
  Value taps;
  Value shift;
  tile::Values numbers;
};

std::vector<tile::Parameter> window_parameters(int inputs, int numbers) {
  std::vector<tile::Parameter> list{{tile::Role::out}};
  list.resize(1 + inputs, {tile::Role::in});
  list.resize(1 + inputs + 2 * (fixed_numbers + numbers), {tile::Role::scalar, DType::i64});
  return list;
}

void emit_window_kernel(const tile::Bindings& bindings, WindowFold fold,
                        const std::function<void(const WindowBlock&)>& body) {
  const auto& out = std::get<tile::Out>(bindings[0]);
  std::vector<tile::In> in;
  tile::Values scalars;
  for (const tile::Binding& binding : bindings) {
    if (const auto* input = std::get_if<tile::In>(&binding)) in.push_back(*input);
    if (const auto* scalar = std::get_if<Value>(&binding)) scalars.push_back(*scalar);
  }
  const auto middle = scalars.begin() + std::ssize(scalars) / 2;
  const AxisArguments rows(tile::Values(scalars.begin(), middle));
  const AxisArguments columns(tile::Values(middle, scalars.end()));

  const Value lane = lane_numbers();
  const auto fold_terms = [&](const WindowBlock::RowOfTerms& terms) {
    const Value identity = fold_identity(fold, out.tile_dtype());
    Value total = tile::full({lanes_per_block}, identity, out.tile_dtype());
    rows.for_each_tap(lane >> columns.shift, total, [&](const Value& row_tap) {
      const WindowBlock::Term term = terms(row_tap);
      columns.for_each_tap(lane, total, [&](const Value& column_tap) {
        const Value next =
            where((row_tap < rows.taps) & (column_tap < columns.taps), term(column_tap), identity);
        total = fold == WindowFold::sum ? total + next : maximum(total, next);
      });
    });
    out.store({first_lane()}, total);
  };

  const Value element = lane >> (rows.shift + columns.shift);
  const Value line = element / columns.size;
  const Value plane = line / rows.size;
  body({.fold = fold_terms,
        .in = in,
        .plane = plane,
        .row = {line - plane * rows.size, rows.numbers},
        .column = {element - line * columns.size, columns.numbers}});
}

/// How many lanes share a window along each axis, as powers of two.
struct WindowSplit {
  WindowSplit(std::int64_t elements, std::int64_t row_taps, std::int64_t column_taps) {
    while (true) {
      const std::int64_t across = ceil_div(column_taps, std::int64_t{1} << column_shift);
      const std::int64_t terms = across * ceil_div(row_taps, std::int64_t{1} << row_shift);
      const bool fills_device = elements >= ceil_div(enough_lanes, lanes());
      if (terms <= (fills_device ? most_terms_per_lane : few_terms_per_lane)) return;
      ++(across > 1 ? column_shift : row_shift);
    }
  }

  std::int64_t lanes() const { return std::int64_t{1} << (row_shift + column_shift); }

  int row_shift = 0;
  int column_shift = 0;
};

}  // namespace

Value fold_identity(WindowFold fold, DType dtype) {
  if (fold == WindowFold::sum) return 0;
  if (is_floating_point(dtype)) return -std::numeric_limits<double>::infinity();
  return std::numeric_limits<std::int64_t>::min() >> (dtype == DType::i64 ? 0 : 32);
}

WindowKernel::WindowKernel(std::string name, WindowFold fold, int inputs, int numbers,
                           const std::function<void(const WindowBlock&)>& body)
    : fold_(fold),
      kernel_(std::move(name), window_parameters(inputs, numbers),
              [fold, body](const tile::Bindings& bindings) {
                emit_window_kernel(bindings, fold, body);
              }) {}

void WindowKernel::launch(const Tensor& out, const Tensors& in, const WindowAxis& rows,
                          const WindowAxis& columns) const {
  const WindowSplit split(out.numel(), rows.taps, columns.taps);
  const Tensor parts =
      split.lanes() == 1
          ? out
          : allocate_tensor({out.dtype(), {out.numel(), split.lanes()}, out.device()});

  tile::Arguments arguments{parts.flatten()};
  for (const Tensor& x : in) arguments.emplace_back(x.view({-1, x.size(-2), x.size(-1)}));
  const auto add_axis = [&](std::int64_t size, const WindowAxis& axis, int shift) {
    arguments.insert(arguments.end(), {size, axis.taps, shift});
    arguments.insert(arguments.end(), axis.numbers.begin(), axis.numbers.end());
  };
  add_axis(out.size(-2), rows, split.row_shift);
  add_axis(out.size(-1), columns, split.column_shift);
  kernel_.launch(lane_grid(parts.numel()), arguments);

  if (parts.is_same(out)) return;
  out.flatten().copy_(fold_ == WindowFold::sum ? weft::sum(parts, 1) : weft::amax(parts, 1));
}

}  // namespace weft::portable
