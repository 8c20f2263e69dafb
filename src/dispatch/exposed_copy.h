#pragma once

#include <weft/tensor.h>

namespace weft {

/// An untracked tensor with the values that `exposed` has now, in memory that only weft can reach.
/// It must not be written, since calls that find the same bytes share one copy.
Tensor private_copy_of(const Tensor& exposed);

}  // namespace weft
