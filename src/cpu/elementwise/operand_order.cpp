#include "cpu/elementwise/operand_order.h"

#include <algorithm>

#include "core/layout.h"
#include "core/tensor_impl.h"
#include "cpu/copy/copy.h"

namespace weft::cpu {
namespace {

/// If either axis is shorter, the cache lines of a strided walk stay cached until they are reused.
constexpr std::int64_t least_reordered_side = 8;

/// Whether neighbours in row-major order are far apart, and those along another axis are not.
bool is_transposed(const Spec& spec) {
  int last = spec.dim() - 1;
  while (last >= 0 && spec.shape[last] == 1) --last;
  if (last < 1 || spec.shape[last] < least_reordered_side ||
      spec.strides[last] < least_reordered_side)
    return false;
  bool has_close_axis = false;
  for (int axis = 0; axis < last; ++axis) {
    // A copy would expand the broadcast axis.
    if (spec.strides[axis] == 0 && spec.shape[axis] > 1) return false;
    has_close_axis =
        has_close_axis || (spec.strides[axis] == 1 && spec.shape[axis] >= least_reordered_side);
  }
  return has_close_axis;
}

/// The axes by falling stride. Those of size 1 stay where they are.
Shape axes_of(const Spec& spec) {
  Shape sorted = axes_by_stride(spec);
  for (int axis = 0; axis < spec.dim(); ++axis) {
    if (spec.shape[axis] == 1) sorted.insert(sorted.begin() + axis, axis);
  }
  return sorted;
}

/// A view of `x` with the output's axes in the order `axes`. Those that `x` lacks get the size 1.
Tensor permuted(const Tensor& x, const Shape& axes) {
  if (!x.defined()) return x;
  Spec spec = x.spec();
  spec.shape.clear();
  spec.strides.clear();
  for (const std::int64_t axis : axes) {
    const std::int64_t own = axis - (std::ssize(axes) - x.dim());
    spec.shape.push_back(own < 0 ? 1 : x.shape()[own]);
    spec.strides.push_back(own < 0 ? 0 : x.strides()[own]);
  }
  return tensor_on(impl_of(x).storage, spec);
}

}  // namespace

std::optional<ElementOperands> in_memory_order(const Tensors& in, std::span<const Tensor> out) {
  const auto needs_transposing = [](const Tensor& x) {
    return x.defined() && is_transposed(x.spec());
  };
  const Shape axes = axes_of(out[0].spec());
  if (std::ranges::is_sorted(axes) && std::ranges::none_of(in, needs_transposing)) return {};

  ElementOperands operands;
  for (const Tensor& output : out) operands.out.push_back(permuted(output, axes));
  for (const Tensor& input : in) {
    Tensor x = permuted(input, axes);
    if (needs_transposing(x)) {
      const Tensor copied = allocate_tensor(x.spec().contiguous());
      copy(copied, x);
      x = copied;
    }
    operands.in.push_back(std::move(x));
  }
  return operands;
}

}  // namespace weft::cpu
