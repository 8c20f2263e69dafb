#pragma once

#include <utility>

#include "gpu/drivers/vulkan/api.h"

namespace weft::gpu::vulkan {

/// Owns something that was made on a device.
template <class Handle>
class Object {
 public:
  using Destroy = void(VKAPI_PTR*)(VkDevice, Handle, const VkAllocationCallbacks*);

  Object(VkDevice device, Destroy destroy) : device_(device), destroy_(destroy) {}
  Object(Object&& other) noexcept
      : device_(other.device_),
        destroy_(other.destroy_),
        handle_(std::exchange(other.handle_, {})) {}
  Object& operator=(Object&&) = delete;
  ~Object() {
    if (handle_) destroy_(device_, handle_, nullptr);
  }

  Handle get() const { return handle_; }
  /// The output parameter for the call that creates the object.
  Handle* receiver() { return &handle_; }

 private:
  VkDevice device_;
  Destroy destroy_;
  Handle handle_ = {};
};

}  // namespace weft::gpu::vulkan
