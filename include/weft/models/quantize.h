#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include <weft/models/source.h>
#include <weft/quantized.h>

#pragma GCC visibility push(default)

namespace weft::models {

/// How far `write_gguf` has come.
struct QuantizeProgress {
  std::string tensor;         ///< The one that was just rounded, by its name in the file.
  std::string format;         ///< The format that it got.
  std::int64_t elements = 0;  ///< Of the tensors so far.
  std::int64_t total_elements = 0;
};

struct WriteGgufOptions {
  /// Called after each tensor. It may throw, to stop the work.
  std::function<void(const QuantizeProgress&)> progress = {};
};

/// Writes the decoder of a folder or a Hub name, with its tokenizer, as a GGUF file that `Decoder`
/// and llama.cpp run. Its matrices are rounded to `format`, which is one of `BlockFormat::named`.
/// The file appears whole or not at all. See docs/models.md.
void write_gguf(const Source& source, const std::string& path, const BlockFormat& format,
                const WriteGgufOptions& options = {});

}  // namespace weft::models

#pragma GCC visibility pop
