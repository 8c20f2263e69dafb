// What torch.save writes: a zip archive with FOLDER/data.pkl, a pickle in which each tensor is a
// call that rebuilds it from a storage, and with FOLDER/data/KEY for the bytes of each storage.

#pragma once

#include <vector>

#include "io/listing.h"
#include "io/zip.h"

namespace weft::pytorch {

bool is_checkpoint(const std::vector<zip::Member>& members);

/// Throws `Damage`.
Listing list(const std::vector<zip::Member>& members);

}  // namespace weft::pytorch
