#pragma once

#include <weft/tensor.h>

// An update below half the spacing of 16-bit floats would be rounded away. So updates go to an f32
// copy of such a parameter, its master weights, and the parameter is set to their rounding.

namespace weft::optim {

inline bool needs_master(const Tensor& parameter) { return size_of(parameter.dtype()) == 2; }

/// Undefined for a parameter that needs none.
Tensor make_master(const Tensor& parameter);

// These allocate no tensor.

/// Gives `master` the parameter's values.
void reset_master(const Tensor& master, const Tensor& parameter);
/// Does so only for the elements that no longer round to the parameter's, which something other
/// than the optimizer must have written. Comparing values finds such writes in a compiled step too.
void adopt_outside_writes(const Tensor& master, const Tensor& parameter);
/// Rounds `master` into the parameter. See `UpdateKernel` for `skip`.
void round_master(const Tensor& master, const Tensor& parameter, const Tensor& skip);

}  // namespace weft::optim
