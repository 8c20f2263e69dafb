// Transfers, memory, launches and failed checks, on a GPU.

#include <dlfcn.h>

#include <bit>
#include <cstdlib>
#include <cstring>
#include <limits>
#include <thread>

#include <weft/autograd.h>
#include <weft/device_info.h>
#include <weft/memory.h>
#include <weft/ops.h>
#include <weft/tile.h>

#include "gpu/context.h"
#include "gpu/registry.h"
#include "support/expect.h"
#include "support/gpu.h"

namespace weft::test::runtime_test {
namespace {

const Device device = test_gpu();

TEST(Gpu, IsDescribedAndIsBestOnlyIfItIsHardware) {
  ASSERT_EQ(why_absent(device.kind()), "");
  const DeviceInfo info = device_info(device);
  EXPECT_NE(info.name, "");
  EXPECT_GT(info.memory_bytes, 0);
  EXPECT_TRUE(info.is_software ? Device::best() != device : !Device::best().is_cpu());
  const std::string absent = std::string(to_string(device.kind())) + ":200";
  EXPECT_TRUE(throws([&] { ones({1}).to(Device(absent)); }, ErrorKind::device,
                     {"to: ", absent + " is not present"}));
}

// The loader passes over a layer that it cannot find, and silence would then prove nothing.
TEST(Vulkan, RunsUnderTheValidationLayerWhenThatIsAskedFor) {
  if (device.kind() != DeviceKind::vulkan) GTEST_SKIP() << "the GPU is of another kind";
  device.synchronize();
  const bool is_loaded = dlopen("libVkLayer_khronos_validation.so", RTLD_NOW | RTLD_NOLOAD);
  const char* layers = std::getenv("VK_INSTANCE_LAYERS");
  EXPECT_TRUE(is_loaded || !layers || !std::strstr(layers, "KHRONOS_validation"));
}

TEST(Transfers, TakeAnyLayoutEitherWay) {
  const Tensor x = arange(24).view({2, 3, 4});
  const std::vector<Tensor (*)(const Tensor&)> views = {
      [](const Tensor& t) { return t.transpose(0, 2); },
      [](const Tensor& t) { return t.select(0, 1); },
      [](const Tensor& t) { return t.narrow(2, 1, 2); },
      [](const Tensor& t) { return t.narrow(1, 1, 1).expand({2, 5, 4}); },
      [](const Tensor& t) { return t.narrow(1, 1, 0); },
      [](const Tensor& t) { return t.view({24}).select(0, 7); }};
  for (const auto view : views) {
    EXPECT_TRUE(matches(view(x).to(device).to(Device()), view(x)));
    EXPECT_TRUE(matches(view(x.to(device)).to(Device()), view(x)));
  }
}

TEST(Transfers, HaveReadTheirSourceWhenTheyReturn) {
  const Tensor source = ones({3});
  const Tensor moved = source.to(device);
  source.zero_();
  EXPECT_TRUE(has_values(moved, {1, 1, 1}));
}

TEST(Transfers, CarryGradientsBack) {
  const Tensor x = tensor({1.0, 2.0}, {.requires_grad = true});
  const Tensor gradient = backward(sum(square(x.to(device)).to(Device())))[x];
  EXPECT_EQ(gradient.device(), Device());
  EXPECT_TRUE(has_values(gradient, {2, 4}));
}

TEST(Transfers, AreCounted) {
  const Transfers before = transfers(device);
  EXPECT_EQ(sum(ones({10}).to(device) * 2).item(), 20);
  EXPECT_EQ(transfers(device), (Transfers{before.uploads + 1, before.uploaded_bytes + 40,
                                          before.downloads + 1, before.downloaded_bytes + 4}));
}

TEST(GpuMemory, RefusesTooMuchAndWorksAfterwards) {
  const std::int64_t live = memory::statistics(device).live_bytes;
  const auto bytes = [](std::int64_t count) { return empty({count}, {DType::u8, device}); };
  EXPECT_TRUE(throws([&] { bytes(std::int64_t{1} << 60); }, ErrorKind::out_of_memory, {"empty: "}));
  memory::set_budget(live + 4096, device);
  EXPECT_TRUE(throws([&] { bytes(5000); }, ErrorKind::out_of_memory, {"budget"}));
  EXPECT_TRUE(has_values(ones({2}, {.device = device}) + 1, {2, 2}));
  memory::set_budget(std::nullopt, device);
  EXPECT_EQ(memory::statistics(device).live_bytes, live);
}

TEST(GpuKernels, ThatShareANameEachRunTheirOwnCode) {
  const tile::Kernel twice("f", [](tile::Out y) { y.store({0}, y.load({0}, {1}) * 2); });
  const tile::Kernel more("f", [](tile::Out y) { y.store({0}, y.load({0}, {1}) + 100); });
  const Tensor x = tensor({3.0}).to(device);
  twice.launch({1}, x);
  more.launch({1}, x);
  EXPECT_EQ(x.item(), 106);
}

TEST(GpuKernels, KeepTheBitsOfConstants) {
  using Limits = std::numeric_limits<float>;
  for (const float value : {1.0F / 3, Limits::quiet_NaN(), -Limits::infinity()}) {
    const tile::Kernel set("set", [value](tile::Out y) { y.scatter({0}, value); });
    const Tensor y = empty({1}, {.device = device});
    set.launch({1}, y);
    EXPECT_EQ(std::bit_cast<std::uint32_t>(y.item<float>()), std::bit_cast<std::uint32_t>(value));
  }
}

TEST(GpuLaunches, FillMoreBlocksThanOneDispatchTakes) {
  const Tensor x = zeros({34'000'000}, {.dtype = DType::f16}).to(device);
  gpu::context_of(device).limit_grid(1000);
  x.fill_(1);
  gpu::context_of(device).limit_grid(std::numeric_limits<std::int64_t>::max());
  EXPECT_EQ(amin(x.to(Device())).item(), 1);
}

TEST(GpuLaunches, LeaveTheNeighboursOfNarrowElementsAlone) {
  for (const DType dtype : {DType::u8, DType::f16}) {
    for (const std::int64_t offset : {1, 2, 3}) {
      const Tensor x = ones({8}, {dtype, device});
      x.narrow(0, offset, 2).add_(1);
      std::vector<double> expected(8, 1);
      expected[offset] = expected[offset + 1] = 2;
      EXPECT_TRUE(has_values(x, expected));
    }
  }
}

TEST(GpuLaunches, GiveTheRightSumWhenAThousandAreQueuedOnDroppedTensors) {
  Tensor x = zeros({1 << 15}, {.device = device});
  for (int i = 0; i < 1000; ++i) x = x + 1;
  EXPECT_TRUE(has_values(x, std::vector<double>(1 << 15, 1000)));
}

TEST(GpuFailures, NameTheOpThatFailedAndNotTheOneThatReads) {
  const Tensor x = ones({3}, {.device = device});
  const Tensor total = sum(index_select(x, 0, tensor({3}).to(device)));
  try {
    total.item();
    FAIL() << "no error";
  } catch (const Error& error) {
    EXPECT_EQ(error.kind(), ErrorKind::index);
    EXPECT_TRUE(std::string_view(error.what()).starts_with("index_select: ")) << error.what();
  }
  EXPECT_EQ(sum(x).item(), 3);
}

TEST(GpuFailures, ReachOnlyTheThreadThatPassedABadIndex) {
  const Tensor x = arange(4.0).to(device);
  const auto select = [&](int index) { return index_select(x, 0, tensor({index}).to(device)); };
  std::thread careless([&] {
    for (int i = 0; i < 30; ++i) {
      const Tensor result = select(4);
      EXPECT_TRUE(throws([&] { i % 2 == 0 ? device.synchronize() : void(result.item()); },
                         ErrorKind::index, {"index_select: "}));
    }
  });
  std::thread careful([&] {
    for (int i = 0; i < 30; ++i) {
      EXPECT_NO_THROW(EXPECT_EQ(select(i % 4).item(), i % 4));
      EXPECT_NO_THROW(device.synchronize());
    }
  });
  careless.join();
  careful.join();
}

}  // namespace
}  // namespace weft::test::runtime_test
