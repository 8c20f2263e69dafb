#include "ops/indexing.h"

#include <weft/elementwise.h>
#include <weft/tile.h>

namespace weft::onnx {
namespace {

NodeFunction gather_op(NodeReader& node) {
  return [given = node.integer("axis", 0)](const Call& call) {
    const Tensor x = call[0];
    const int axis = checked_axis(given, x.dim());
    const std::optional<Scalar> place = call.known_number(1, 0);
    return place ? x.select(axis, place->to_integer()) : gather_slices(x, axis, call[1]);
  };
}

NodeFunction gather_elements(NodeReader& node) {
  return [axis = node.integer("axis", 0)](const Call& call) {
    return gather(call[0], axis, from_start(call[1], call[0].size(axis)));
  };
}

/// Turns the coordinates along the last axis of `index` into positions among the axes of `sizes`,
/// taken as one. If a coordinate is out of range, so is the position.
Tensor flat_positions(const Tensor& index, const Shape& sizes) {
  static const Elementwise descend =
      elementwise("descend", [](auto outer, auto coordinate, auto size) {
        const tile::Value inner = where(coordinate < 0, coordinate + size, coordinate);
        return where((outer < 0) | (inner < 0) | (inner >= size), -1, outer * size + inner);
      });
  const Tensor coordinates = index.to(DType::i64);
  if (sizes.empty()) return sum(coordinates, -1);
  Tensor positions = descend(0, coordinates.select(-1, 0), sizes[0]);
  for (std::size_t i = 1; i < sizes.size(); ++i)
    positions = descend(positions, coordinates.select(-1, static_cast<std::int64_t>(i)), sizes[i]);
  return positions;
}

/// The sizes of the axes from `first` on that the coordinates in `index` go into.
Shape indexed_sizes(const Tensor& x, const Tensor& index, std::int64_t first) {
  if (index.dim() <= first || index.size(-1) > x.dim() - first)
    fail(ErrorKind::shape, "the indices {} do not go with {}", index.spec(), x.spec());
  return std::span(x.shape().data() + first, index.size(-1));
}

/// `x` with its first `count` axes as one.
Tensor with_leading_merged(const Tensor& x, std::size_t count) {
  Shape shape = {count_between(x.shape(), 0, count)};
  shape.append(std::span(x.shape()).subspan(count));
  return x.reshape(shape);
}

NodeFunction gather_nd(NodeReader& node) {
  return [batch = node.count("batch_dims", 0, 0)](const Call& call) {
    const Tensor x = call[0];
    const Shape sizes = indexed_sizes(x, call[1], batch);
    Tensor positions = flat_positions(call[1], sizes);
    if (batch > 0) {
      Shape shape(positions.dim(), 1);
      std::copy_n(x.shape().begin(), batch, shape.begin());
      const Tensor members = arange(count_between(x.shape(), 0, batch), call.with(DType::i64));
      positions = where(positions < 0, -1,
                        positions + members.view(shape) * count_between(sizes, 0, sizes.size()));
    }
    const Tensor rows = with_leading_merged(x, batch + sizes.size());
    Shape shape = positions.shape();
    shape.append(std::span(rows.shape()).subspan(1));
    return index_select(rows, 0, positions.flatten()).view(shape);
  };
}

using Scatter = std::function<Tensor(const Tensor& x, std::int64_t axis, const Tensor& index,
                                     const Tensor& updates)>;

Scatter scatter_for(NodeReader& node) {
  using enum ScatterReduction;
  const std::string_view name =
      node.choice("reduction", {"none", "add", "mul", "max", "min", "mean"});
  const std::map<std::string_view, ScatterReduction> reductions = {
      {"add", sum}, {"mul", prod}, {"max", amax}, {"min", amin}, {"mean", mean}};
  if (name == "none") {
    return [](const Tensor& x, std::int64_t axis, const Tensor& index, const Tensor& updates) {
      return scatter(x, axis, index, updates);
    };
  }
  return [reduction = reductions.at(name)](const Tensor& x, std::int64_t axis, const Tensor& index,
                                           const Tensor& updates) {
    return scatter_reduce(x, axis, index, updates, reduction);
  };
}

NodeFunction scatter_elements(NodeReader& node) {
  return [axis = node.integer("axis", 0), write = scatter_for(node)](const Call& call) {
    if (call.spec(1).shape != call.spec(2).shape)
      fail(ErrorKind::shape, "the indices {} and the updates {} differ", call.spec(1),
           call.spec(2));
    return write(call[0], axis, from_start(call[1], call[0].size(axis)), call[2]);
  };
}

NodeFunction scatter_nd(NodeReader& node) {
  return [write = scatter_for(node)](const Call& call) {
    const Tensor x = call[0];
    const Shape sizes = indexed_sizes(x, call[1], 0);
    const Tensor positions = flat_positions(call[1], sizes);
    Shape expected = positions.shape();
    expected.append(std::span(x.shape()).subspan(sizes.size()));
    if (call.spec(2).shape != expected)
      fail(ErrorKind::shape, "the updates must have the shape {}, got {}", expected, call.spec(2));
    const Shape rows = {positions.numel(), count_between(x.shape(), sizes.size(), x.dim())};
    return write(x.reshape({count_between(sizes, 0, sizes.size()), rows[1]}), 0,
                 positions.reshape({rows[0], 1}).expand(rows), call[2].reshape(rows))
        .reshape(x.shape());
  };
}

NodeFunction tensor_scatter(NodeReader& node) {
  return [given = node.integer("axis", -2),
          wraps = node.choice("mode", {"linear", "circular"}) == "circular"](const Call& call) {
    const Tensor cache = call[0];
    const Tensor update = call[1];
    const int axis = checked_axis(given, cache.dim());
    if (axis == 0 || update.dim() != cache.dim())
      fail(ErrorKind::shape, "{} cannot go into axis {} of {}", update.spec(), axis, cache.spec());
    Tensor places = along_axis(arange(update.size(axis), call.with(DType::i64)), axis, cache.dim());
    if (call.has(2)) places = places + along_axis(call[2], 0, cache.dim());
    if (wraps) places = places % cache.size(axis);
    return scatter(cache, axis, places.expand(update.shape()), update);
  };
}

NodeFunction reverse_sequence(NodeReader& node) {
  const std::int64_t batch_axis = node.integer("batch_axis", 1);
  const std::int64_t time_axis = node.integer("time_axis", 0);
  if (std::min(batch_axis, time_axis) != 0 || std::max(batch_axis, time_axis) != 1)
    fail(ErrorKind::format, "its batch and time axes must be 0 and 1");
  return [=](const Call& call) {
    const Tensor x = call[0];
    require_rank(x, 2, max_rank, "the input");
    const Tensor lengths = along_axis(call[1], static_cast<int>(batch_axis), x.dim());
    const Tensor times = along_axis(arange(x.size(time_axis), call.with(lengths.dtype())),
                                    static_cast<int>(time_axis), x.dim());
    return gather(x, time_axis,
                  where(times < lengths, lengths - 1 - times, times).expand(x.shape()));
  };
}

Results non_zero(const Call& call) { return nonzero(call[0]).t(); }

NodeFunction compress(NodeReader& node) {
  return [axis = node.maybe_integer("axis")](const Call& call) {
    return index_select(axis ? call[0] : call[0].flatten(), axis.value_or(0),
                        nonzero(call[1].flatten()).flatten());
  };
}

NodeFunction unique_op(NodeReader& node) {
  return [given = node.maybe_integer("axis"),
          is_sorted = node.flag("sorted", true)](const Call& call) {
    const Tensor x = given ? call[0] : call[0].flatten();
    const std::int64_t axis = given.value_or(0);
    auto [values, inverse, counts] = unique(x.detach(), {true, true, given});
    const Tensor places = arange(x.size(axis), call.with(DType::i64));
    Tensor firsts = scatter_reduce(counts, 0, inverse, places, ScatterReduction::amin, {false});
    if (!is_sorted) {
      const Tensor order = argsort(firsts);
      firsts = index_select(firsts, 0, order);
      counts = index_select(counts, 0, order);
      inverse = index_select(argsort(order), 0, inverse);
    }
    return Tensors{index_select(x, axis, firsts), firsts, inverse, counts};
  };
}

}  // namespace

Tensor from_start(const Tensor& index, std::int64_t size) {
  static const Elementwise wrap = elementwise("wrap_index", [](auto place, auto count) {
    return where((place < 0) & (place >= -count), place + count, place);
  });
  return wrap(index, size);
}

Tensor gather_slices(const Tensor& x, int axis, const Tensor& index) {
  Shape shape = std::span(x.shape()).first(axis);
  shape.append(index.shape());
  shape.append(std::span(x.shape()).subspan(axis + 1));
  return index_select(x, axis, from_start(index, x.size(axis)).flatten()).reshape(shape);
}

Definitions indexing_ops() {
  constexpr OpFacts shaped_by_data = {.kind = OpKind::data_shaped};
  return {
      {"Compress", compress, 2, 2, shaped_by_data},
      {"Gather", gather_op, 2, 2},
      {"GatherElements", gather_elements, 2, 2},
      {"GatherND", gather_nd, 2, 2},
      {"NonZero", plain<non_zero>, 1, 1, shaped_by_data},
      {"ReverseSequence", reverse_sequence, 2, 2},
      {"Scatter", scatter_elements, 3, 3},
      {"ScatterElements", scatter_elements, 3, 3},
      {"ScatterND", scatter_nd, 3, 3},
      {"TensorScatter", tensor_scatter, 2, 3},
      {"Unique", unique_op, 1, 1, shaped_by_data},
  };
}

}  // namespace weft::onnx
