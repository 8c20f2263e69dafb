#include <weft/grad_mode.h>
#include <weft/op.h>
#include <weft/ops/creation.h>
#include <weft/ops/decoding.h>
#include <weft/ops/elementwise.h>
#include <weft/ops/rearrange.h>

#include <cmath>

#include "core/axes.h"
#include "core/dtypes.h"
#include "core/fail.h"
#include "core/layout.h"
#include "cpu/attention/rotary.h"
#include "ops/linalg/matrices.h"
#include "ops/widened.h"

namespace weft {
namespace {

Tensor frequencies_for(const Tensor& x, const RotaryOptions& options) {
  const DType type = compute_dtype(x.dtype());
  if (const Tensor& given = options.frequencies; given.defined()) {
    require_floating(given.spec());
    if (given.dim() != 1 || 2 * given.size(0) > x.size(-1)) {
      fail(ErrorKind::shape, "expected at most {} frequencies in a vector, got {}", x.size(-1) / 2,
           given.spec());
    }
    return given.to(type);
  }
  if (!(options.base > 0) || std::isinf(options.base)) {
    fail(ErrorKind::argument, "expected a positive, finite base, got {}", options.base);
  }
  if (x.size(-1) % 2 != 0) fail(ErrorKind::shape, "expected pairs of features, got {}", x.spec());
  const std::int64_t pairs = x.size(-1) / 2;
  return reciprocal(pow(options.base, arange(pairs, {type, x.device()}) / pairs));
}

Tensor rotated_with_ops(const Tensor& x, const Tensor& positions, const Tensor& frequencies,
                        bool interleaved) {
  const std::int64_t pairs = frequencies.size(0);
  const Tensor angles = positions.to(frequencies.dtype()).unsqueeze(-1) * frequencies;
  const Tensor cosines = cos(angles);
  const Tensor sines = sin(angles);

  const int member = interleaved ? -1 : -2;
  const Tensor paired = widened(x.narrow(-1, 0, 2 * pairs))
                            .unflatten(-1, interleaved ? Shape{pairs, 2} : Shape{2, pairs});
  const Tensor first = paired.select(member, 0);
  const Tensor second = paired.select(member, 1);
  const Tensor turned =
      stack({first * cosines - second * sines, second * cosines + first * sines}, member)
          .flatten(-2)
          .to(x.dtype());
  const std::int64_t rest = x.size(-1) - 2 * pairs;
  return rest == 0 ? turned : cat({turned, x.narrow(-1, 2 * pairs, rest)}, -1);
}

/// Takes x, a position for each of its rows, and the frequencies.
struct Rotary : Op {
  explicit Rotary(bool is_interleaved) : interleaved(is_interleaved) {}

  std::string_view name() const override { return "rotary_embedding"; }
  OpParameters parameters() const override { return {{"interleaved", Scalar(interleaved)}}; }
  Traits traits() const override { return {.contiguous = {2}, .pure = true}; }
  Specs outputs(const Specs& in) const override { return {Spec(in[0].dtype, in[0].shape)}; }

  bool cpu(const Tensors& in, const Tensors& out) const override {
    if (in[0].spec().strides.back() != 1) return false;
    if (out[0].numel() > 0) cpu::rotate_pairs(in[0], in[1], in[2], interleaved, out[0]);
    return true;
  }

  Tensors definition(const Tensors& in) const override {
    return {rotated_with_ops(in[0], in[1], in[2], interleaved)};
  }

  std::optional<InputAxes> independent_along(const Specs& in, int axis) const override {
    if (axis == in[0].dim() - 1) return {};
    return InputAxes{axis, axis};
  }

  Saved saved(Positions needs) const override {
    return {.inputs = needs.contains(2) ? Positions::all() : Positions{1, 2}};
  }

  /// The gradient turns back. That of the frequencies comes from the definition.
  Tensors backward(const Backward& context) const override {
    if (context.needs.contains(2)) return {};
    return {apply(*this, {context.grads[0], context.in[1], -context.in[2]})[0]};
  }

  bool interleaved;
};

}  // namespace

Tensor rotary_embedding(const Tensor& x, const Tensor& positions, const RotaryOptions& options) {
  const OpScope scope("rotary_embedding");
  require_floating(x.spec());
  require_index(positions.spec());
  if (x.dim() < 2 || !broadcasts_to(positions.shape(), leading_axes(x.shape(), 1))) {
    fail(ErrorKind::shape,
         "expected [..., length, features] and positions [..., length], got {} and {}", x.shape(),
         positions.shape());
  }
  const Tensor frequencies = frequencies_for(x, options);
  // Elsewhere a plan does better with the plain ops, which it can fuse and replay.
  const bool has_kernel = x.device().is_cpu() && x.dtype() == DType::f32;
  if (!has_kernel) return rotated_with_ops(x, positions, frequencies, options.interleaved);
  // The backward pass gets copies, so that the caller may advance its positions before that runs.
  const bool is_tracked = is_grad_enabled() && (x.requires_grad() || frequencies.requires_grad());
  const auto kept = [&](const Tensor& input) { return is_tracked ? input.clone() : input; };
  const Tensor of_each_row = kept(positions).to(DType::i64).expand(leading_axes(x.shape(), 1));
  return apply(Rotary(options.interleaved), {x, of_each_row, kept(frequencies)})[0];
}

}  // namespace weft
