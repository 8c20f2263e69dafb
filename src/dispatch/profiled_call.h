#pragma once

#include <functional>

#include <weft/op.h>

namespace weft {

/// Runs `call`, which applies `op` to `in`, as one event for the profilers.
Tensors profile_call(const Op& op, const Tensors& in, const std::function<Tensors()>& call);

}  // namespace weft
