// What the ops on a KV cache ask of their arguments.

#pragma once

#include <weft/tensor.h>

#include "core/dtypes.h"
#include "core/fail.h"
#include "core/tensor_impl.h"

namespace weft {

/// A cache has the dtype of the activations, or holds f32 activations in 16 bits.
inline void require_cache_dtype(const Spec& activations, const Spec& cache) {
  require_floating(activations);
  require_floating(cache);
  if (activations.dtype == DType::f32 && size_of(cache.dtype) == 2) return;
  require_same_dtype(activations, cache);
}

/// Positions or lengths as i64, with one for each member of the batch.
inline Tensor for_each_member(const Tensor& counts, std::int64_t batch) {
  require_index(counts.spec());
  if (counts.dim() > 1 || (counts.numel() != 1 && counts.numel() != batch)) {
    fail(ErrorKind::shape, "expected one position or length, or {}, got {}", batch, counts.spec());
  }
  return counts.to(DType::i64).expand({batch});
}

/// One of those, on the CPU.
inline std::int64_t entry_of(const Tensor& counts, std::int64_t member) {
  return static_cast<const std::int64_t*>(address_of(counts))[member * counts.spec().strides[0]];
}

}  // namespace weft
