#include <weft/autograd.h>
#include <weft/ops/elementwise.h>

#include "core/dtypes.h"
#include "core/fail.h"
#include "core/tensor_impl.h"

namespace weft {

const Tensor& Gradients::operator[](const Tensor& parameter) const {
  const auto found = positions_.find(&impl_of(parameter));
  if (found == positions_.end()) {
    fail(ErrorKind::autograd,
         "Gradients: there is none for this {}: it is not a tracked leaf that the loss depends on",
         parameter.spec());
  }
  return entries_[found->second].gradient;
}

bool Gradients::contains(const Tensor& parameter) const {
  return parameter.defined() && positions_.contains(&impl_of(parameter));
}

void Gradients::set(const Tensor& parameter, Tensor gradient) {
  const OpScope scope("Gradients");
  require_same_dtype(parameter.spec(), gradient.spec());
  if (gradient.shape() != parameter.shape() || gradient.device() != parameter.device()) {
    fail(ErrorKind::shape, "the gradient {} on {} does not match its parameter, {} on {}",
         gradient.spec(), gradient.device(), parameter.spec(), parameter.device());
  }
  const auto [entry, is_new] = positions_.try_emplace(&impl_of(parameter), entries_.size());
  if (is_new) entries_.push_back({parameter, {}});
  entries_[entry->second].gradient = std::move(gradient);
}

// Each of these works on a copy, so that an error leaves the set as it was.

Gradients operator+(Gradients a, const Gradients& b) {
  for (const auto& [parameter, gradient] : b) {
    a.set(parameter, a.contains(parameter) ? a[parameter] + gradient : gradient);
  }
  return a;
}

Gradients operator*(Gradients gradients, const Operand& factor) {
  for (const auto& [parameter, gradient] : gradients) gradients.set(parameter, gradient * factor);
  return gradients;
}

Gradients operator*(const Operand& factor, Gradients gradients) {
  return std::move(gradients) * factor;
}

Gradients operator/(Gradients gradients, const Operand& divisor) {
  for (const auto& [parameter, gradient] : gradients) gradients.set(parameter, gradient / divisor);
  return gradients;
}

Gradients& Gradients::operator+=(const Gradients& other) { return *this = *this + other; }
Gradients& Gradients::operator*=(const Operand& factor) { return *this = *this * factor; }
Gradients& Gradients::operator/=(const Operand& divisor) { return *this = *this / divisor; }

}  // namespace weft
