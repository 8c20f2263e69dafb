#pragma once

#include "cpu/elementwise/epilogue.h"
#include "dispatch/built_in.h"

namespace weft {

/// An op whose first result a plan can pass through the elementwise ops that follow, block by block
/// while it is in the CPU's cache.
class Producer : public BuiltIn {
 public:
  /// The CPU's forward. It may offer `epilogue`, if there is one, all blocks of its first result or
  /// none. Like any forward it may return false, with nothing done.
  virtual bool produce(const Tensors& in, const Tensors& out,
                       const cpu::Epilogue* epilogue) const = 0;

  bool cpu(const Tensors& in, const Tensors& out) const final { return produce(in, out, nullptr); }
};

}  // namespace weft
