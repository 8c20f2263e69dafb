#include "ops/portable/map.h"

#include "ops/portable/parts/elementwise_launch.h"
#include "tile/emitter.h"

namespace weft::portable {
namespace {

using tile::Role;

/// The last bindings are the function's arguments, and the first ones take its results.
void emit(const tile::Function& function, const tile::Bindings& bindings) {
  const ElementBlock block(std::get<tile::Out>(bindings[0]));
  tile::Values arguments;
  for (const tile::Binding& binding : std::span(bindings).last(function.parameter_count)) {
    if (const auto* number = std::get_if<tile::Value>(&binding)) {
      arguments.push_back(*number);
      continue;
    }
    const auto* written = std::get_if<tile::Out>(&binding);
    const tile::In& x = written ? *written : std::get<tile::In>(binding);
    arguments.push_back(function.failures.empty() ? block.read(x) : block.read_padded(x));
  }
  const tile::Values results = tile::inline_function(function, arguments);
  for (std::size_t i = 0; i < results.size(); ++i) {
    block.write(std::get<tile::Out>(bindings[i]), results[i]);
  }
}

}  // namespace

const tile::Kernel& MapKernels::kernel_for(const Roles& roles) const {
  const std::lock_guard lock(mutex_);
  if (const auto known = kernels_.find(roles); known != kernels_.end()) return known->second;
  std::vector<tile::Parameter> parameters;
  for (const Role role : roles) parameters.push_back({role});
  const auto inputs = std::span(parameters).last(function_.parameter_count);
  for (int i = 0; i < function_.parameter_count; ++i) {
    if (inputs[i].role == Role::scalar) inputs[i].dtype = function_.type_of(i);
  }
  const auto body = [this](const tile::Bindings& bindings) { emit(function_, bindings); };
  return kernels_.try_emplace(roles, name_, std::move(parameters), body).first->second;
}

void MapKernels::run(const Tensors& in, std::span<const Scalar> numbers, const Tensors& out) const {
  Tensors tensors = out;
  tensors.append(in);
  if (tensors[0].numel() == 0) return;
  const ElementwiseLaunch operands(tensors);

  Roles roles;
  tile::Arguments arguments;
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    if (tensors[i].defined()) {
      roles.push_back(i < function_.results.size() ? Role::out : Role::in);
      arguments.emplace_back(operands.views[i]);
      continue;
    }
    const int parameter = static_cast<int>(i - out.size());
    const Scalar number = numbers[parameter];
    const bool is_truth = function_.type_of(parameter) == DType::boolean;
    roles.push_back(Role::scalar);
    arguments.emplace_back(is_truth ? Scalar(number.to_double() != 0) : number);
  }
  kernel_for(roles).launch(operands.grid, arguments);
}

}  // namespace weft::portable
