#pragma once

#include <filesystem>

#include <weft/io/raw_file.h>

#include "file/messages.h"

namespace weft::onnx {

/// An ONNX file, parsed but for its large tensors, which are read when they are asked for.
class ModelFile {
 public:
  explicit ModelFile(const std::string& path);
  /// The bytes must outlive it.
  ModelFile(std::span<const std::byte> bytes, const Options& options);

  const ModelMessage& model() const { return model_; }
  /// Their types must have dtypes. They come on the CPU.
  std::vector<Tensor> read_tensors(const std::vector<const TensorMessage*>& messages);

 private:
  /// Where the file of external data that a tensor names is.
  const RawFile& external_file(const TensorMessage& message);

  RawFile file_;
  std::filesystem::path path_;  // Empty for a file in memory.
  std::unique_ptr<char[]> copy_;
  std::string_view bytes_;
  ModelMessage model_;
  std::map<std::string, RawFile, std::less<>> external_;
};

}  // namespace weft::onnx
