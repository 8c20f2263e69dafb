#pragma once

#include <weft/tensor.h>

#include <cstdint>
#include <string>

struct Dataset {
  std::int64_t size() const { return labels.size(0); }

  weft::Tensor images;  ///< u8[size, 28, 28]
  weft::Tensor labels;  ///< i64[size], from 0 to 9
};

/// Reads the images and labels of `part`, "train" or "t10k", from IDX files that may be gzipped.
Dataset read_dataset(const std::string& folder, const std::string& part, weft::Device device);
