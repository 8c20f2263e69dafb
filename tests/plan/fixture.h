#pragma once

#include <gtest/gtest.h>
#include <weft/weft.h>

#include <algorithm>

#include "support/expect.h"

namespace weft::test {

inline constexpr Tolerance rounding = {.rtol = 1e-4, .atol = 1e-5};

/// For tests that run on each device.
class OnDevice : public testing::TestWithParam<Device> {
 protected:
  static Device device() { return GetParam(); }
  static Tensor noise(const Shape& shape) { return randn(shape).to(device()); }
};

/// Whether a call of the plan runs an op whose name holds `op`. `Plan::explain` cannot tell, since
/// it names each step by the traced ops that it replaces.
template <class Result>
bool runs_op(const Compiled<Result>& compiled, const Tensor& x, const std::string& op) {
  compiled(x);
  Profiler profiler;
  compiled(x);
  profiler.stop();
  const std::vector<ProfileRow> rows = profiler.rows();
  return std::ranges::any_of(
      rows, [&](const ProfileRow& row) { return row.name.find(op) != std::string::npos; });
}

inline auto each_device() { return testing::ValuesIn(Device::all()); }

}  // namespace weft::test
