// Reductions, scans and selections along axes.

#include "ops/definitions.h"
#include "ops/shapes.h"

namespace weft::onnx {
namespace {

/// The axes that a node reduces. With none it reduces nothing, and applies only its other steps.
struct Reducer {
  Tensor operator()(Tensor (*reduce)(const Tensor&, const Ints&, const ReduceOptions&),
                    const Tensor& x) const {
    return axes.empty() ? x : reduce(x, axes, {keeps_axes});
  }

  std::int64_t count(const Tensor& x) const {
    std::int64_t product = 1;
    for (const std::int64_t axis : axes) product *= x.size(axis);
    return product;
  }

  Ints axes;
  bool keeps_axes;
};

/// `Since` is the opset from which its axes are an input.
template <Tensor (*Function)(const Tensor&, const Reducer&), int Since = 18>
NodeFunction reduction(NodeReader& node) {
  return [given = ListArgument(node, "axes", 1, Since), keeps = node.flag("keepdims", true),
          skips = node.version() >= Since && node.flag("noop_with_empty_axes")](const Call& call) {
    const Tensor x = call[0];
    Reducer reduce{given.of(call).value_or(Shape()), keeps};
    if (reduce.axes.empty() && !skips) reduce.axes = axes_between(0, x.dim());
    return Function(x, reduce).to(x.dtype());
  };
}

Tensor as_floats(const Tensor& x) {
  return is_floating_point(x.dtype()) ? widened(x) : x.to(DType::f64);
}

Tensor sum_of(const Tensor& x, const Reducer& reduce) { return reduce(sum, x); }
Tensor product_of(const Tensor& x, const Reducer& reduce) { return reduce(prod, x); }
Tensor l1_norm(const Tensor& x, const Reducer& reduce) { return reduce(sum, abs(x)); }
Tensor sum_of_squares(const Tensor& x, const Reducer& reduce) {
  return reduce(sum, square(widened(x)));
}
Tensor log_of_sum(const Tensor& x, const Reducer& reduce) { return log(reduce(sum, as_floats(x))); }

Tensor l2_norm(const Tensor& x, const Reducer& reduce) {
  if (reduce.axes.empty()) return abs(x);
  return vector_norm(as_floats(x), reduce.axes, {.keepdim = reduce.keeps_axes});
}

Tensor log_sum_exp(const Tensor& x, const Reducer& reduce) {
  return reduce.count(x) == 0 ? log_of_sum(x, reduce) : reduce(logsumexp, as_floats(x));
}

Tensor mean_of(const Tensor& x, const Reducer& reduce) {
  if (is_floating_point(x.dtype())) return reduce(mean, x);
  return trunc_divide(reduce(sum, x), std::max<std::int64_t>(reduce.count(x), 1));
}

/// What no element of the dtype is below, or above.
Scalar bound_of(DType dtype, bool is_upper) {
  if (is_floating_point(dtype)) return is_upper ? infinity : -infinity;
  if (dtype == DType::boolean) return is_upper;
  const std::uint64_t ones = ~std::uint64_t{0} >> (64 - 8 * size_of(dtype));
  if (is_unsigned(dtype)) return is_upper ? ones : 0;
  const auto highest = static_cast<std::int64_t>(ones / 2);
  return is_upper ? highest : -highest - 1;
}

template <bool IsMax>
Tensor extreme_of(const Tensor& x, const Reducer& reduce) {
  if (reduce.count(x) > 0) return reduce(IsMax ? amax : amin, x);
  return new_full(x, reduce(any, x).shape(), bound_of(x.dtype(), !IsMax));
}

template <bool IsMax>
NodeFunction find_extreme(NodeReader& node) {
  return [given = node.integer("axis", 0), options = ReduceOptions{node.flag("keepdims", true)},
          takes_last = node.flag("select_last_index")](const Call& call) {
    const int axis = checked_axis(given, call.spec(0).dim());
    const Tensor x = takes_last ? flip(call[0], axis) : call[0];
    const Tensor places = IsMax ? argmax(x, axis, options) : argmin(x, axis, options);
    return takes_last ? x.size(axis) - 1 - places : places;
  };
}

NodeFunction top_k(NodeReader& node) {
  node.accept({"sorted"});  // They always are.
  const auto stated = node.version() < 10 ? std::optional(node.integer("k")) : std::nullopt;
  return [=, options = TopkOptions{node.integer("axis", -1), node.flag("largest", true)}](
             const Call& call) {
    const auto [values, indices] = topk(call[0], stated ? *stated : call.integer(1), options);
    return Tensors{values, indices};
  };
}

template <Tensor (*Function)(const Tensor&, std::int64_t), int Neutral>
NodeFunction cumulative(NodeReader& node) {
  return
      [is_exclusive = node.flag("exclusive"), reverses = node.flag("reverse")](const Call& call) {
        Tensor x = call[0];
        const int axis = checked_axis(call.integer(1), x.dim());
        if (reverses) x = flip(x, axis);
        if (is_exclusive && x.size(axis) > 0) {
          Shape before(x.dim() - axis, 0);
          Shape after = before;
          after[0] = -(before[0] = 1);
          x = padded(x, before, after, Neutral);
        }
        x = Function(x, axis).to(x.dtype());
        return reverses ? flip(x, axis) : x;
      };
}

NodeFunction log_cumulative(NodeReader& node) {
  return [axis = node.integer("axis", 0)](const Call& call) { return logcumsumexp(call[0], axis); };
}

}  // namespace

Definitions reduction_ops() {
  constexpr OpFacts reads_axes = {{1}};
  return {
      {"ArgMax", find_extreme<true>, 1, 1},
      {"ArgMin", find_extreme<false>, 1, 1},
      {"CumProd", cumulative<cumprod, 1>, 2, 2, reads_axes},
      {"CumSum", cumulative<cumsum, 0>, 2, 2, reads_axes},
      {"LogCumSumExp", log_cumulative, 1, 1},
      {"ReduceL1", reduction<l1_norm>, 1, 2, reads_axes},
      {"ReduceL2", reduction<l2_norm>, 1, 2, reads_axes},
      {"ReduceLogSum", reduction<log_of_sum>, 1, 2, reads_axes},
      {"ReduceLogSumExp", reduction<log_sum_exp>, 1, 2, reads_axes},
      {"ReduceMax", reduction<extreme_of<true>>, 1, 2, reads_axes},
      {"ReduceMean", reduction<mean_of>, 1, 2, reads_axes},
      {"ReduceMin", reduction<extreme_of<false>>, 1, 2, reads_axes},
      {"ReduceProd", reduction<product_of>, 1, 2, reads_axes},
      {"ReduceSum", reduction<sum_of, 13>, 1, 2, reads_axes},
      {"ReduceSumSquare", reduction<sum_of_squares>, 1, 2, reads_axes},
      {"TopK", top_k, 1, 2, {{1}}},
  };
}

}  // namespace weft::onnx
