#pragma once

#include "io/listing.h"
#include "io/pickle.h"
#include "io/pytorch_tensor.h"

namespace weft::pytorch {

/// Finds the tensors among a pickle's values, and names them and all else by the keys that lead to
/// them. Throws `Damage`.
Listing name_values(const pickle::Pickle& pickle, const Storages& storages);

}  // namespace weft::pytorch
