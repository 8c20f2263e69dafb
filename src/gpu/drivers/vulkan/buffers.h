#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "gpu/drivers/vulkan/hardware.h"
#include "gpu/drivers/vulkan/object.h"

namespace weft::gpu::vulkan {

/// The buffers of one device, by their device addresses. Each has a dedicated allocation.
class Buffers {
 public:
  /// An address as a buffer and an offset, which is what vkCmdCopyBuffer takes.
  struct Location {
    VkBuffer buffer;
    VkDeviceSize offset;
  };

  Buffers(const Api& api, const Hardware& hardware, VkDevice device)
      : api_(api), hardware_(hardware), device_(device) {}

  std::optional<Driver::Buffer> allocate(std::uint64_t bytes, Driver::Memory memory);
  void release(Driver::Address address) noexcept;
  Location locate(Driver::Address address) const;

 private:
  struct Entry {
    Object<VkDeviceMemory> memory;
    Object<VkBuffer> buffer;
    std::uint32_t heap = 0;
    std::uint64_t bytes = 0;
  };

  std::vector<std::uint32_t> types_for(Driver::Memory memory, std::uint32_t allowed) const;
  bool allocate_memory(Entry& entry, Driver::Memory memory);

  const Api& api_;
  const Hardware& hardware_;
  VkDevice device_;
  std::map<Driver::Address, Entry> entries_;
  std::array<std::uint64_t, VK_MAX_MEMORY_HEAPS> heap_use_ = {};
};

}  // namespace weft::gpu::vulkan
