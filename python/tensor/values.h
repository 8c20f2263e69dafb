#pragma once

#include "binding/casters.h"

namespace weft::python {

/// A copy of a number, nested sequences or an array.
Tensor tensor_from(nb::handle values, std::optional<DType> dtype = {});

}  // namespace weft::python
