#pragma once

#include <array>
#include <optional>

#include "cpu/interpreter/instruction_loops.h"
#include "cpu/matmul/matrix.h"
#include "cpu/scratch.h"
#include "tile/ir.h"
#include "tile/launch.h"

namespace weft::cpu {

/// The right factor of one thread's last product, packed. Neighbouring blocks usually share it.
struct PackedFactor {
  /// Its address, its two strides, its depth, and the counts of its columns and of those that lie
  /// inside its tensor.
  using Key = std::array<std::int64_t, 6>;

  Key key = {};
  Scratch<float> panels;
};

/// A `loop` that only adds the `dot` of two loaded tiles to its carry, as it steps along their
/// common axis. One GEMM on the tensors' own memory does the work of all its iterations.
class ProductLoop {
 public:
  /// Nothing if the loop does anything else.
  static std::optional<ProductLoop> at(const tile::Function& kernel, tile::ValueId loop);

  /// Writes the sum of the products, given the kernel's values at the loop's start. Returns false,
  /// with nothing written, if the factors' common axes are not both inside or outside their
  /// tensors.
  bool run(const tile::Function& kernel, const tile::Launch& launch, const Block* values,
           PackedFactor& packed, void* sums) const;

  tile::ValueId dot() const { return dot_; }

 private:
  struct Factor {
    tile::ValueId load;
    bool is_transposed;
  };

  tile::ValueId loop_ = 0;
  tile::ValueId dot_ = 0;
  std::array<Factor, 2> factors_ = {};
};

}  // namespace weft::cpu
