#pragma once

#include "core/fail.h"
#include "ops/portable/parts/epilogue.h"
#include "ops/producer.h"

namespace weft {

/// A matrix product or a convolution, into whose store a plan can put what follows on any device.
class Product : public Producer {
 public:
  /// `produce` for the one result.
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

  bool produce(const Tensors& in, const Tensors& out, const cpu::Epilogue* epilogue) const final {
    multiply(in, out[0], epilogue);
    return true;
  }
};

}  // namespace weft
