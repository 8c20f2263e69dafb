// What torch.save writes: a pickle in which each tensor is a call that rebuilds it from a storage,
// and the bytes of each storage, under a key.
//
// Since PyTorch 1.6 that is a zip archive, with FOLDER/data.pkl and FOLDER/data/KEY. The legacy
// format is five pickles in a row (a magic number, a version, facts about the machine, the object,
// and the list of keys), and then for each key a count of elements and their bytes.

#pragma once

#include <string_view>
#include <vector>

#include "io/listing.h"
#include "io/zip.h"

namespace weft::pytorch {

bool is_checkpoint(const std::vector<zip::Member>& members);
/// `head` is the start of a file.
bool is_legacy(std::string_view head);

// These two throw `Damage`.
Listing list(const std::vector<zip::Member>& members);
Listing list_legacy(const InputFile& file);

}  // namespace weft::pytorch
