#pragma once

#include "ops/producer.h"

namespace weft {

/// A base for matrix products and convolutions, which take an epilogue on every device.
class Product : public Producer {
 public:
  /// `produce` for the one result.
  virtual void multiply(const Tensors& in, const Tensor& out,
                        const cpu::Epilogue* epilogue) const = 0;

  /// The same for any device.
  virtual void multiply_portably(const Tensors& in, const Tensor& out,
                                 portable::EpilogueCall& epilogue) const = 0;

  Traits traits() const override {
    return {.pure = true, .cpu_epilogue = true, .portable_epilogue = true};
  }

  bool produce(const Tensors& in, const Tensors& out, const cpu::Epilogue* epilogue) const final {
    multiply(in, out[0], epilogue);
    return true;
  }

  bool portable(const Tensors& in, const Tensors& out) const final {
    portable::EpilogueCall none;
    multiply_portably(in, out[0], none);
    return true;
  }

  bool portable_with_epilogue(const Tensors& in, const Tensors& out,
                              const Epilogue& epilogue) const final {
    multiply_portably(in, out[0], *detail::EpilogueAccess::state(epilogue).in_kernel);
    return true;
  }
};

}  // namespace weft
