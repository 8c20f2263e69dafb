#pragma once

#include <map>
#include <string>

#include <weft/state_dict.h>

#pragma GCC visibility push(default)

// A path is a string. A `std::filesystem::path` converts to one by itself.

namespace weft {

/// Text that is stored beside the tensors of a file. Keys and values are UTF-8.
using Metadata = std::map<std::string, std::string>;

struct ReadOptions {
  /// Maps the file in place of reading it: data is read when it is used, and writing to a tensor
  /// changes a private copy. It is for files that nothing overwrites in place while the tensors
  /// live, since they would change with the file, and reading past its end would kill the process.
  bool mmap = false;
};

/// The tensors of a safetensors file, on the CPU, in the order of its header.
StateDict load_safetensors(const std::string& path, const ReadOptions& options = {});

/// The metadata of a safetensors file.
Metadata load_safetensors_metadata(const std::string& path);

struct SaveOptions {
  Metadata metadata = {};
};

/// Writes tensors of any layout and device. The file appears whole or not at all, and tensors that
/// are mapped from a file that it replaces keep their values.
void save_safetensors(const std::string& path, const StateDict& tensors,
                      const SaveOptions& options = {});

}  // namespace weft

#pragma GCC visibility pop
