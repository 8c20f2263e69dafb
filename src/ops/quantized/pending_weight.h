#pragma once

#include <cstdint>

#include <weft/quantized.h>

#include "core/tensor_arena.h"

namespace weft {

/// A matrix that is still being loaded in the background, and can be read from its file meanwhile.
class PendingWeight {
 public:
  explicit PendingWeight(const QuantizedTensor& weight);

  /// False if the weight is in memory, as it nearly always is.
  explicit operator bool() const { return static_cast<bool>(read_); }

  /// The rows that are stored together: a panel, or a single one.
  std::int64_t rows_in_slice() const;
  std::int64_t slice_bytes() const;

  /// A copy of some rows, in the weight's layout. `first` starts a slice.
  QuantizedTensor rows(std::int64_t first, std::int64_t count) const;

 private:
  const QuantizedTensor& weight_;
  PendingValues::Reader read_;
};

}  // namespace weft
