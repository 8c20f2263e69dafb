// Takes the place of the Vulkan driver in a build without it.

#include "core/fail.h"
#include "gpu/drivers/vulkan/vulkan.h"

namespace weft::gpu {

std::vector<Adapter> find_vulkan_devices() {
  fail(ErrorKind::device, "weft was built without Vulkan");
}

}  // namespace weft::gpu
