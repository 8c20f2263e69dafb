#include <weft/device.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <ostream>

#include "core/fail.h"

namespace weft {
namespace {

constexpr std::array<std::string_view, 5> kind_names = {"cpu", "cuda", "rocm", "metal", "vulkan"};

}  // namespace

Device::Device(std::string_view name) {
  const std::size_t colon = name.find(':');
  const auto* kind = std::find(kind_names.begin(), kind_names.end(), name.substr(0, colon));
  bool valid = kind != kind_names.end();
  if (valid && colon != std::string_view::npos) {
    const char* end = name.data() + name.size();
    const auto [stop, status] = std::from_chars(name.data() + colon + 1, end, index_);
    valid = status == std::errc() && stop == end && (kind != kind_names.begin() || index_ == 0);
  }
  if (!valid) {
    fail(ErrorKind::device,
         "'{}' is not a device: expected cpu, or cuda, rocm, metal or vulkan with an optional :N",
         name);
  }
  kind_ = static_cast<DeviceKind>(kind - kind_names.begin());
}

std::string_view to_string(DeviceKind kind) {
  const auto position = static_cast<std::size_t>(kind);
  return position < kind_names.size() ? kind_names[position] : "unknown";
}

std::string to_string(Device device) {
  if (device.is_cpu()) return "cpu";
  return fmt::format("{}:{}", to_string(device.kind()), device.index());
}

std::ostream& operator<<(std::ostream& stream, Device device) {
  return stream << to_string(device);
}

}  // namespace weft
