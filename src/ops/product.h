#pragma once

#include "cpu/epilogue.h"
#include "dispatch/built_in.h"

namespace weft {

/// A matrix product or a convolution, into whose store a plan can put what follows.
class Product : public BuiltIn {
 public:
  /// The CPU's forward. It may offer `epilogue`, if there is one, all blocks of its result or none.
  virtual void multiply(const Tensors& in, const Tensor& out,
                        const cpu::Epilogue* epilogue) const = 0;

  bool cpu(const Tensors& in, const Tensors& out) const final {
    multiply(in, out[0], nullptr);
    return true;
  }
};

}  // namespace weft
