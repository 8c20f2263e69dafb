#include <weft/optim/clipping.h>

#include <weft/ops.h>

#include "core/dtypes.h"
#include "core/fail.h"

namespace weft::optim {
namespace {

/// Infinity is allowed, and clips nothing.
void require_limit(double limit, const char* what) {
  if (!(limit >= 0)) fail(ErrorKind::argument, "{} must not be negative, got {}", what, limit);
}

}  // namespace

Tensor clip_grad_norm_(Gradients& gradients, double max_norm, const ClipNormOptions& options) {
  const OpScope scope("clip_grad_norm_");
  require_limit(max_norm, "max_norm");
  const NormOptions norm = {.ord = options.norm_type};
  if (!(norm.ord > 0)) fail(ErrorKind::argument, "norm_type must be positive, got {}", norm.ord);

  // The norm of f16 gradients may well be past f16's range.
  DType wide = DType::f32;
  for (const auto& entry : gradients) {
    if (entry.gradient.dtype() == DType::f64) wide = DType::f64;
  }
  Tensors norms;
  for (const auto& [parameter, gradient] : gradients) {
    if (gradient.numel() == 0) continue;
    const Tensor own = vector_norm(gradient.to(compute_dtype(gradient.dtype())), {}, norm).to(wide);
    norms.push_back(norms.empty() ? own : own.to(norms[0].device()));
  }
  if (norms.empty()) return zeros({}, {.dtype = wide});
  Tensor total = vector_norm(stack(norms), {}, norm);

  const Tensor factor = minimum(max_norm / (total + 1e-6), 1);
  Gradients clipped;
  for (const auto& [parameter, gradient] : gradients) {
    const DType dtype = compute_dtype(gradient.dtype());
    const Tensor scaled = gradient.to(dtype) * factor.to(dtype).to(gradient.device());
    clipped.set(parameter, scaled.to(gradient.dtype()));
  }
  gradients = std::move(clipped);
  return total;
}

void clip_grad_value_(Gradients& gradients, double clip_value) {
  const OpScope scope("clip_grad_value_");
  require_limit(clip_value, "clip_value");
  Gradients clipped;
  for (const auto& [parameter, gradient] : gradients) {
    clipped.set(parameter, clamp(gradient, -clip_value, clip_value));
  }
  gradients = std::move(clipped);
}

}  // namespace weft::optim
