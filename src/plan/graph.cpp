#include "plan/graph.h"

#include <algorithm>
#include <typeinfo>

#include "core/layout.h"

namespace weft::plan {
namespace {

void add_identity(const Op& op, Signature& signature) {
  const OpParameters parameters = op.parameters();
  // Types in two files' anonymous namespaces can share a name, so this uses the `type_info`
  // address.
  signature.add(&typeid(op), op.name(), parameters.size());
  for (const OpParameter& parameter : parameters) {
    signature.add(parameter.name, parameter.value.index());
    std::visit([&](const auto& value) { signature.add(value); }, parameter.value);
  }
}

}  // namespace

Tensor viewed_as(const Tensor& operand, const Shape& shape) {
  Spec spec = operand.spec();
  const std::optional<Shape> strides = reshaped_strides(spec, shape);
  if (!strides) return {};
  spec.shape = shape;
  spec.strides = *strides;
  return tensor_on(impl_of(operand).storage, spec);
}

bool Step::is_pure() const {
  const Traits traits = op->traits();
  return traits.pure && traits.writes.empty() && !traits.random;
}

Tensors Step::written() const {
  const Positions writes = op->traits().writes;
  Tensors list;
  for (std::size_t i = 0; !writes.empty() && i < in.size(); ++i) {
    if (writes.contains(i) && in[i].defined()) list.push_back(in[i]);
  }
  return list;
}

Tensors Step::operands() const {
  Tensors list;
  for (const Tensor& input : in) {
    if (input.defined()) list.push_back(input);
  }
  list.append(out);
  return list;
}

void Step::add_to(Signature& signature) const {
  add_identity(*op, signature);
  for (const Tensors* operands : {&in, &out}) {
    signature.add(operands->size());
    for (const Tensor& operand : *operands) {
      signature.add(operand.defined());
      if (operand.defined()) signature.add(operand.spec());
    }
  }
}

Usage::Usage(const Graph& graph) {
  facts_.reserve(graph.inputs.size() + 2 * graph.steps.size());
  int position = 0;
  for (const Step& step : graph.steps) {
    const Positions writes = step.op->traits().writes;
    for (std::size_t i = 0; i < step.in.size(); ++i) {
      if (!step.in[i].defined()) continue;
      Facts& facts = facts_[buffer_of(step.in[i])];
      if (std::exchange(facts.last_use, position) != position) ++facts.users;
      facts.is_written = facts.is_written || writes.contains(i);
    }
    for (const Tensor& output : step.out) {
      Facts& facts = facts_[buffer_of(output)];
      facts.produced = output;
      facts.source = facts.last_use = position;
    }
    ++position;
  }
  for (const Tensor& output : graph.outputs) facts_[buffer_of(output)].is_output = true;
}

int Usage::sole_producer(const Tensor& operand) const {
  const Facts& facts = of(buffer_of(operand));
  const bool is_sole = facts.users == 1 && !facts.is_written && !facts.is_output &&
                       is_same_operand(facts.produced, operand);
  return is_sole ? facts.source : -1;
}

Tensors Usage::live_out(std::span<const Step> steps) const {
  Tensors results;
  for (const Step& step : steps) {
    const Buffer buffer = buffer_of(step.out[0]);
    const auto inner_users = std::ranges::count_if(steps, [&](const Step& other) {
      return std::ranges::find(other.in, buffer, buffer_of) != other.in.end();
    });
    if (is_output(buffer) || users(buffer) > inner_users) results.push_back(step.out[0]);
  }
  return results;
}

Specs specs_of(const Tensors& tensors) {
  Specs specs;
  for (const Tensor& tensor : tensors) {
    tensor.defined() ? specs.emplace_back(tensor.spec()) : specs.emplace_back();
  }
  return specs;
}

std::string identity_of(const Op& op) {
  Signature signature;
  add_identity(op, signature);
  return signature.take();
}

void erase_deleted_steps(Graph& graph) {
  std::erase_if(graph.steps, [](const Step& step) { return !step.op; });
}

}  // namespace weft::plan
