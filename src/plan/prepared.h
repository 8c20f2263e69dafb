#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "plan/arguments.h"
#include "plan/program.h"
#include "plan/slot.h"
#include "plan/tracer.h"

namespace weft::plan {

using Function = std::function<Tensors(const Tensors&)>;

/// How the gradients of a call's tracked outputs are carried back.
struct Gradient {
  /// Its inputs are the buffers that the call has saved, and then the outputs' gradients. Its
  /// outputs are the gradients of the tracked inputs, and then those of `captures`.
  std::optional<Program> program;
  /// Why there is none. Only a backward pass that needs it reports this.
  std::string failure;
  std::vector<std::size_t> tracked_outputs;
  std::vector<std::size_t> tracked_inputs;
  Tensors captures;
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

  Tensors run(Slot& slot, const Arguments& arguments) const;

 private:
  std::unique_ptr<const Program> program_;
  std::shared_ptr<const Gradient> gradient_;
  Assumptions assumptions_;
  std::size_t output_count_ = 0;
  bool writes_outside_ = false;
  bool walks_past_inputs_ = false;
};

}  // namespace weft::plan
