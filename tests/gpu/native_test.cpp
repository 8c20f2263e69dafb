// Users' own kernels, in the language of whichever GPU is tested.

#include <thread>

#include <weft/autograd.h>
#include <weft/kernel_cache.h>
#include <weft/native.h>
#include <weft/ops.h>

#include "gpu/drivers/vulkan/compiler.h"
#include "support/expect.h"
#include "support/gpu.h"

namespace weft::test::native_test {
namespace {

using native::LaunchContext;

bool is_on(DeviceKind kind) { return test_gpu().kind() == kind; }

/// Block i sets y[i] to `formula`, in which x is x[i]. The arguments need padding between them.
KernelSource source_of(const std::string& formula) {
  if (is_on(DeviceKind::vulkan)) {
    return {Language::glsl, R"(#version 460
#extension GL_EXT_buffer_reference : require
layout(buffer_reference, buffer_reference_align = 4) buffer Floats { float at[]; };
layout(push_constant) uniform Arguments { float k; Floats to; Floats from; };
void main() { uint i = gl_WorkGroupID.x; float x = from.at[i]; to.at[i] = )" +
                                formula + "; }"};
  }
  if (is_on(DeviceKind::metal)) {
    return {Language::msl, R"(struct Arguments { float k; device float* to; device float* from; };
kernel void map(constant Arguments& a [[buffer(0)]], unsigned i [[threadgroup_position_in_grid]]) {
  float x = a.from[i], k = a.k; a.to[i] = )" +
                               formula + "; }"};
  }
  return {is_on(DeviceKind::cuda) ? Language::cuda : Language::hip,
          R"(extern "C" __global__ void map(float k, float* to, const float* from) {
  float x = from[blockIdx.x]; to[blockIdx.x] = )" +
              formula + "; }"};
}

native::Kernel kernel_of(const std::string& formula) {
  return {source_of(formula), is_on(DeviceKind::vulkan) ? "main" : "map"};
}

void run(const native::Kernel& kernel, const Tensor& y, const Tensor& x, float k = 2) {
  LaunchContext context(y.device());
  context.launch(kernel, {{y.numel()}}, k, context.write<float>(y), context.read<float>(x));
}

Tensor counting(double count) { return arange(count).to(test_gpu()); }

TEST(Native, HonoursTheOffsetsOfViews) {
  const Tensor x = counting(6);
  run(kernel_of("k * x"), x.narrow(0, 1, 2), x.narrow(0, 4, 2));
  EXPECT_TRUE(has_values(x, {0, 8, 10, 3, 4, 5}));
}

TEST(Native, IsOrderedAmongOpsAndKeepsDroppedTensorsAlive) {
  const native::Kernel kernel = kernel_of("k * x");
  Tensor x = counting(3);
  for (int i = 0; i < 100; ++i) {
    const Tensor y = empty_like(x);
    LaunchContext context(y.device());
    context.launch(kernel, {{3}}, 1.0F, context.write<float>(y), context.read<float>(x + 1));
    context.launch(kernel, {{3}}, -1.0F, context.write<float>(y), context.read<float>(y));
    x = -y;
  }
  EXPECT_TRUE(has_values(x, {100, 101, 102}));
}

TEST(Native, MayBeLaunchedByManyThreads) {
  const native::Kernel kernel = kernel_of("k + x");
  std::vector<std::thread> threads;
  for (const float step : {1.0F, 2.0F, 3.0F, 4.0F}) {
    threads.emplace_back([&kernel, step] {
      const Tensor x = counting(1);
      for (int i = 0; i < 50; ++i) run(kernel, x, x, step);
      EXPECT_EQ(x.item(), 50 * step);
    });
  }
  for (std::thread& thread : threads) thread.join();
}

TEST(Native, IsLoadedOnceByPrecompileOrByItsFirstLaunch) {
  const auto loads = [] {
    const kernel_cache::Statistics counts = kernel_cache::statistics();
    return counts.compilations + counts.disk_hits;
  };
  const Tensor x = counting(2);
  const std::int64_t before = loads();
  const native::Kernel kernel = kernel_of("k - x");
  EXPECT_EQ(loads(), before);
  kernel.precompile(test_gpu());
  EXPECT_EQ(loads(), before + 1);
  run(kernel_of("k - x"), x, x);
  EXPECT_EQ(loads(), before + 1);
  EXPECT_TRUE(has_values(x, {2, 1}));
}

TEST(Native, GivesTheCompilersLogAndWorksAfterwards) {
  const Tensor x = counting(2);
  for (int attempt = 0; attempt < 2; ++attempt) {
    EXPECT_TRUE(
        throws([&] { run(kernel_of("misspelt"), x, x); }, ErrorKind::compile, {"misspelt"}));
  }
  run(kernel_of("k * x"), x, x);
  EXPECT_TRUE(has_values(x, {0, 2}));
}

TEST(Native, RefusesSourceThatCannotBeMeant) {
  const auto refuses = [](const KernelSource& source, ErrorKind kind, std::string_view phrase) {
    return throws([&] { native::Kernel(source, "other").precompile(test_gpu()); }, kind,
                  {"other: ", phrase});
  };
  KernelSource source = source_of("k * x");
  EXPECT_TRUE(refuses(source, ErrorKind::argument, "no kernel named other"));
  source.options = {"--no-such-option"};
  EXPECT_TRUE(refuses(source,
                      source.language <= Language::hip ? ErrorKind::compile : ErrorKind::argument,
                      "no-such-option"));
  source.code[3] = '\0';
  EXPECT_TRUE(refuses(source, ErrorKind::argument, "zero at byte 3"));
  const Language foreign = is_on(DeviceKind::metal) ? Language::ptx : Language::msl;
  EXPECT_TRUE(refuses({foreign, "text"}, ErrorKind::unsupported, to_string(foreign)));
  EXPECT_TRUE(throws([] { kernel_of("x").precompile(Device()); }, ErrorKind::device, {"cpu"}));
}

TEST(Native, RefusesLaunchesPastTheLimitsAndSkipsEmptyOnes) {
  const Tensor x = counting(2);
  const auto launch = [&](const native::Grid& grid, const auto&... more) {
    LaunchContext context(test_gpu());
    context.launch(kernel_of("k * x"), grid, 2.0F, context.write<float>(x), context.read<float>(x),
                   more...);
  };
  EXPECT_TRUE(throws([&] { launch({{1, 1, 1, 1}}); }, ErrorKind::shape, {"one to three axes"}));
  EXPECT_TRUE(throws([&] { launch({{-1}}); }, ErrorKind::shape, {"blocks along axis 0"}));
  EXPECT_TRUE(throws([&] { launch({{1, 1LL << 40}}); }, ErrorKind::shape, {"blocks along axis 1"}));
  EXPECT_TRUE(throws([&] { launch({{1}, {0}}); }, ErrorKind::shape, {"threads along axis 0"}));
  EXPECT_TRUE(throws([&] { launch({{1}, {128, 128}}); }, ErrorKind::shape, {"threads in all"}));
  EXPECT_TRUE(throws([&] { launch({{1}, {1}, -1}); }, ErrorKind::argument, {"shared memory"}));
  EXPECT_TRUE(throws([&] { launch({{1}, {1}, 1 << 24}); }, ErrorKind::argument, {"shared memory"}));
  EXPECT_TRUE(throws([&] { launch({}, std::array<char, 5000>()); }, ErrorKind::argument,
                     {"bytes of arguments"}));
  launch({{2, 0}});
  EXPECT_TRUE(has_values(x, {0, 1}));
}

TEST(Native, RefusesTensorsThatItCouldNotUseRightly) {
  const Tensor x = counting(2);
  LaunchContext context(test_gpu());
  EXPECT_TRUE(throws([&] { context.read<std::int32_t>(x); }, ErrorKind::dtype, {"i32", "f32[2]"}));
  EXPECT_TRUE(throws([&] { context.read<float>(ones({1})); }, ErrorKind::device, {"cpu"}));
  EXPECT_TRUE(throws([&] { context.read<void>(Tensor()); }, ErrorKind::argument, {"undefined"}));
  EXPECT_TRUE(throws([&] { context.write<float>(x.expand({2, 2})); }, ErrorKind::argument,
                     {"overlaps itself"}));
  EXPECT_TRUE(throws([&] { context.write<float>(x.clone().requires_grad_()); }, ErrorKind::autograd,
                     {"tracked"}));
  EXPECT_NE(context.stream(), nullptr);
}

TEST(Native, WritesAreSeenByAutograd) {
  const Tensor x = counting(2);
  const Tensor loss = sum(counting(2).requires_grad_() * x);
  run(kernel_of("k * x"), x, x);
  EXPECT_TRUE(throws([&] { backward(loss); }, ErrorKind::autograd, {"mul"}));
}

TEST(Native, PassesOnTheFailureOfWhatItRead) {
  const Tensor spoilt = index_select(counting(2), 0, tensor({5}).to(test_gpu()));
  const Tensor y = empty_like(spoilt);
  run(kernel_of("k * x"), y, spoilt);
  EXPECT_TRUE(throws([&] { y.item(); }, ErrorKind::index, {"index_select: "}));
}

#ifdef HAS_VULKAN
TEST(Native, TakesSpirvAndRefusesWhatWouldCrashADriver) {
  if (!is_on(DeviceKind::vulkan)) GTEST_SKIP() << "the GPU is of another kind";
  const std::string spirv = gpu::vulkan::compile_glsl(source_of("k * x + 1").code);
  const Tensor x = counting(2);
  const auto run_spirv = [&](const std::string& bytes) {
    run({{Language::spirv, bytes}, "main"}, x, x);
  };
  EXPECT_TRUE(throws([&] { run_spirv("#version 460\nvoid main() {}"); }, ErrorKind::format,
                     {"not SPIR-V"}));
  for (std::size_t size = 0; size < spirv.size(); ++size) {
    EXPECT_TRUE(throws([&] { run_spirv(spirv.substr(0, size)); }, ErrorKind::format, {"SPIR-V"}));
  }
  const std::string bound =
      "#version 460\nlayout(binding = 0) buffer B { float y; }; "
      "void main() { y = 1; }";
  EXPECT_TRUE(throws([&] { run({{Language::glsl, bound}, "main"}, x, x); }, ErrorKind::unsupported,
                     {"descriptor"}));
  run_spirv(spirv);
  EXPECT_TRUE(has_values(x, {1, 3}));
}
#endif

}  // namespace
}  // namespace weft::test::native_test
