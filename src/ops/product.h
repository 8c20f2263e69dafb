#pragma once

#include "core/fail.h"
#include "cpu/epilogue.h"
#include "dispatch/built_in.h"
#include "ops/portable/epilogue.h"

namespace weft {

/// A matrix product or a convolution, into whose store a plan can put what follows.
class Product : public BuiltIn {
 public:
  /// The CPU's forward. It may offer `epilogue`, if there is one, all blocks of its result or none.
  virtual void multiply(const Tensors& in, const Tensor& out,
                        const cpu::Epilogue* epilogue) const = 0;

  /// The same for any device. Only products that run on the CPU alone leave it out.
  virtual void multiply_portably(const Tensors& /*in*/, const Tensor& /*out*/,
                                 portable::EpilogueCall& /*epilogue*/) const {
    fail(ErrorKind::unsupported, "{} has no portable kernel", name());
  }

  bool portable(const Tensors& in, const Tensors& out) const final {
    portable::EpilogueCall none;
    multiply_portably(in, out[0], none);
    return true;
  }

  bool cpu(const Tensors& in, const Tensors& out) const final {
    multiply(in, out[0], nullptr);
    return true;
  }
};

}  // namespace weft
