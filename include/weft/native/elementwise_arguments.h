#pragma once

#pragma GCC visibility push(default)

// What `Elementwise` passes to the kernels of elementwise.cuh. Compilers for the device read this
// too, so it includes nothing.

namespace weft::native::detail {

struct ElementwiseArguments {
  static constexpr int most_axes = 8;
  static constexpr int most_parameters = 8;

  void* result;  ///< Contiguous.
  /// The operands, and then for a derivative the gradient that it is multiplied by.
  const void* inputs[3];
  long long strides[3][most_axes];
  long long sizes[most_axes];
  long long count;
  double parameters[most_parameters];
  int axes;
  /// The operand that the derivative is taken by, or -1 for the function itself.
  int operand;
};

}  // namespace weft::native::detail

#pragma GCC visibility pop
