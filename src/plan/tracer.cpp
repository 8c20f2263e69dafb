#include "plan/tracer.h"

#include <algorithm>
#include <stdexcept>

#include "core/fail.h"
#include "core/layout.h"

namespace weft::plan {

std::optional<std::string> lasting_failure_of(const std::function<void()>& trace) {
  try {
    trace();
    return {};
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::out_of_memory) throw;
    return error.what();
  } catch (const std::runtime_error& error) {
    return error.what();
  } catch (const std::logic_error& error) {
    return error.what();
  }
}

void Guards::add(const Tensor& captured) {
  const std::shared_ptr<Storage>& storage = impl_of(captured).storage;
  storage->is_captured = true;
  captures_.push_back(
      {captured, storage, storage->replacements, captured.requires_grad(), storage->exposed});
}

bool Guards::hold() const {
  const auto is_tracked_as_before = [](const Capture& each) {
    return each.tensor.requires_grad() == each.requires_grad;
  };
  return !is_dead() && std::ranges::all_of(captures_, is_tracked_as_before) &&
         std::ranges::all_of(conditions_, [](const auto& condition) { return condition(); });
}

bool Guards::is_dead() const {
  return std::ranges::any_of(captures_, [](const Capture& each) {
    return each.storage->replacements != each.replacements || each.storage->exposed != each.exposed;
  });
}

bool Guards::overlaps_captured(const Tensor& tensor) const {
  const Storage& storage = *impl_of(tensor).storage;
  return std::ranges::any_of(captures_, [&](const Capture& each) {
    return each.storage.get() == &storage ||
           (each.exposed && storage.exposed && may_overlap(each.tensor, tensor));
  });
}

bool Tracer::mark_seen(const Tensor& tensor) {
  const bool is_new = seen_.insert(&impl_of(tensor)).second;
  if (is_new) handles_.push_back(tensor);
  return is_new;
}

void Tracer::add_input(const Tensor& input) {
  if (input.defined()) own_.insert(buffer_of(input));
}

Tensor Tracer::to_operand(const Tensor& tensor) {
  if (!tensor.defined()) return {};
  if (!has_data(tensor) && !own_.contains(buffer_of(tensor))) {
    refuse_stand_in(tensor);
    fail(ErrorKind::trace, "{} escaped from another trace, and has no data", tensor.spec());
  }
  if (mark_seen(tensor) && has_data(tensor)) {
    guards_.add(tensor);
    if (tensor.requires_grad()) tracked_captures_.push_back(tensor);
  }
  return operand_for(tensor);
}

void Tracer::watch(const Tensor& tensor) {
  to_operand(tensor);
  watched_.insert(&impl_of(tensor));
}

void Tracer::record(std::shared_ptr<const Op> op, const Tensors& in, const Tensors& out) {
  Step step{std::move(op), {}, {}, std::string(OpScope::current()), {}};
  for (const Tensor& input : in) step.in.push_back(to_operand(input));
  for (const Tensor& output : out) mark_seen(output);
  if (step.op->traits().view) return;
  for (const Tensor& output : out) {
    own_.insert(buffer_of(output));
    step.out.push_back(operand_for(output));
  }
  step.parts.emplace_back(step.op->name());
  steps_.push_back(std::move(step));
}

}  // namespace weft::plan
