// Each lane handles one item, so accesses to the items and the index coalesce. The indexed axis is
// a run-time argument, and elements that are only moved are integers of their size, so that nearly
// all calls share a few compiled variants.

#include "ops/portable/indexing.h"

#include <array>

#include <weft/ops/scan.h>
#include <weft/tile.h>

#include "core/dtypes.h"
#include "core/immortal.h"
#include "core/tensor_impl.h"
#include "ops/portable/parts/kernel_body.h"
#include "ops/portable/parts/lanes.h"

namespace weft::portable {
namespace {

using tile::In;
using tile::Out;
using tile::Value;
using tile::Values;

/// The axes before the indexed one usually merge into one, and so do those after it.
constexpr int usual_indexing_rank = 3;

void check_index(const Value& is_valid) {
  tile::check(is_valid, "an index is out of range for its axis", ErrorKind::index);
}

/// The coordinates of this block's items, and those in the table that their indices select.
struct ItemCoordinates {
  ItemCoordinates(const In& table, const In& items, const In& index, const Value& axis)
      : item(items.unravel(lane_numbers())), is_item(item[0] < items.size(0)) {
    const Value position = cast(index.gather(item), DType::i64);
    Value size = table.size(0);
    for (int i = 0; i < table.dim(); ++i) {
      in_table.push_back(where(axis == i, position, item[i]));
      size = where(axis == i, table.size(i), size);
    }
    check_index(~is_item | ((position >= 0) & (position < size)));
  }

  Values item;
  Value is_item;
  Values in_table;
};

/// The operands as views with the items' axes, of which as many as possible are merged.
class IndexingOperands {
 public:
  IndexingOperands(const Tensor& table, const Tensor& items, const Tensor& index, int axis)
      : tensors_{table, items, index} {
    Shape index_strides = index.strides();
    if (index.dim() != items.dim()) {
      index_strides = Shape(items.dim(), 0);
      index_strides[axis] = index.stride(0);
    }
    for (int i = 0; i < items.dim(); ++i) {
      if (i == axis) axis_ = static_cast<int>(axes_.size());
      const Axis next{items.size(i), {table.stride(i), items.stride(i), index_strides[i]}};
      if (i == axis || (next.size > 1 && !merge(next))) axes_.push_back(next);
    }
    for (; std::ssize(axes_) < usual_indexing_rank; ++axis_) axes_.insert(axes_.begin(), Axis());
    table_size_ = table.size(axis);
  }

  int axis() const { return axis_; }
  Tensor table(DType dtype) const { return view(0, dtype); }
  Tensor items(DType dtype) const { return view(1, dtype); }
  Tensor index() const { return view(2, tensors_[2].dtype()); }

 private:
  struct Axis {
    std::int64_t size = 1;
    std::array<std::int64_t, 3> strides = {};
  };

  /// Joins `next` to the axis before it, if one stride can step across both in every operand.
  bool merge(const Axis& next) {
    if (axes_.empty() || std::ssize(axes_) - 1 == axis_) return false;
    Axis& last = axes_.back();
    for (std::size_t i = 0; i < tensors_.size(); ++i) {
      if (last.strides[i] != next.strides[i] * next.size) return false;
    }
    last = {last.size * next.size, next.strides};
    return true;
  }

  Tensor view(int operand, DType dtype) const {
    Spec spec = tensors_[operand].spec();
    spec.dtype = dtype;
    spec.shape.clear();
    spec.strides.clear();
    for (const Axis& axis : axes_) {
      spec.shape.push_back(axis.size);
      spec.strides.push_back(axis.strides[operand]);
    }
    if (operand == 0) spec.shape[axis_] = table_size_;
    return tensor_on(impl_of(tensors_[operand]).storage, spec);
  }

