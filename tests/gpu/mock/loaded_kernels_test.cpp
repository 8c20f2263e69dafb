// The mock driver itself fails a test that unloads a kernel which a batch or a recording still has.

#include <gtest/gtest.h>

#include <weft/native.h>
#include <weft/weft.h>

#include "gpu/mock/mock_driver.h"
#include "gpu/queue.h"

namespace weft::test::loaded_kernels_test {
namespace {

constexpr int most_unused = gpu::KernelCache::most_unused;

/// Each number gives another source.
tile::Kernel filling_with(int number) {
  return {"fill", [number](tile::Out y) { y.store({0}, tile::full({16}, number, DType::f32)); }};
}

native::Kernel native_kernel(int number) {
  return {{Language::glsl, "// " + std::to_string(number)}, "main"};
}

class LoadedKernels : public testing::Test {
 public:
  /// Asks for enough new kernels to evict all that are unused.
  void crowd_out() {
    for (int i = 0; i < 2 * most_unused; ++i) native_kernel(--last_number).precompile(device);
  }

  MockDriver& driver = MockDriver::add();
  const Device device = driver.device;
  const Tensor y = empty({16}, {.device = device});
  int last_number = 0;
};

TEST_F(LoadedKernels, AreBoundedOverTheRowLengthsOfAFusedReduction) {
  const auto centered = compile([](const Tensor& x) { return x - mean(x, 1, {.keepdim = true}); },
                                {.cache = PlanCache({.max_entries = 2})});
  for (std::int64_t length = 32; length < 32 + 2 * most_unused; ++length) {
    centered(empty({2, length}, {.device = device}));
    device.synchronize();
  }
  EXPECT_GE(driver.loads, 2 * most_unused);
  EXPECT_LE(driver.loaded_modules, most_unused + 3);
}

TEST_F(LoadedKernels, StayWhileAHandleHasThem) {
  const tile::Kernel kept = filling_with(1);
  const native::Kernel kept_native = native_kernel(1);
  kept.precompile(y);
  kept_native.precompile(device);
  crowd_out();
  const int loads = driver.loads;
  kept.launch({1}, y);
  filling_with(1).launch({1}, y);
  native_kernel(1).precompile(device);
  device.synchronize();
  EXPECT_EQ(driver.loads, loads);
}

TEST_F(LoadedKernels, StayUntilTheirLaunchesHaveFinished) {
  filling_with(1).launch({1}, y);
  native::LaunchContext(device).launch(native_kernel(1), {.blocks = {1}},
                                       std::array<std::uint64_t, 4>{});
  crowd_out();
  const int in_flight = driver.loaded_modules;
  device.synchronize();
  crowd_out();
  EXPECT_EQ(driver.dispatches.size(), 2);
  EXPECT_EQ(driver.loaded_modules, in_flight - 2);
}

TEST_F(LoadedKernels, StayWhileAReplayHasThem) {
  // Its kernels are gone when a call returns, so only the replay can keep them loaded.
  struct Fill : Op {
    std::string_view name() const override { return "fill"; }
    Traits traits() const override { return {.pure = true}; }
    Specs outputs(const Specs& in) const override { return in; }
    bool portable(const Tensors& /*in*/, const Tensors& out) const override {
      for (const int number : {1, 2}) filling_with(number).launch({1}, out[0]);
      return true;
    }
  };
  driver.records = true;
  const auto plan =
      compile([](const Tensor& x) { return exp(apply(Fill(), {sin(x)})[0]); }, {.slots = 1});
  for (int call = 0; call < 3; ++call) {
    plan(y);
    device.synchronize();
    crowd_out();
  }
  EXPECT_NE(driver.log.find('R'), std::string::npos);
}

TEST_F(LoadedKernels, AreUnloadedInTheOrderOfTheirLastRequest) {
  for (int number = 1; number <= 2 * most_unused; ++number) {
    native_kernel(0).precompile(device);
    native_kernel(number).precompile(device);
  }
  EXPECT_EQ(driver.loads, 1 + 2 * most_unused);
  native_kernel(1).precompile(device);
  EXPECT_EQ(driver.loads, 2 + 2 * most_unused);
}

}  // namespace
}  // namespace weft::test::loaded_kernels_test
