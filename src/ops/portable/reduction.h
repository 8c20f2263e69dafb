#pragma once

#include <string>

#include <weft/tensor.h>
#include <weft/tile.h>

#include "cpu/reduction/fold.h"

namespace weft::portable {

using cpu::Fold;

/// A reduction of terms that are computed, element by element, as the operands are read.
class Reduction {
 public:
  using Term = tile::Value (*)(const tile::Values& elements);

  Reduction(std::string name, int operand_count, Term term);

  /// The operands broadcast to the shape of the first, which must not be empty. `out` broadcasts to
  /// that shape too, and the axes along which it is broadcast are reduced. If `out` is bool, terms
  /// count as whether they are nonzero. Floating-point results are divided by `divisor`.
  void run(Fold fold, const Tensor& out, const Tensors& operands, double divisor = 1) const;

 private:
  tile::Kernel kernel_;
};

/// The `Reduction` whose terms are the elements of `x`.
void reduce(Fold fold, const Tensor& out, const Tensor& x, double divisor = 1);

/// For each row of the contiguous `x`, the position of its first largest or smallest element.
void find_extremes(Fold fold, const Tensor& positions, const Tensor& x);

}  // namespace weft::portable
