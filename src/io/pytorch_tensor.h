// One tensor in a PyTorch pickle: a call that views a storage, whose bytes lie outside the pickle.

#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "io/elements.h"
#include "io/listing.h"
#include "io/pickle.h"

namespace weft::pytorch {

struct StorageData {
  std::uint64_t bytes = 0;
  RawReader raw;
  /// By the name of the dtype. Tensors that shared a storage share it again.
  std::map<std::string_view, Tensor> loaded = {};
};

/// By key.
using Storages = std::map<std::string, std::shared_ptr<StorageData>, std::less<>>;

/// The bytes of one element in a class of storage, even one whose dtype weft lacks.
std::optional<std::uint64_t> element_bytes(std::string_view storage_class);

bool is_tensor(const pickle::Pickle& pickle, const pickle::Value& value);

/// For a value that `is_tensor`. Throws `Damage`.
Listing::Entry tensor_entry(const std::string& name, const pickle::Pickle& pickle,
                            const pickle::Value& call, const Storages& storages);

}  // namespace weft::pytorch
