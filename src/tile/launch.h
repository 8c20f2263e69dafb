#pragma once

#include <array>
#include <cstdint>
#include <span>

#include <weft/tensor.h>

namespace weft::tile {

/// The run-time arguments of a kernel, already checked against its `Function`.
struct Launch {
  /// Each at least 1, with a product that fits in 63 bits.
  std::array<std::int64_t, 3> grid;
  /// One per entry of `Function::tensors`, all on one device. They may be empty, and their strides
  /// may be zero or negative.
  const Tensors& tensors;
  /// One per `parameter` instruction, each fitting its type.
  std::span<const weft::Scalar> scalars;
};

}  // namespace weft::tile
