#include <weft/ops/sort.h>

#include <limits>

#include <weft/op.h>
#include <weft/ops/indexing.h>

#include "core/axes.h"
#include "core/dtypes.h"
#include "core/fail.h"
#include "core/tensor_impl.h"
#include "cpu/copy/copy.h"
#include "cpu/reduction/sort.h"
#include "ops/broadcast.h"
#include "ops/portable/indexing.h"
#include "ops/portable/sort.h"
#include "ops/pure_op.h"

namespace weft {
namespace {

/// The first `kept` values along the last axis, in sorted order, and their indices.
struct Sort : PureOp {
  Sort(std::int64_t count, bool down) : kept(count), descending(down) {}

  std::string_view name() const override { return "sort"; }
  OpParameters parameters() const override {
    return {{"k", Scalar(kept)}, {"descending", Scalar(descending)}};
  }

  Specs outputs(const Specs& in) const override {
    require_computable(in[0]);
    if (kept < 0 || kept > in[0].size(-1)) {
      fail(ErrorKind::argument, "k must be between 0 and the size of the axis, {}, got {}",
           in[0].size(-1), kept);
    }
    Shape shape = in[0].shape;
    shape.back() = kept;
    return {Spec(in[0].dtype, shape), Spec(DType::i64, shape)};
  }

  std::optional<InputAxes> independent_along(const Specs& in, int axis) const override {
    if (axis == in[0].dim() - 1) return {};
    return InputAxes{axis};
  }

  bool cpu(const Tensors& in, const Tensors& out) const override {
    if (out[0].numel() == 0) return true;
    // The kernel's indices are as wide as its values.
    DType dtype = compute_dtype(in[0].dtype());
    if (in[0].size(-1) > std::numeric_limits<std::int32_t>::max()) {
      dtype = is_floating_point(dtype) ? DType::f64 : DType::i64;
    }
    const Tensor input = in[0].to(dtype).contiguous();
    const Tensor values =
        dtype == out[0].dtype() ? out[0] : allocate_tensor({dtype, out[0].shape()});
    cpu::sort({.dtype = dtype,
               .input = address_of(input),
               .values = address_of(values),
               .indices = elements_of<std::int64_t>(out[1]),
               .rows = values.numel() / kept,
               .length = input.size(-1),
               .kept = kept,
               .descending = descending});
    if (!values.is_same(out[0])) cpu::copy(out[0], values);
    return true;
  }

  bool portable(const Tensors& in, const Tensors& out) const override {
    portable::sort_indices(out[1], in[0], descending);
    portable::gather(out[0], in[0], out[1], in[0].dim() - 1);
    return true;
  }

  Saved saved(Positions /*needs*/) const override { return {.outputs = {1}}; }
  Tensors backward(const Backward& context) const override {
    return {scatter(broadcast_zeros(context.specs[0]), -1, context.out[1], context.grads[0])};
  }

  std::int64_t kept;
  bool descending;
};

/// Keeps the whole axis unless `kept` is given.
ValuesAndIndices sort_along(const Tensor& x, std::int64_t dim, bool descending,
                            std::optional<std::int64_t> kept) {
  const int axis = wrap_axis(dim, x.dim());
  if (x.dim() == 0) {
    const auto [values, indices] = sort_along(x.unsqueeze(0), 0, descending, kept);
    return {values.squeeze(), indices.squeeze()};
  }
  const auto exchanged = [&](const Tensor& t) {
    return axis == x.dim() - 1 ? t : t.transpose(axis, -1).contiguous();
  };
  const Tensors sorted = apply(Sort(kept.value_or(x.size(axis)), descending), {exchanged(x)});
  return {exchanged(sorted[0]), exchanged(sorted[1])};
}

}  // namespace

ValuesAndIndices sort(const Tensor& x, const SortOptions& options) {
  const OpScope scope("sort");
  return sort_along(x, options.dim, options.descending, {});
}

Tensor argsort(const Tensor& x, const SortOptions& options) {
  const OpScope scope("argsort");
  return sort(x, options).indices;
}

ValuesAndIndices topk(const Tensor& x, std::int64_t k, const TopkOptions& options) {
  const OpScope scope("topk");
  return sort_along(x, options.dim, options.largest, k);
}

}  // namespace weft
