#pragma once

#include <memory>
#include <string>
#include <vector>

#include <weft/kernel_source.h>
#include <weft/tensor.h>

#pragma GCC visibility push(default)

namespace weft::native {

/// An op on CUDA tensors, from a function and its derivatives that <weft/native/elementwise.cuh>
/// has made kernels of. It takes floats in any layout, broadcasts, and has a first derivative.
///
///     const native::Elementwise divide("divide", weft_kernels::divide());
///     Tensor quotients = divide(a, b);
///
/// It is a handle, which threads may share.
class Elementwise {
 public:
  /// Further arguments of the function, which are the same for all elements. At most 8.
  using Parameters = std::vector<double>;

  /// `name` is the one that `WEFT_UNARY_OP` or `WEFT_BINARY_OP` was given in `source`.
  Elementwise(std::string name, KernelSource source);

  // With no move constructor, a handle that was moved from stays valid.
  Elementwise(const Elementwise&) = default;
  Elementwise& operator=(const Elementwise&) = default;
  ~Elementwise() = default;

  Tensor operator()(const Tensor& x, const Parameters& parameters = {}) const;
  Tensor operator()(const Tensor& a, const Tensor& b, const Parameters& parameters = {}) const;

 private:
  class Call;
  struct State;

  std::shared_ptr<State> state_;
};

}  // namespace weft::native

#pragma GCC visibility pop
