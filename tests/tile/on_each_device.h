#pragma once

#include <weft/ops.h>
#include <weft/tile.h>

#include "support/expect.h"

namespace weft::test {

/// The base of suites whose tests run once per device.
class OnEachDevice : public testing::TestWithParam<Device> {
 public:
  static std::string name_of(const testing::TestParamInfo<Device>& device) {
    return (device.param.is_cpu() ? "cpu" : "gpu") + std::to_string(device.index);
  }

 protected:
  static Tensor put(const Tensor& x) { return x.to(GetParam()); }
  static Tensor blank(const Shape& shape, DType dtype = DType::f32) {
    return zeros(shape, {dtype, GetParam()});
  }
};

}  // namespace weft::test
