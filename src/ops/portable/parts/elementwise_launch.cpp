#include "ops/portable/parts/elementwise_launch.h"

#include <algorithm>
#include <cstdlib>

#include "core/arithmetic.h"
#include "core/layout.h"
#include "core/tensor_impl.h"
#include "gpu/launcher.h"

namespace weft::portable {
namespace {

/// The axes that are longer than 1, from the largest step in memory to the smallest.
Shape axes_in_memory_order(const Spec& spec) {
  Shape order;
  for (int axis = 0; axis < spec.dim(); ++axis) {
    if (spec.shape[axis] == 1) continue;
    const std::int64_t step = std::abs(spec.strides[axis]);
    const std::int64_t* at = order.end();
    while (at != order.begin() && std::abs(spec.strides[at[-1]]) < step) --at;
    order.insert(at, axis);
  }
  return order;
}

Tensor with_layout(const Tensor& x, Shape shape, Shape strides) {
  Spec spec = x.spec();
  spec.shape = std::move(shape);
  spec.strides = std::move(strides);
  return tensor_on(impl_of(x).storage, spec);
}

}  // namespace

Tensors merge_axes(const Tensors& tensors) {
  const Shape& shape = tensors[0].shape();
  SmallVector<Shape, 4> strides;
  for (const Tensor& x : tensors) {
    strides.push_back(x.defined() ? broadcast_strides(x.spec(), shape) : Shape(shape.size(), 0));
  }

  Shape sizes;
  Shape innermost;  // For each merged axis, the innermost of its original axes.
  for (const std::int64_t axis : axes_in_memory_order(tensors[0].spec())) {
    const auto continues = [&](const Shape& steps) {
      return steps[innermost.back()] == steps[axis] * shape[axis];
    };
    if (!sizes.empty() && std::all_of(strides.begin(), strides.end(), continues)) {
      sizes.back() *= shape[axis];
      innermost.back() = axis;
    } else {
      sizes.push_back(shape[axis]);
      innermost.push_back(axis);
    }
  }

  Tensors views(tensors.size());
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    if (!tensors[i].defined()) continue;
    Shape steps;
    for (const std::int64_t axis : innermost) steps.push_back(strides[i][axis]);
    views[i] = with_layout(tensors[i], sizes, std::move(steps));
  }
  return views;
}

void move_axis_last(Tensors& tensors, int axis) {
  for (Tensor& x : tensors) {
    if (x.defined()) x = x.movedim(axis, -1);
  }
}

void pad_rank(Tensors& tensors, int least) {
  const std::int64_t rank = tile::next_power_of_two(std::max(tensors[0].dim(), least));
  for (Tensor& x : tensors) {
    if (!x.defined() || x.dim() == rank) continue;
    Shape shape(rank - x.dim(), 1);
    Shape strides = shape;
    shape.append(x.shape());
    strides.append(x.strides());
    x = with_layout(x, std::move(shape), std::move(strides));
  }
}

ElementwiseLaunch::ElementwiseLaunch(const Tensors& tensors)
    : views(merge_axes(tensors)), grid{ceil_div(tensors[0].numel(), ElementBlock::size)} {
  // On a device that compiles slowly, ranks 2 to 4 share one variant. Two more divisions per
  // element cost less there than another compilation.
  const Device device = views[0].device();
  const bool shares = !device.is_cpu() && gpu::capabilities_of(device).compiles_slowly;
  pad_rank(views, shares && views[0].dim() > 1 ? 4 : 1);
}

ElementBlock::ElementBlock(const tile::In& first)
    : start_(tile::block_id(0) * size), positions_(start_ + tile::arange(size)) {
  if (first.dim() > 1) coordinates_ = first.unravel(positions_);
}

tile::Value ElementBlock::read(const tile::In& x, const tile::Value& fill) const {
  return coordinates_.empty() ? x.load({start_}, {size}, fill) : x.gather(coordinates_, fill);
}

tile::Value ElementBlock::read_padded(const tile::In& x) const {
  return read(x, x.load(x.unravel(start_), {}));
}

void ElementBlock::write(const tile::Out& y, const tile::Value& values) const {
  if (coordinates_.empty()) {
    y.store({start_}, broadcast_to(values, {size}));
  } else {
    y.scatter(coordinates_, values);
  }
}

tile::Values origin_in_matrix(const tile::In& x, const tile::Value& matrix, const tile::Value& row,
                              const tile::Value& column) {
  tile::Values origin(x.dim() - 2, 0);
  tile::Value rest = matrix;
  for (int axis = x.dim() - 3; axis >= 0; --axis) {
    origin[axis] = axis == 0 ? rest : rest % x.size(axis);
    if (axis > 0) rest /= x.size(axis);
  }
  origin.push_back(row);
  origin.push_back(column);
  return origin;
}

}  // namespace weft::portable
