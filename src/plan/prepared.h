#pragma once

#include <functional>
#include <memory>

#include "plan/arguments.h"
#include "plan/buckets.h"
#include "plan/gradient.h"
#include "plan/program.h"
#include "plan/slot.h"
#include "plan/tracer.h"

namespace weft::plan {

using Function = std::function<Tensors(const Tensors&)>;

/// A trace has failed in a way that the function need not, on the true inputs.
struct Untraceable : Error {
  explicit Untraceable(const Error& cause) : Error(cause) {}
};

/// A function, traced for one key.
class Prepared {
 public:
  Prepared(const Function& function, const Arguments& arguments);

  /// Its outputs are the function's, and then the buffers that the gradient needs.
  const Program& program() const { return *program_; }
  /// Null if no output is tracked.
  const Gradient* gradient() const { return gradient_.get(); }

  /// False once what it captured has changed in more than its values.
  bool is_current() const { return assumptions_.hold(); }
  /// False for the rare inputs with which the function does what its trace did not.
  bool serves(const Arguments& arguments) const;
  /// False if padding has copied an input that must see a write, or show one.
  bool serves(const Padded& padded) const;

  /// Whether it was traced without gradients, and the function tracks a result all the same.
  bool overrides_no_grad() const { return overrides_no_grad_; }

  Tensors run(Slot& slot, const Arguments& arguments) const;

 private:
  std::unique_ptr<const Program> program_;
  std::shared_ptr<const Gradient> gradient_;
  Assumptions assumptions_;
  std::size_t output_count_ = 0;
  bool writes_outside_ = false;
  bool walks_past_inputs_ = false;
  bool overrides_no_grad_ = false;
};

}  // namespace weft::plan
