#include "gpu/drivers/vulkan/buffers.h"

namespace weft::gpu::vulkan {
namespace {

/// Like `check`, except that running out of memory gives false.
bool check_allocation(VkResult result, std::string_view name) {
  if (result == VK_ERROR_OUT_OF_DEVICE_MEMORY || result == VK_ERROR_OUT_OF_HOST_MEMORY ||
      result == VK_ERROR_TOO_MANY_OBJECTS) {
    return false;
  }
  check(result, name);
  return true;
}

}  // namespace

std::optional<Driver::Buffer> Buffers::allocate(std::uint64_t bytes, Driver::Memory memory) {
  // Drivers need not enforce their own limits.
  if (bytes > hardware_.largest_allocation || entries_.size() >= hardware_.most_allocations) {
    return {};
  }
  Entry entry = {{device_, api_.free_memory}, {device_, api_.destroy_buffer}};
  auto info = tagged<VkBufferCreateInfo>(VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO);
  info.size = bytes;
  info.usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT |
               VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT;
  if (!check_allocation(api_.create_buffer(device_, &info, nullptr, entry.buffer.receiver()),
                        "vkCreateBuffer") ||
      !allocate_memory(entry, memory) ||
      !check_allocation(api_.bind_buffer_memory(device_, entry.buffer.get(), entry.memory.get(), 0),
                        "vkBindBufferMemory")) {
    return {};
  }
  void* host = nullptr;
  if (memory != Driver::Memory::device) {
    check(api_.map_memory(device_, entry.memory.get(), 0, VK_WHOLE_SIZE, 0, &host), "vkMapMemory");
  }
  auto query = tagged<VkBufferDeviceAddressInfo>(VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO);
  query.buffer = entry.buffer.get();
  const Driver::Address address = api_.get_buffer_device_address(device_, &query);
  heap_use_[entry.heap] += entry.bytes;
  entries_.emplace(address, std::move(entry));
  return Driver::Buffer{address, static_cast<std::byte*>(host)};
}

void Buffers::release(Driver::Address address) noexcept {
  const auto found = entries_.find(address);
  heap_use_[found->second.heap] -= found->second.bytes;
  entries_.erase(found);
}

Buffers::Location Buffers::locate(Driver::Address address) const {
  const auto& [first, entry] = *std::prev(entries_.upper_bound(address));
  return {entry.buffer.get(), address - first};
}

/// The memory types that will do, the best first. Vulkan lists plainer and faster types earlier.
std::vector<std::uint32_t> Buffers::types_for(Driver::Memory memory, std::uint32_t allowed) const {
  constexpr VkMemoryPropertyFlags local = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT;
  constexpr VkMemoryPropertyFlags cached = VK_MEMORY_PROPERTY_HOST_CACHED_BIT;
  constexpr VkMemoryPropertyFlags mapped =
      VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
  const VkMemoryPropertyFlags needed = memory == Driver::Memory::device ? local : mapped;
  const VkMemoryPropertyFlags wanted = memory == Driver::Memory::staging ? cached : local;

  std::vector<std::uint32_t> types;
  for (const bool has_wanted : {true, false}) {
    for (std::uint32_t type = 0; type < hardware_.memory.memoryTypeCount; ++type) {
      const VkMemoryPropertyFlags flags = hardware_.memory.memoryTypes[type].propertyFlags;
      // Memory with any other property needs a feature that weft does not enable.
      const bool is_plain = (flags & ~(local | mapped | cached)) == 0;
      if ((allowed >> type & 1) && is_plain && (flags & needed) == needed &&
          ((flags & wanted) != 0) == has_wanted) {
        types.push_back(type);
      }
    }
  }
  return types;
}

/// Allocates the memory for an entry's buffer.
bool Buffers::allocate_memory(Entry& entry, Driver::Memory memory) {
  VkMemoryRequirements needs = {};
  api_.get_buffer_memory_requirements(device_, entry.buffer.get(), &needs);
  auto flags = tagged<VkMemoryAllocateFlagsInfo>(VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO);
  flags.flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT;
  auto info = tagged<VkMemoryAllocateInfo>(VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO);
  info.pNext = &flags;
  info.allocationSize = needs.size;
  for (const std::uint32_t type : types_for(memory, needs.memoryTypeBits)) {
    const std::uint32_t heap = hardware_.memory.memoryTypes[type].heapIndex;
    if (heap_use_[heap] + needs.size > hardware_.memory.memoryHeaps[heap].size) continue;
    info.memoryTypeIndex = type;
    VkDeviceMemory allocated = {};
    if (!check_allocation(api_.allocate_memory(device_, &info, nullptr, &allocated),
                          "vkAllocateMemory"))
      continue;
    *entry.memory.receiver() = allocated;
    entry.heap = heap;
    entry.bytes = needs.size;
    return true;
  }
  return false;
}

}  // namespace weft::gpu::vulkan
