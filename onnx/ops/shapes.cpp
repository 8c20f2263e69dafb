// Ops that read shapes, or that move elements by them.

#include "ops/shapes.h"

#include <algorithm>

namespace weft::onnx {
namespace {

/// The axes counted from 0. Naming one twice is an error.
Shape checked_axes(Shape axes, int rank) {
  for (std::int64_t& axis : axes) axis = checked_axis(axis, rank);
  for (std::size_t i = 0; i < axes.size(); ++i) {
    if (std::count(axes.begin(), axes.begin() + i, axes[i]) > 0)
      fail(ErrorKind::shape, "the axis {} is named twice", axes[i]);
  }
  return axes;
}

/// A position that may count from the end, clamped to a range.
std::int64_t clamped(std::int64_t position, std::int64_t size, std::int64_t low,
                     std::int64_t high) {
  return std::max(low, std::min(position < 0 ? position + size : position, high));
}

NodeFunction shape_of(NodeReader& node) {
  return [start = node.integer("start", 0), end = node.integer("end", max_rank)](const Call& call) {
    const Shape& shape = call.spec(0).shape;
    const std::int64_t rank = std::ssize(shape);
    const std::int64_t first = clamped(start, rank, 0, rank);
    return tensor(std::span(shape.data() + first, clamped(end, rank, first, rank) - first));
  };
}

Results size_of_input(const Call& call) { return full({}, call.spec(0).numel()); }

NodeFunction reshape(NodeReader& node) {
  return [keeps_zeros = node.flag("allowzero")](const Call& call) {
    const Tensor x = call[0];
    Shape shape = call.integers(1);
    for (std::size_t axis = 0; axis < shape.size() && !keeps_zeros; ++axis) {
      if (shape[axis] == 0) shape[axis] = x.size(static_cast<std::int64_t>(axis));
    }
    return x.reshape(shape);
  };
}

NodeFunction flatten(NodeReader& node) {
  return [given = node.integer("axis", 1)](const Call& call) {
    const Tensor x = call[0];
    const int axis = given == x.dim() ? x.dim() : checked_axis(given, x.dim());
    return x.reshape({count_between(x.shape(), 0, axis), count_between(x.shape(), axis, x.dim())});
  };
}

NodeFunction squeeze(NodeReader& node) {
  return [given = ListArgument(node, "axes", 1, 13)](const Call& call) {
    const Tensor x = call[0];
    const Shape axes = checked_axes(given.of(call).value_or(Shape()), x.dim());
    for (const std::int64_t axis : axes) {
      if (x.size(axis) != 1)
        fail(ErrorKind::shape, "axis {} of {} does not have size 1", axis, x.spec());
    }
    return x.squeeze(axes);
  };
}

NodeFunction unsqueeze(NodeReader& node) {
  return [given = ListArgument(node, "axes", 1, 13)](const Call& call) {
    Tensor x = call[0];
    Shape axes = given.required(call);
    if (axes.size() > max_rank) fail(ErrorKind::shape, "a tensor has at most {} axes", max_rank);
    axes = checked_axes(axes, x.dim() + static_cast<int>(axes.size()));
    std::ranges::sort(axes);
    for (const std::int64_t axis : axes) x = x.unsqueeze(axis);
    return x;
  };
}

NodeFunction transpose(NodeReader& node) {
  return [order = node.integers("perm")](const Call& call) {
    Ints reversed = axes_between(0, call.spec(0).dim());
    std::ranges::reverse(reversed);
    return call[0].permute(order.empty() ? reversed : Ints(order));
  };
}

NodeFunction concatenate(NodeReader& node) {
  return [axis = node.integer("axis")](const Call& call) {
    return call.size() == 1 ? call[0] : cat(call.tensors(), axis);
  };
}

NodeFunction split(NodeReader& node) {
  const std::int64_t parts =
      node.count("num_outputs", 1, static_cast<std::int64_t>(node.output_count()));
  if (std::cmp_not_equal(parts, node.output_count()) || parts == 0)
    fail(ErrorKind::format, "num_outputs is {}, but it has {} outputs", parts, node.output_count());
  return [=, given = ListArgument(node, "split", 1, 13), axis = node.integer("axis", 0),
          may_be_uneven = node.version() >= 18](const Call& call) {
    const std::int64_t size = call[0].size(axis);
    Shape sizes = given.of(call).value_or(Shape());
    if (sizes.empty() && size % parts != 0 && !may_be_uneven)
      fail(ErrorKind::shape, "{} elements do not make {} equal parts", size, parts);
    const std::int64_t part = (size + parts - 1) / parts;
    for (std::int64_t i = sizes.empty() ? 0 : parts; i < parts; ++i)
      sizes.push_back(std::clamp<std::int64_t>(size - i * part, 0, part));
    if (std::ssize(sizes) != parts)
      fail(ErrorKind::shape, "it has {} outputs, but {} sizes", parts, sizes.size());
    return call[0].split(sizes, axis);
  };
}

Tensor slice_axis(const Tensor& x, std::int64_t axis, std::int64_t start, std::int64_t end,
                  std::int64_t step) {
  const std::int64_t size = x.size(axis);
  if (step == 0) fail(ErrorKind::argument, "a step is 0");
  if (step > 0) return x.slice(axis, start, end, std::min(step, size + 1));
  const std::int64_t stride = -std::max(step, -size - 1);
  const std::int64_t last = clamped(start, size, 0, size - 1);
  const std::int64_t count = (last - clamped(end, size, -1, last) + stride - 1) / stride;
  if (size == 0 || count == 0) return x.narrow(axis, 0, 0);
  return flip(x.slice(axis, last - (count - 1) * stride, last + 1, stride), axis);
}

NodeFunction slice(NodeReader& node) {
  return [given_starts = ListArgument(node, "starts", 1, 10),
          given_ends = ListArgument(node, "ends", 2, 10),
          given_axes = ListArgument(node, "axes", 3, 10)](const Call& call) {
    Tensor x = call[0];
    const Shape starts = given_starts.required(call);
    const Shape ends = given_ends.required(call);
    const auto count = static_cast<int>(std::min<std::size_t>(starts.size(), max_rank + 1));
    const Shape axes = checked_axes(given_axes.of(call).value_or(axes_between(0, count)), x.dim());
    const Shape steps = call.has(4) ? call.integers(4) : Shape(count, 1);
    if (starts.size() != axes.size() || ends.size() != axes.size() || steps.size() != axes.size())
      fail(ErrorKind::shape, "its starts, ends, axes and steps differ in number");
    for (int i = 0; i < count; ++i) x = slice_axis(x, axes[i], starts[i], ends[i], steps[i]);
    return x;
  };
}

Results expand(const Call& call) {
  return call[0].expand(
      broadcast_shapes(call.spec(0).shape, Spec(DType::u8, call.integers(1)).shape));
}

Results tile_input(const Call& call) {
  const Shape counts = call.integers(1);
  if (std::ssize(counts) != call.spec(0).dim())
    fail(ErrorKind::shape, "expected a count for each axis of {}, got {}", call.spec(0), counts);
  return repeat(call[0], counts);
}

/// Pads one axis with its own elements, by amounts of any size.
Tensor pad_by_copying(const Call& call, Tensor x, std::int64_t axis, std::int64_t before,
                      std::int64_t after, std::string_view mode) {
  const std::int64_t cropped = -std::min<std::int64_t>(before, 0);
  x = x.narrow(axis, cropped, x.size(axis) - cropped + std::min<std::int64_t>(after, 0));
  const std::int64_t size = x.size(axis);
  before = std::max<std::int64_t>(before, 0);
  after = std::max<std::int64_t>(after, 0);
  if (before + after == 0) return x;
  if (size == 0) fail(ErrorKind::shape, "an empty axis has nothing to pad with");
  if (std::max(before, after) < size) {
    Ints amounts(Shape(2 * (x.dim() - axis), 0));
    amounts[amounts.size() - 2] = before;
    amounts.back() = after;
    const PadMode copying = mode == "edge" ? PadMode::replicate : PadMode::circular;
    return pad(x, amounts, {mode == "reflect" ? PadMode::reflect : copying});
  }
  const Tensor places = arange(-before, size + after, call.with(DType::i64));
  if (mode == "edge" || size == 1) return index_select(x, axis, clamp(places, 0, size - 1));
  if (mode == "wrap") return index_select(x, axis, places % size);
  return index_select(x, axis, size - 1 - abs(places % (2 * size - 2) - (size - 1)));
}

NodeFunction pad_op(NodeReader& node) {
  const double stated = node.version() < 11 ? node.number("value", 0) : 0;
  return [=, given = ListArgument(node, "pads", 1, 11),
          mode = node.choice("mode", {"constant", "reflect", "edge", "wrap"})](const Call& call) {
    Tensor x = call[0];
    const Shape amounts = given.required(call);
    const Shape axes =
        checked_axes(call.has(3) ? call.integers(3) : axes_between(0, x.dim()), x.dim());
    if (amounts.size() != 2 * axes.size())
      fail(ErrorKind::shape, "expected two amounts for each of the axes {}, got {}", axes, amounts);
    if (std::ranges::any_of(amounts, [](std::int64_t each) { return each >> 48 != each >> 63; }))
      fail(ErrorKind::shape, "the amounts {} are too large", amounts);
    Shape before(x.dim(), 0);
    Shape after(x.dim(), 0);
    for (std::size_t i = 0; i < axes.size(); ++i) {
      before[axes[i]] = amounts[i];
      after[axes[i]] = amounts[axes.size() + i];
      if (mode != "constant")
        x = pad_by_copying(call, x, axes[i], amounts[i], after[axes[i]], mode);
    }
    if (mode != "constant") return x;
    if (!call.has(2) || call.spec(2).numel() == 0) return padded(x, before, after, stated);
    if (const std::optional<Scalar> number = call.known_number(2))
      return padded(x, before, after, *number);
    return padded(x, before, after, call[2].reshape({}));
  };
}

NodeFunction center_crop_pad(NodeReader& node) {
  return [given = node.integers("axes")](const Call& call) {
    const Tensor x = call[0];
    const Shape axes = checked_axes(given.empty() ? axes_between(0, x.dim()) : given, x.dim());
    const Shape sizes = Spec(DType::u8, call.integers(1)).shape;
    if (sizes.size() != axes.size())
      fail(ErrorKind::shape, "expected a size for each of the axes {}, got {}", axes, sizes);
    Shape before(x.dim(), 0);
    Shape after(x.dim(), 0);
    for (std::size_t i = 0; i < axes.size(); ++i) {
      const std::int64_t growth = sizes[i] - x.size(axes[i]);
      before[axes[i]] = growth / 2;
      after[axes[i]] = growth - growth / 2;
    }
    return padded(x, before, after);
  };
}

template <bool ToSpace>
NodeFunction move_blocks(NodeReader& node) {
  return [side = node.count("blocksize", 1),
          are_channels_first = node.choice("mode", {"DCR", "CRD"}) == "CRD"](const Call& call) {
    Tensor x = call[0];
    require_rank(x, 4, 4, "the input");
    // With the blocks first, the channels are reordered to or from PyTorch's order.
    const auto reordered = [&](const Tensor& image, const Shape& parts) {
      return are_channels_first ? image : image.unflatten(1, parts).transpose(1, 2).flatten(1, 2);
    };
    if (ToSpace) return pixel_shuffle(reordered(x, {side * side, x.size(1) / (side * side)}), side);
    return reordered(pixel_unshuffle(x, side), {x.size(1), side * side});
  };
}

NodeFunction triangle(NodeReader& node) {
  return [is_upper = node.flag("upper", true)](const Call& call) {
    const std::int64_t diagonal = call.has(1) ? call.integer(1) : 0;
    return is_upper ? triu(call[0], diagonal) : tril(call[0], diagonal);
  };
}

}  // namespace

Tensor padded(const Tensor& x, const Shape& before, const Shape& after, const Operand& value) {
  Ints amounts;
  for (std::size_t i = before.size(); i-- > 0;) amounts.append(Shape{before[i], after[i]});
  if (std::ranges::count(amounts, 0) == std::ssize(amounts)) return x;
  // `pad` crops first, so it cannot crop into what the other side adds.
  for (std::size_t i = 0; i < before.size(); ++i) {
    const auto axis = static_cast<int>(x.dim() - before.size() + i);
    if (std::min(before[i], after[i]) >= -x.size(axis)) continue;
    Shape shape = x.shape();
    for (std::size_t j = 0; j < before.size(); ++j) shape[axis - i + j] += before[j] + after[j];
    return where(new_zeros(x, shape, {DType::boolean}), new_zeros(x, {}), value);
  }
  if (!value.is_tensor()) return pad(x, amounts, {.value = value.number()});
  const Tensor is_inside = new_ones(x, {}, {DType::boolean}).expand(x.shape());
  return where(pad(is_inside, amounts), pad(x, amounts), value);
}

Definitions shape_ops() {
  return {
      {"CenterCropPad", center_crop_pad, 2, 2, {{1}, OpKind::filling}},
      {"Concat", concatenate, 1, any_number},
      {"DepthToSpace", move_blocks<true>, 1, 1},
      {"Expand", plain<expand>, 2, 2, {{1}, OpKind::filling}},
      {"Flatten", flatten, 1, 1},
      {"Pad", pad_op, 1, 4, {.reads = {1, 3}, .kind = OpKind::filling, .fixed = {2}}},
      {"Reshape", reshape, 2, 2, {{1}}},
      {"Shape", shape_of, 1, 1, {.kind = OpKind::sizing}},
      {"Size", plain<size_of_input>, 1, 1, {.kind = OpKind::sizing}},
      {"Slice", slice, 1, 5, {{1, 2, 3, 4}}},
      {"SpaceToDepth", move_blocks<false>, 1, 1},
      {"Split", split, 1, 2, {{1}}},
      {"Squeeze", squeeze, 1, 2, {{1}}},
      {"Tile", plain<tile_input>, 2, 2, {{1}, OpKind::filling}},
      {"Transpose", transpose, 1, 1},
      {"Trilu", triangle, 1, 2, {{1}}},
      {"Unsqueeze", unsqueeze, 1, 2, {{1}}},
  };
}

}  // namespace weft::onnx
