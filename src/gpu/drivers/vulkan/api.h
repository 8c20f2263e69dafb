#pragma once

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

#include <algorithm>
#include <cstdint>
#include <string_view>
#include <vector>

namespace weft::gpu::vulkan {

/// An address that converts to the type of function that it initializes.
struct Symbol {
  template <class Function>
  operator Function*() const {
    return reinterpret_cast<Function*>(address);
  }

  PFN_vkVoidFunction address;
};

/// A Vulkan instance, and the functions that weft calls. They are members and not globals, so that
/// they cannot clash with those of a program that uses Vulkan itself.
struct Api {
  /// Opens the loader and makes the instance, which lasts as long as the process.
  static Api load();

  /// Fails if there is no such function.
  Symbol find(const char* name) const;

  PFN_vkGetInstanceProcAddr get_address;
  VkInstance instance;

  PFN_vkEnumeratePhysicalDevices enumerate_physical_devices = find("vkEnumeratePhysicalDevices");
  PFN_vkGetPhysicalDeviceProperties get_physical_properties = find("vkGetPhysicalDeviceProperties");
  PFN_vkGetPhysicalDeviceProperties2 get_physical_properties2 =
      find("vkGetPhysicalDeviceProperties2");
  PFN_vkGetPhysicalDeviceFeatures2 get_physical_features2 = find("vkGetPhysicalDeviceFeatures2");
  PFN_vkGetPhysicalDeviceMemoryProperties get_physical_memory_properties =
      find("vkGetPhysicalDeviceMemoryProperties");
  PFN_vkGetPhysicalDeviceQueueFamilyProperties get_physical_queue_family_properties =
      find("vkGetPhysicalDeviceQueueFamilyProperties");
  PFN_vkEnumerateDeviceExtensionProperties enumerate_device_extension_properties =
      find("vkEnumerateDeviceExtensionProperties");

  PFN_vkCreateDevice create_device = find("vkCreateDevice");
  PFN_vkDestroyDevice destroy_device = find("vkDestroyDevice");
  PFN_vkGetDeviceQueue get_device_queue = find("vkGetDeviceQueue");

  PFN_vkCreateBuffer create_buffer = find("vkCreateBuffer");
  PFN_vkDestroyBuffer destroy_buffer = find("vkDestroyBuffer");
  PFN_vkGetBufferMemoryRequirements get_buffer_memory_requirements =
      find("vkGetBufferMemoryRequirements");
  PFN_vkAllocateMemory allocate_memory = find("vkAllocateMemory");
  PFN_vkFreeMemory free_memory = find("vkFreeMemory");
  PFN_vkBindBufferMemory bind_buffer_memory = find("vkBindBufferMemory");
  PFN_vkMapMemory map_memory = find("vkMapMemory");
  PFN_vkGetBufferDeviceAddress get_buffer_device_address = find("vkGetBufferDeviceAddress");

  PFN_vkCreateShaderModule create_shader_module = find("vkCreateShaderModule");
  PFN_vkDestroyShaderModule destroy_shader_module = find("vkDestroyShaderModule");
  PFN_vkCreatePipelineLayout create_pipeline_layout = find("vkCreatePipelineLayout");
  PFN_vkDestroyPipelineLayout destroy_pipeline_layout = find("vkDestroyPipelineLayout");
  PFN_vkCreateComputePipelines create_compute_pipelines = find("vkCreateComputePipelines");
  PFN_vkDestroyPipeline destroy_pipeline = find("vkDestroyPipeline");

  PFN_vkCreateCommandPool create_command_pool = find("vkCreateCommandPool");
  PFN_vkDestroyCommandPool destroy_command_pool = find("vkDestroyCommandPool");
  PFN_vkAllocateCommandBuffers allocate_command_buffers = find("vkAllocateCommandBuffers");
  PFN_vkBeginCommandBuffer begin_command_buffer = find("vkBeginCommandBuffer");
  PFN_vkEndCommandBuffer end_command_buffer = find("vkEndCommandBuffer");
  PFN_vkCmdBindPipeline cmd_bind_pipeline = find("vkCmdBindPipeline");
  PFN_vkCmdPushConstants cmd_push_constants = find("vkCmdPushConstants");
  PFN_vkCmdDispatch cmd_dispatch = find("vkCmdDispatch");
  PFN_vkCmdExecuteCommands cmd_execute_commands = find("vkCmdExecuteCommands");
  PFN_vkFreeCommandBuffers free_command_buffers = find("vkFreeCommandBuffers");
  PFN_vkCmdCopyBuffer cmd_copy_buffer = find("vkCmdCopyBuffer");
  PFN_vkCmdPipelineBarrier cmd_pipeline_barrier = find("vkCmdPipelineBarrier");

  PFN_vkCreateSemaphore create_semaphore = find("vkCreateSemaphore");
  PFN_vkDestroySemaphore destroy_semaphore = find("vkDestroySemaphore");
  PFN_vkQueueSubmit queue_submit = find("vkQueueSubmit");
  PFN_vkGetSemaphoreCounterValue get_semaphore_counter_value = find("vkGetSemaphoreCounterValue");
  PFN_vkWaitSemaphores wait_semaphores = find("vkWaitSemaphores");
};

/// Throws unless the call, which `name` names, has succeeded.
void check(VkResult result, std::string_view name);

/// A zeroed Vulkan structure with its `sType` set.
template <class T>
T tagged(VkStructureType type) {
  T value = {};
  value.sType = type;
  return value;
}

/// Asks for a list's length and then for its items, until the two agree.
template <class T, class Call>
std::vector<T> enumerate(std::string_view name, const Call& call) {
  std::vector<T> items;
  VkResult result = VK_INCOMPLETE;
  while (result == VK_INCOMPLETE) {
    std::uint32_t count = 0;
    check(call(&count, nullptr), name);
    if (count == 0) return {};
    items.resize(count);
    result = call(&count, items.data());
    items.resize(count);
  }
  check(result, name);
  return items;
}

inline bool lists(const std::vector<VkExtensionProperties>& extensions, std::string_view name) {
  return std::any_of(extensions.begin(), extensions.end(),
                     [&](const auto& extension) { return extension.extensionName == name; });
}

}  // namespace weft::gpu::vulkan
