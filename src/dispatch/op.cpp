#include <weft/op.h>

#include "core/fail.h"
#include "dispatch/formula.h"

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

std::optional<Formula> Op::formula(const Specs& /*in*/) const { return {}; }

std::optional<AxisReduction> Op::axis_reduction() const { return {}; }

std::optional<KnownOp> Op::known_as(const Specs& /*in*/) const { return {}; }

Tensor Op::unpacked(const Tensor& /*packed*/, const Spec& /*input*/) const {
  fail(ErrorKind::unsupported, "{} is lossless, but does not override unpacked", name());
}

Tensors Op::prepacked(const Tensors& /*in*/, Positions /*constant*/) const { return {}; }

bool Op::cpu_with_epilogue(const Tensors& /*in*/, const Tensors& /*out*/,
                           const Epilogue& /*epilogue*/) const {
  return false;
}

bool Op::portable_with_epilogue(const Tensors& /*in*/, const Tensors& /*out*/,
                                const Epilogue& /*epilogue*/) const {
  return false;
}

ChannelsLast Op::channels_last(const Specs& /*in*/, Positions /*constant*/) const {
  return ChannelsLast::unsupported;
}

Tensor Op::in_channels_last(const Tensors& /*in*/) const {
  fail(ErrorKind::unsupported, "{} overrides channels_last, but not in_channels_last", name());
}

std::optional<ChannelAffine> Op::channel_affine(const Tensors& /*in*/) const { return {}; }

Tensors Op::fold_affine(const Tensors& /*in*/, Positions /*constant*/,
                        const ChannelAffine& /*affine*/) const {
  return {};
}

Tensors Op::fold_padding(const Tensors& /*in*/, const Tensor& /*unpadded*/,
                         const Shape& /*before*/) const {
  return {};
}

std::optional<InputAxes> Op::independent_along(const Specs& in, int axis) const {
  if (!formula(in)) return {};
  Specs operands = in;
  operands.append(outputs(in));  // The output may have more axes than any input.
  InputAxes axes = broadcast_input_axes(operands, axis);
  axes.resize(in.size());
  return axes;
}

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
