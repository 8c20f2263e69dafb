#include <weft/device.h>

#include <charconv>
#include <ostream>

#include "core/enum_names.h"
#include "core/fail.h"

namespace weft {
namespace {

constexpr EnumName<DeviceKind> kind_names[] = {{DeviceKind::cpu, "cpu"},
                                               {DeviceKind::cuda, "cuda"},
                                               {DeviceKind::rocm, "rocm"},
                                               {DeviceKind::metal, "metal"},
                                               {DeviceKind::vulkan, "vulkan"}};

}  // namespace

Device::Device(std::string_view name) {
  const std::size_t colon = name.find(':');
  const std::optional<DeviceKind> kind = value_in(kind_names, name.substr(0, colon));
  bool valid = kind.has_value();
  if (valid && colon != std::string_view::npos) {
    const char* end = name.data() + name.size();
    const auto [stop, status] = std::from_chars(name.data() + colon + 1, end, index_);
    valid = status == std::errc() && stop == end && (kind != DeviceKind::cpu || index_ == 0);
  }
  if (!valid) {
    fail(ErrorKind::device,
         "'{}' is not a device: expected cpu, or cuda, rocm, metal or vulkan with an optional :N",
         name);
  }
  kind_ = *kind;
}

std::string_view to_string(DeviceKind kind) { return name_in(kind_names, kind); }

std::string to_string(Device device) {
  if (device.is_cpu()) return "cpu";
  return fmt::format("{}:{}", to_string(device.kind()), device.index());
}

std::ostream& operator<<(std::ostream& stream, Device device) {
  return stream << to_string(device);
}

}  // namespace weft
