#include "dispatch/profiled_call.h"

#include "core/profile_span.h"
#include "dispatch/recorder.h"
#include "gpu/context.h"
#include "gpu/registry.h"

namespace weft {
namespace {

/// Writes `f32[2, 3], f32[3]`, without the absent tensors. Leaves their device in `device`.
std::string describe_tensors(const Tensors& tensors, Device& device) {
  std::string list;
  for (const Tensor& tensor : tensors) {
    if (!tensor.defined()) continue;
    list += (list.empty() ? "" : ", ") + to_string(tensor.spec());
    device = tensor.device();
  }
  return list;
}

}  // namespace

Tensors profile_call(const Op& op, const Tensors& in, const std::function<Tensors()>& call) {
  if (Recording::current()) return call();  // Nothing runs.
  Device device;
  const std::string inputs = "(" + describe_tensors(in, device) + ")";
  ProfileSpan span(op.traits().launch ? Activity::launch : Activity::op, op.name(), device);
  span.describe(inputs);

  Tensors out = call();
  if (!out.empty()) {
    span.describe(inputs + " -> " + describe_tensors(out, device));
    span.set_device(device);
  }
  // Unlike `Device::synchronize`, this opens no span of its own, so it counts as the op's time.
  if (ProfileSpan::should_wait() && !device.is_cpu()) gpu::context_of(device).synchronize();
  return out;
}

}  // namespace weft
