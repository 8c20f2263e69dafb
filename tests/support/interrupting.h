// Means to get in between the steps of a call.

#pragma once

#include <functional>

#include <weft/cancellation.h>
#include <weft/error.h>
#include <weft/op.h>

namespace weft::test {

/// A copy of `x`, from an op that first calls `hook`. In a plan it does so at each call, or, if it
/// is `pure` and `x` is captured, whenever the folded constant is computed.
inline Tensor copy_after(const std::function<void()>& hook, const Tensor& x, bool pure = false) {
  struct Hooked : Op {
    std::string_view name() const override { return "hooked"; }
    Traits traits() const override { return {.pure = is_pure}; }
    Specs outputs(const Specs& in) const override { return in; }
    bool cpu(const Tensors& in, const Tensors& out) const override {
      call();
      out[0].copy_(in[0]);
      return true;
    }
    Tensors backward(const Backward& context) const override { return context.grads; }

    std::function<void()> call;
    bool is_pure = false;
  };
  Hooked op;
  op.call = hook;
  op.is_pure = pure;
  return apply(op, {x})[0];
}

/// Runs `work`, and cancels it once it has passed `checks` checks. False if it ended first.
inline bool is_cancelled_after(int checks, const std::function<void()>& work) {
  const Cancellable scope([&] { return checks-- == 0; });
  try {
    work();
    return false;
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::cancelled) throw;
    return true;
  }
}

}  // namespace weft::test
