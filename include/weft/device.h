#pragma once

#include <cstdint>
#include <iosfwd>
#include <string>
#include <string_view>
#include <vector>

#pragma GCC visibility push(default)

namespace weft {

enum class DeviceKind : std::uint8_t { cpu, cuda, rocm, metal, vulkan };

/// Where a tensor lives. Naming a device is free; putting a tensor on an absent one is an error.
class Device {
 public:
  /// The CPU.
  constexpr Device() = default;
  /// From a name such as "cpu" or "cuda:1".
  explicit Device(std::string_view name);

  /// The fastest device present.
  static Device best();
  /// Every device present, the CPU first.
  static std::vector<Device> all();

  constexpr DeviceKind kind() const { return kind_; }
  constexpr int index() const { return index_; }
  constexpr bool is_cpu() const { return kind_ == DeviceKind::cpu; }

  /// Waits for all work that was started on the device.
  void synchronize() const;

  constexpr bool operator==(const Device&) const = default;

 private:
  DeviceKind kind_ = DeviceKind::cpu;
  std::uint8_t index_ = 0;
};

/// Writes `cuda`.
std::string_view to_string(DeviceKind kind);
std::string to_string(Device device);
std::ostream& operator<<(std::ostream& stream, Device device);

/// The vector instructions that CPU kernels use: "avx2", say. `WEFT_CPU_TARGET` lowers it.
std::string_view cpu_target();

}  // namespace weft

#pragma GCC visibility pop
