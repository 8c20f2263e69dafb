#include "dispatch/transfer.h"

#include "core/layout.h"
#include "core/tensor_impl.h"
#include "gpu/context.h"
#include "gpu/registry.h"

namespace weft {

Specs Transfer::outputs(const Specs& in) const {
  // A dense layout is kept even if it is permuted, so that the transfer is one plain copy of bytes.
  Spec spec = is_dense(in[0]) ? in[0] : in[0].contiguous();
  spec.offset = 0;
  spec.device = target_;
  return {spec};
}

bool Transfer::portable(const Tensors& in, const Tensors& out) const {
  Tensor source = is_dense(in[0].spec()) ? in[0] : in[0].clone();
  if (!source.device().is_cpu()) {
    gpu::Context& owner = gpu::context_of(source.device());
    if (!target_.is_cpu() && gpu::context_of(target_).fetch(out[0], owner, source)) return true;
    Spec on_cpu = out[0].spec();
    on_cpu.device = Device();
    const Tensor host = target_.is_cpu() ? out[0] : allocate_tensor(on_cpu);
    owner.download(host, source);
    source = host;
  }
  if (!target_.is_cpu()) gpu::context_of(target_).upload(out[0], source);
  return true;
}

Tensors Transfer::backward(const Backward& context) const {
  return {context.grads[0].to(context.specs[0].device)};
}

Tensor Tensor::to(Device device) const {
  return device == this->device() ? *this : apply(Transfer(device), {*this})[0];
}

}  // namespace weft
