#include "gpu/drivers/vulkan/api.h"

#include "core/fail.h"
#include "core/os/process.h"

namespace weft::gpu::vulkan {
namespace {

PFN_vkGetInstanceProcAddr open_loader() {
  for (const char* name : {"libvulkan.so.1", "libvulkan.1.dylib", "libMoltenVK.dylib"}) {
    void* library = os::load_library(name);
    if (void* entry = library ? os::find_symbol(library, "vkGetInstanceProcAddr") : nullptr) {
      return reinterpret_cast<PFN_vkGetInstanceProcAddr>(entry);
    }
  }
  fail(ErrorKind::device, "the Vulkan loader, libvulkan.so.1, cannot be loaded");
}

Symbol require(PFN_vkVoidFunction address, const char* name) {
  if (!address) fail(ErrorKind::device, "Vulkan 1.2 is needed, and this one has no {}", name);
  return {address};
}

std::string describe(VkResult result) {
  switch (result) {
    case VK_ERROR_OUT_OF_HOST_MEMORY:
      return "out of memory on the host";
    case VK_ERROR_OUT_OF_DEVICE_MEMORY:
      return "out of memory on the device";
    case VK_ERROR_INITIALIZATION_FAILED:
      return "the driver could not start";
    case VK_ERROR_DEVICE_LOST:
      return "the device is lost";
    case VK_ERROR_LAYER_NOT_PRESENT:
      return "a requested layer is not installed";
    case VK_ERROR_INCOMPATIBLE_DRIVER:
      return "no Vulkan driver is installed";
    default:
      return fmt::format("VkResult {}", static_cast<int>(result));
  }
}

}  // namespace

void check(VkResult result, std::string_view name) {
  if (result == VK_SUCCESS) return;
  const bool memory =
      result == VK_ERROR_OUT_OF_HOST_MEMORY || result == VK_ERROR_OUT_OF_DEVICE_MEMORY;
  fail(memory ? ErrorKind::out_of_memory : ErrorKind::device, "{} failed: {}", name,
       describe(result));
}

Symbol Api::find(const char* name) const { return require(get_address(instance, name), name); }

Api Api::load() {
  const PFN_vkGetInstanceProcAddr entry = open_loader();
  const auto global = [&](const char* name) { return require(entry(nullptr, name), name); };
  const PFN_vkEnumerateInstanceExtensionProperties list_extensions =
      global("vkEnumerateInstanceExtensionProperties");
  const PFN_vkCreateInstance create_instance = global("vkCreateInstance");

  auto application = tagged<VkApplicationInfo>(VK_STRUCTURE_TYPE_APPLICATION_INFO);
  application.pEngineName = "weft";
  application.apiVersion = VK_API_VERSION_1_2;
  auto info = tagged<VkInstanceCreateInfo>(VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO);
  info.pApplicationInfo = &application;

  // Drivers that translate to another API, as MoltenVK does, are listed only on request.
  const char* const portability = VK_KHR_PORTABILITY_ENUMERATION_EXTENSION_NAME;
  const auto extensions = enumerate<VkExtensionProperties>(
      "vkEnumerateInstanceExtensionProperties", [&](auto* count, VkExtensionProperties* items) {
        return list_extensions(nullptr, count, items);
      });
  if (lists(extensions, portability)) {
    info.flags = VK_INSTANCE_CREATE_ENUMERATE_PORTABILITY_BIT_KHR;
    info.enabledExtensionCount = 1;
    info.ppEnabledExtensionNames = &portability;
  }
  VkInstance created = nullptr;
  check(create_instance(&info, nullptr, &created), "vkCreateInstance");
  return {entry, created};
}

}  // namespace weft::gpu::vulkan
