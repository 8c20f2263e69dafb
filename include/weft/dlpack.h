#pragma once

#include <weft/tensor.h>

#pragma GCC visibility push(default)

// Sharing CPU memory with other libraries through DLPack, whose own header, <dlpack/dlpack.h>,
// defines these two.
struct DLManagedTensor;
struct DLManagedTensorVersioned;

namespace weft {

/// Lends an untracked tensor's memory, which lives until the receiver has called the deleter.
DLManagedTensorVersioned* to_dlpack_versioned(const Tensor& x);
/// The same for libraries from before DLPack 1.0.
DLManagedTensor* to_dlpack(const Tensor& x);

/// A tensor on another library's memory. It takes `lent` over even if it throws, and calls the
/// deleter once the memory is needed no more. Memory that is marked read-only is copied, since any
/// tensor can be written.
Tensor from_dlpack(DLManagedTensorVersioned* lent);
Tensor from_dlpack(DLManagedTensor* lent);

}  // namespace weft

#pragma GCC visibility pop
