#include <weft/op.h>

#include "core/fail.h"

namespace weft {

bool Op::cpu(const Tensors& /*in*/, const Tensors& /*out*/) const { return false; }

bool Op::cuda(const Tensors& /*in*/, const Tensors& /*out*/) const { return false; }

bool Op::rocm(const Tensors& /*in*/, const Tensors& /*out*/) const { return false; }

bool Op::metal(const Tensors& /*in*/, const Tensors& /*out*/) const { return false; }

bool Op::vulkan(const Tensors& /*in*/, const Tensors& /*out*/) const { return false; }

bool Op::portable(const Tensors& /*in*/, const Tensors& /*out*/) const { return false; }

Tensors Op::definition(const Tensors& /*in*/) const { return {}; }

Tensors Op::backward(const Backward& /*context*/) const { return {}; }

Saved Op::saved(Positions /*needs*/) const { return {Positions::all(), Positions::all()}; }

Traits Op::traits() const { return {}; }

OpParameters Op::parameters() const { return {}; }

std::string to_string(const Op& op) {
  std::string list;
  for (const OpParameter& parameter : op.parameters()) {
    const auto text = [](const auto& value) { return fmt::format("{}", value); };
    list += fmt::format("{}{}={}", list.empty() ? "" : ", ", parameter.name,
                        std::visit(text, parameter.value));
  }
  return fmt::format("{}({})", op.name(), list);
}

}  // namespace weft
