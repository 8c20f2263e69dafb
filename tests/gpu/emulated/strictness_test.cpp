// The stand-ins themselves: each of these faults would pass on a lenient one.

#include <weft/native.h>
#include <weft/ops.h>

#include "support/expect.h"
#include "support/gpu.h"

namespace weft::test::strictness_test {
namespace {

class StandIn : public testing::Test {
 public:
  void SetUp() override { GTEST_FLAG_SET(death_test_style, "threadsafe"); }

  /// Runs one block of 128 threads. `body` has y, i, a shared `passed` and `barrier()`.
  static void run(const std::string& body, const Tensor& y) {
    const DeviceKind kind = y.device().kind();
    const KernelSource in_cuda = {kind == DeviceKind::cuda ? Language::cuda : Language::hip,
                                  R"(#define barrier __syncthreads
      extern "C" __global__ void f(float* y) { __shared__ float passed[128]; int i = threadIdx.x;)" +
                                      body + '}'};
    const KernelSource in_msl = {Language::msl, R"(struct Arguments { device float* y; };
      #define barrier() metal::threadgroup_barrier(metal::mem_flags::mem_threadgroup)
      kernel void f(constant Arguments& a [[buffer(0)]], int i [[thread_index_in_threadgroup]]) {
        threadgroup float passed[128]; device float* y = a.y;)" +
                                                    body + '}'};
    native::LaunchContext context(y.device());
    context.launch({kind == DeviceKind::metal ? in_msl : in_cuda, "f"}, {.threads = {128}},
                   context.write<float>(y));
  }

  /// Ends the process, with 1 if the wait for the kernel throws.
  static void run_and_exit(const std::string& body, const Tensor& y) {
    run(body, y);
    _exit(throws([&] { y.device().synchronize(); }, ErrorKind::device, {}) ? 1 : 0);
  }

  static Tensor blank(std::int64_t count) { return zeros({count}).to(test_gpu()); }
};

TEST_F(StandIn, ShowsAMissingBarrierInOneOfTwoRuns) {
  const auto count_right = [](const std::string& between) {
    int right = 0;
    for (int attempt = 0; attempt < 2; ++attempt) {
      const Tensor y = blank(1);
      run("passed[i] = i;" + between + "if (i == 0) y[0] = passed[127];", y);
      right += y.item() == 127 ? 1 : 0;
    }
    return right;
  };
  EXPECT_EQ(count_right("barrier();"), 2);
  EXPECT_EQ(count_right(""), 1);
}

TEST_F(StandIn, KeepsTheHostOutOfDeviceMemory) {
  const auto peek = [] {
    native::LaunchContext context(test_gpu());
    _exit(*static_cast<const volatile float*>(context.read<float>(blank(1))) == 0 ? 0 : 2);
  };
  EXPECT_EXIT(
      peek(), [](int status) { return !WIFEXITED(status) || WEXITSTATUS(status) == 1; }, "");
}

TEST_F(StandIn, FindsAWritePastABufferAndABarrierThatSomeThreadsMiss) {
  EXPECT_EXIT(run_and_exit("if (i == 0) y[1 << 20] = 1;", blank(1 << 20)),
              testing::ExitedWithCode(1), "outside a buffer");
  EXPECT_EXIT(run_and_exit("if (i < 100) barrier();", blank(1)), testing::ExitedWithCode(1),
              "have not come to a barrier");
}

}  // namespace
}  // namespace weft::test::strictness_test
