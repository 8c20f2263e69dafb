#pragma once

#include <cstddef>

#include "core/axes.h"
#include "cpu/reduction/fold.h"
#include "tile/ir.h"

// The instructions that move or combine the elements of dense tiles.

namespace weft::cpu {

/// A `broadcast` or a `permute` of a tile of the shape `from`.
void rearrange_tile(const tile::Instruction& instruction, void* out, const void* in,
                    const Shape& from);

/// A `reduce` of a tile of the shape `from`.
class TileReduction {
 public:
  TileReduction(const tile::Instruction& instruction, const Shape& from);

  /// `workspace` holds 16 bytes for each element of the operand.
  void run(void* out, const void* in, std::byte* workspace) const;

  /// Whether a sum of a * b can be computed as dot products of a and b, which saves a pass.
  bool takes_factors() const { return takes_factors_; }
  void run_on_factors(void* out, const void* a, const void* b) const;
  /// The dot product of two rows of any length.
  void sum_products(void* out, const void* a, const void* b, std::int64_t length) const {
    loops_.sum_products(out, a, b, length);
  }

  /// For a tile that is one row, the reduction of only its first `length` elements.
  TileReduction cut_to(std::int64_t length) const {
    TileReduction shorter = *this;
    shorter.parts_.size = length;
    return shorter;
  }

 private:
  DType type_;
  FoldLoops loops_;
  AroundAxis parts_;
  bool takes_factors_;
};

void scan_tile(const tile::Instruction& instruction, void* out, const void* in);

/// The matrix product of a `dot`, without adding its third operand.
void multiply_tiles(const tile::Instruction& instruction, void* out, const void* a, const void* b,
                    std::int64_t depth);

}  // namespace weft::cpu
