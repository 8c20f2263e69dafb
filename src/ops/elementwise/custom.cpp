// Users' elementwise ops. They run as the built-in ones do, but their lambdas are checked, and
// their programs are freed with the last handle or graph that uses them.

#include <weft/elementwise.h>

#include <algorithm>

#include "core/dtypes.h"
#include "core/fail.h"
#include "core/fork.h"
#include "dispatch/formula.h"
#include "ops/elementwise/map_call.h"
#include "ops/elementwise/map_op.h"
#include "tile/derivative.h"
#include "tile/simplify.h"

namespace weft {
namespace {

constexpr MapOptions user_options = {.takes = Takes::numbers};

/// A rule that forgets the chain rule's factor would be wrong in silence.
void check_gradient(const tile::Function& gradient, int operand) {
  const tile::Instruction& result = gradient.body[gradient.results[operand]];
  if (result.type != gradient.type_of(operand)) {
    fail(ErrorKind::dtype, "the gradient of operand {} is {}, and must be {}", operand, result.type,
         gradient.type_of(operand));
  }
  if (result.opcode == tile::Opcode::constant && result.immediate.to_double() == 0) return;
  tile::Function alone = gradient;
  alone.results = {gradient.results[operand]};
  const std::vector<int> used = tile::without_unused_parameters(alone).parameters;
  if (std::find(used.begin(), used.end(), gradient.parameter_count - 1) == used.end()) {
    fail(ErrorKind::autograd,
         "the gradient of operand {} must be 0, or use the last parameter: the result's gradient",
         operand);
  }
}

}  // namespace

class Elementwise::State {
 public:
  State(std::string name, std::size_t arity, Function expression, Function gradient)
      : name_(std::move(name)),
        arity_(arity),
        expression_(std::move(expression)),
        gradient_(std::move(gradient)) {}

  const std::string& name() const { return name_; }

  Tensors run(std::span<const Operand> operands, bool in_place) {
    const OpScope scope(name_);
    if (operands.size() != arity_) {
      fail(ErrorKind::argument, "expected {} operands, got {}", arity_, operands.size());
    }
    if (in_place && !operands[0].is_tensor()) {
      fail(ErrorKind::argument, "the destination must be a tensor, got a number");
    }
    const MapCall call(user_options, operands);
    const std::shared_ptr<const MapProgram> typed = program(compute_dtype(call.dtype()));
    return call.run(*typed, in_place, typed);
  }

 private:
  std::shared_ptr<const MapProgram> program(DType type) {
    std::shared_ptr<const MapProgram>& slot = programs_[program_slot(type)];
    {
      const std::lock_guard lock(mutex_);
      if (slot) return slot;
    }
    // The lambdas are the user's code, so they run without the lock.
    const tile::Function function =
        trace_expression(expression_, "expression", std::vector(arity_, type), 1, type);
    std::optional<tile::Function> gradient;
    if (gradient_ && is_floating_point(type) &&
        is_floating_point(function.type_of(function.results[0]))) {
      gradient = trace_expression(gradient_, "gradient", tile::gradient_parameters(function),
                                  arity_, type);
      for (int i = 0; i < function.parameter_count; ++i) check_gradient(*gradient, i);
    }
    auto made = std::make_shared<const MapProgram>(name_, function, std::move(gradient));
    const std::lock_guard lock(mutex_);
    if (!slot) slot = std::move(made);
    return slot;
  }

  std::string name_;
  std::size_t arity_;
  Function expression_;
  Function gradient_;
  Mutex mutex_;
  std::array<std::shared_ptr<const MapProgram>, program_slots> programs_;
};

Elementwise::Elementwise(std::string name, std::size_t arity, Function expression,
                         Function gradient) {
  if (arity == 0 || !expression) {
    fail(ErrorKind::argument, "elementwise: {} needs an expression of at least one operand", name);
  }
  state_ =
      std::make_shared<State>(std::move(name), arity, std::move(expression), std::move(gradient));
}

const std::string& Elementwise::name() const { return state_->name(); }

Tensor Elementwise::operator()(std::span<const Operand> operands) const {
  return std::move(state_->run(operands, false)[0]);
}

Tensor Elementwise::in_place(std::span<const Operand> operands) const {
  state_->run(operands, true);
  return operands[0].tensor();
}

}  // namespace weft
