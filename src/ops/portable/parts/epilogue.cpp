#include "ops/portable/parts/epilogue.h"

#include <span>

#include <weft/tile/math.h>

#include "ops/epilogue.h"
#include "tile/emitter.h"

namespace weft::portable {

const tile::Kernel& FusedKernels::kernel_for(const EpilogueKernel& kernel) const {
  const auto& definition = detail::EpilogueAccess::definition(kernel);
  const std::lock_guard lock(mutex_);
  if (const auto known = kernels_.find(definition); known != kernels_.end()) return known->second;
  std::vector<tile::Parameter> parameters;
  for (int i = 1; i < function_.parameter_count; ++i) {
    parameters.push_back(is_tensor_[i] ? tile::Parameter{tile::Role::in}
                                       : tile::Parameter{tile::Role::scalar, function_.type_of(i)});
  }
  const auto count = std::ssize(parameters);
  parameters.insert(parameters.end(), definition->parameters.begin(), definition->parameters.end());

  const auto body = [this, definition, count](const tile::Bindings& bindings) {
    const Finish finish = [&](const tile::Value& sums, const tile::Values& coordinates) {
      tile::Values arguments = {sums};
      for (const tile::Binding& binding : std::span(bindings).first(count)) {
        const auto* tensor = std::get_if<tile::In>(&binding);
        arguments.push_back(tensor ? tensor->gather(coordinates) : std::get<tile::Value>(binding));
      }
      return cast(tile::inline_function(function_, arguments)[0], sums.dtype());
    };
    definition->body(finish, {bindings.begin() + count, bindings.end()});
  };
  return kernels_.try_emplace(definition, kernel.plain().name() + "_fused", parameters, body)
      .first->second;
}

void EpilogueCall::view_as_result(const std::function<Tensor(const Tensor&)>& view) {
  for (tile::Argument& argument : arguments) {
    const auto* tensor = std::get_if<Tensor>(&argument.value());
    if (!tensor || !kernels) continue;
    argument = view(*tensor);
    if (!std::get<Tensor>(argument.value()).defined()) kernels = nullptr;
  }
}

}  // namespace weft::portable
