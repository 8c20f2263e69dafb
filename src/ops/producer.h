#pragma once

#include "ops/epilogue.h"
#include "ops/pure_op.h"

namespace weft {

/// A base for the built-in ops whose one CPU forward runs with an epilogue or without.
class Producer : public PureOp {
 public:
  /// The CPU's forward. It may offer `epilogue`, if there is one, all blocks of its first result or
  /// none. Like any forward it may return false, with nothing done.
  virtual bool produce(const Tensors& in, const Tensors& out,
                       const cpu::Epilogue* epilogue) const = 0;

  Traits traits() const override { return {.pure = true, .cpu_epilogue = true}; }

  bool cpu(const Tensors& in, const Tensors& out) const final { return produce(in, out, nullptr); }
  bool cpu_with_epilogue(const Tensors& in, const Tensors& out,
                         const Epilogue& epilogue) const final {
    return produce(in, out, detail::EpilogueAccess::state(epilogue).on_cpu);
  }
};

}  // namespace weft
