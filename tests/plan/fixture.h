#pragma once

#include <gtest/gtest.h>
#include <weft/weft.h>

#include "support/expect.h"

namespace weft::test {

inline constexpr Tolerance rounding = {.rtol = 1e-4, .atol = 1e-5};

/// For tests that run on each device.
class OnDevice : public testing::TestWithParam<Device> {
 protected:
  static Device device() { return GetParam(); }
  static Tensor noise(const Shape& shape) { return randn(shape).to(device()); }
};

inline auto each_device() { return testing::ValuesIn(Device::all()); }

}  // namespace weft::test
