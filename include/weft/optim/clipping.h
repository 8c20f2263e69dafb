#pragma once

#include <weft/autograd.h>

#pragma GCC visibility push(default)

// These put new tensors into `gradients`, so other copies of the set are unchanged.

namespace weft::optim {

struct ClipNormOptions {
  /// Any positive number, or infinity.
  double norm_type = 2;
};

/// Scales all gradients alike, so that their joint norm is at most `max_norm`. Returns the norm
/// that they had, in f32 or f64. It reads no value on the host.
Tensor clip_grad_norm_(Gradients& gradients, double max_norm, const ClipNormOptions& options = {});

/// Limits each element to [-clip_value, clip_value].
void clip_grad_value_(Gradients& gradients, double clip_value);

}  // namespace weft::optim

#pragma GCC visibility pop
