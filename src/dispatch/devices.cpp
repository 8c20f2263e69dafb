#include <weft/device.h>

#include "core/allocator.h"

namespace weft {

std::vector<Device> Device::all() { return {Device()}; }

Device Device::best() { return all().back(); }

void Device::synchronize() const {
  // The CPU finishes each op before it returns, which leaves only an absent device to report.
  Allocator::of(*this);
}

}  // namespace weft
