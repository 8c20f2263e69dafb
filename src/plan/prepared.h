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
  /// Whether it can never be current again.
  bool is_dead() const { return assumptions_.is_dead(); }

  /// Why this call must run eagerly, in the rare case that the function would do with its inputs
  /// what the trace did not. Otherwise null.
  const char* obstacle_to(const Arguments& arguments, const Padded& padded) const;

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