  std::array<Tensor, 3> tensors_;
  SmallVector<Axis, max_rank> axes_;
  int axis_ = -1;
  std::int64_t table_size_ = 0;
};

DType integer_as_wide_as(DType dtype) {
  if (size_of(dtype) <= 2) return size_of(dtype) == 1 ? DType::u8 : DType::i16;
  return size_of(dtype) == 4 ? DType::i32 : DType::i64;
}

/// A list of indices must be in range even if the slices that it names are empty. The kernel takes
/// `result` as an output only so that reading it reports the failure.
void check_unused(const Tensor& result, const Tensor& index, std::int64_t size) {
  static const Immortal<tile::Kernel> kernel(
      "check_indices", [](Out /*result*/, In list, Integer limit) {
        const Value position = cast(list.load({first_lane()}, {lanes_per_block}), DType::i64);
        check_index((lane_numbers() >= list.size(0)) | ((position >= 0) & (position < limit)));
      });
  if (index.numel() > 0) kernel->launch(lane_grid(index.numel()), result, index, size);
}

void add_items(const Tensor& table, const Tensor& items, const Tensor& index, int axis) {
  static const Immortal<tile::Kernel> kernel(
      "scatter_add", [](Out to, In from, In positions, Integer along) {
        const ItemCoordinates at(to, from, positions, along);
        to.atomic_add(at.in_table, from.gather(at.item), at.is_item);
      });
  // Sums wrap around, so u32 adds just as i32 does.
  const auto added_as = [](const Tensor& x) {
    return x.dtype() == DType::u32 ? DType::i32 : x.dtype();
  };
  const IndexingOperands operands(table, items, index, axis);
  kernel->launch(lane_grid(items.numel()), operands.table(added_as(table)),
                 operands.items(added_as(items)), operands.index(), operands.axis());
}

}  // namespace

void gather(const Tensor& items, const Tensor& table, const Tensor& index, int axis) {
  static const Immortal<tile::Kernel> kernel("gather",
                                             [](Out to, In from, In positions, Integer along) {
                                               const ItemCoordinates at(from, to, positions, along);
                                               to.scatter(at.item, from.gather(at.in_table));
                                             });
  if (items.numel() == 0) return check_unused(items, index, table.size(axis));
  const IndexingOperands operands(table, items, index, axis);
  const DType bits = integer_as_wide_as(table.dtype());
  kernel->launch(lane_grid(items.numel()), operands.items(bits), operands.table(bits),
                 operands.index(), operands.axis());
}

void scatter(const Tensor& table, const Tensor& initial, const Tensor& items, const Tensor& index,
             int axis) {
  static const Immortal<tile::Kernel> kernel(
      "scatter", [](Out to, In from, In positions, Integer along) {
        const ItemCoordinates at(to, from, positions, along);
        to.scatter(at.in_table, from.gather(at.item), at.is_item);
      });
  if (!table.is_same(initial)) table.copy_(initial);
  if (items.numel() == 0) return check_unused(table, index, table.size(axis));
  const IndexingOperands operands(table, items, index, axis);
  const DType bits = integer_as_wide_as(table.dtype());
  kernel->launch(lane_grid(items.numel()), operands.table(bits), operands.items(bits),
                 operands.index(), operands.axis());
}

void scatter_add(const Tensor& table, const Tensor& initial, const Tensor& items,
                 const Tensor& index, int axis) {
  if (items.numel() == 0) return scatter(table, initial, items, index, axis);
  if (size_of(table.dtype()) >= 4) {
    if (!table.is_same(initial)) table.copy_(initial);
    return add_items(table, items, index, axis);
  }
  const Tensor sums = initial.to(compute_dtype(table.dtype()));
  add_items(sums, items, index, axis);
  table.copy_(sums.to(table.dtype()));
}

void wrap_index(const Tensor& out, const Tensor& index, std::int64_t size) {
  static const Immortal<tile::Kernel> kernel("wrap_index", [](Out wrapped, In list, Integer limit) {
    const Value given = list.load({first_lane()}, {lanes_per_block});
    check_index((lane_numbers() >= list.size(0)) | ((given >= -limit) & (given < limit)));
    wrapped.store({first_lane()}, where(given < 0, given + limit, given));
  });
  if (out.numel() > 0) kernel->launch(lane_grid(out.numel()), out.flatten(), index.flatten(), size);
}

void nonzero(const Tensor& out, const Tensor& mask) {
  static const Immortal<tile::Kernel> kernel("nonzero", [](Out rows, In flags, In counts) {
    const Values coordinates = flags.unravel(lane_numbers());
    const Value is_true = flags.gather(coordinates, false);
    const Value row = counts.load({first_lane()}, {lanes_per_block}) - 1;
    for (int i = 0; i < flags.dim(); ++i) rows.scatter({row, i}, coordinates[i], is_true);
  });
  if (out.numel() == 0) return;
  kernel->launch(lane_grid(mask.numel()), out, mask, weft::cumsum(mask.flatten(), 0));
}

}  // namespace weft::portable
