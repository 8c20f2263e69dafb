#include "gpu/drivers/cuda/context.h"

namespace weft::gpu::cuda {

PrimaryContext::PrimaryContext(const Api& api, int device) : api_(api), device_(device) {
  if (api_.retain_context) api_.call(api_.retain_context, &handle_, device_);
}

PrimaryContext::~PrimaryContext() {
  if (handle_) api_.release_context(device_);
}

PrimaryContext::Scope::Scope(const PrimaryContext& context) : api_(context.api_) {
  if (api_.push_context) {
    api_.call(api_.push_context, context.handle_);
  } else {
    api_.call(api_.current_device, &previous_device_);
    api_.call(api_.set_device, context.device_);
  }
}

// Neither can fail after the constructor has succeeded.
PrimaryContext::Scope::~Scope() {
  if (api_.pop_context) {
    Handle popped = nullptr;
    api_.pop_context(&popped);
  } else {
    api_.set_device(previous_device_);
  }
}

}  // namespace weft::gpu::cuda
