#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include <weft/tile.h>

// Pooling, resampling and their gradients all give each element of a stack of planes the sum or the
// maximum of a rectangle of terms. Each output gathers its terms, so there are no atomics and
// results are deterministic.

namespace weft::portable {

enum class WindowFold : std::uint8_t { sum, max };

/// The identity element of the sum or the maximum.
tile::Value fold_identity(WindowFold fold, DType dtype);

/// One axis of the windows, as the host describes it.
struct WindowAxis {
  /// The most terms that any element has along this axis.
  std::int64_t taps;
  /// Run-time arguments for the kernel's body, such as the stride and the padding.
  Shape numbers;
};

/// The elements that one block computes, as the body of a `WindowKernel` sees them.
struct WindowBlock {
  struct Axis {
    tile::Value position;
    tile::Values numbers;
  };

  using Term = std::function<tile::Value(const tile::Value& column_tap)>;
  using RowOfTerms = std::function<Term(const tile::Value& row_tap)>;

  /// Folds `terms(row_tap)(column_tap)` over all taps, and stores the result.
  std::function<void(const RowOfTerms& terms)> fold;

  /// Each is [planes, rows, columns].
  std::vector<tile::In> in;
  tile::Value plane;
  Axis row;
  Axis column;
};

class WindowKernel {
 public:
  /// The body gets `inputs` tensors, and `numbers` numbers for each axis.
  WindowKernel(std::string name, WindowFold fold, int inputs, int numbers,
               const std::function<void(const WindowBlock&)>& body);

  /// All tensors are contiguous, are not empty, and have their planes in the last two axes.
  void launch(const Tensor& out, const Tensors& in, const WindowAxis& rows,
              const WindowAxis& columns) const;

 private:
  WindowFold fold_;
  tile::Kernel kernel_;
};

}  // namespace weft::portable
