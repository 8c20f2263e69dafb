#include "plan/passes/relocation.h"

#include <algorithm>

#include "core/layout.h"

namespace weft::plan {
namespace {

/// Axes that follow each other in both layouts, taken as one.
struct MergedAxis {
  std::int64_t size;
  std::int64_t traced_stride;
  std::int64_t moved_stride;
  // The range of positions along it that an operand reaches.
  std::int64_t lowest = 0;
  std::int64_t highest = 0;
};

/// From the outermost to the innermost.
SmallVector<MergedAxis, max_rank> merge_axes(const Spec& traced, const Spec& moved) {
  SmallVector<MergedAxis, max_rank> axes;
  for (const std::int64_t axis : axes_by_stride(traced)) {
    MergedAxis inner{traced.shape[axis], traced.strides[axis], moved.strides[axis]};
    if (!axes.empty() && axes.back().moved_stride == inner.size * inner.moved_stride) {
      inner.size *= axes.back().size;
      axes.pop_back();
    }
    axes.push_back(inner);
  }
  return axes;
}

}  // namespace

bool has_same_layout(const Spec& a, const Spec& b) {
  for (int axis = 0; axis < a.dim(); ++axis) {
    if (a.shape[axis] != 1 && a.strides[axis] != b.strides[axis]) return false;
  }
  return true;
}

Tensor Relocation::translate(const Tensor& operand) const {
  if (operand.spec() == traced.spec()) return moved;
  if (operand.dtype() != traced.dtype() || operand.numel() == 0) return {};
  auto axes = merge_axes(traced.spec(), moved.spec());
  Spec spec = operand.spec();
  spec.offset = moved.storage_offset();
  for (MergedAxis& axis : axes) {
    axis.lowest = axis.highest = operand.storage_offset() / axis.traced_stride % axis.size;
    spec.offset += axis.lowest * axis.moved_stride;
  }
  for (int i = 0; i < spec.dim(); ++i) {
    std::int64_t& stride = spec.strides[i];
    if (spec.shape[i] == 1 || stride == 0) continue;
    MergedAxis* const axis = std::ranges::find_if(
        axes, [&](const MergedAxis& each) { return each.traced_stride <= std::abs(stride); });
    if (axis == axes.end() || stride % axis->traced_stride != 0) return {};
    const std::int64_t step = stride / axis->traced_stride;
    (step < 0 ? axis->lowest : axis->highest) += step * (spec.shape[i] - 1);
    if (axis->lowest < 0 || axis->highest >= axis->size) return {};
    stride = step * axis->moved_stride;
  }
  return tensor_on(impl_of(moved).storage, spec);
}

}  // namespace weft::plan
