// The ops that go between two models, and leave the data on its device.

#include <limits>

#include "plan/fixture.h"

namespace weft::test::resident_test {
namespace {

using Resident = OnDevice;
INSTANTIATE_TEST_SUITE_P(Each, Resident, each_device());

TEST_P(Resident, GathersRowsAndUploadsOnlyTheirNumbers) {
  const Tensor x = noise({100, 64});
  const Transfers before = transfers(device());
  const Tensor rows = gather_rows(x, {99, 3, 99});
  EXPECT_EQ(transfers(device()).uploaded_bytes - before.uploaded_bytes, device().is_cpu() ? 0 : 24);
  EXPECT_EQ(transfers(device()).downloaded_bytes, before.downloaded_bytes);
  EXPECT_TRUE(matches(rows, stack({x(99), x(3), x(99)}, 0)));
  EXPECT_EQ(gather_rows(x, {}).shape(), (Shape{0, 64}));
  EXPECT_TRUE(throws([&] { gather_rows(x, {100}); }, ErrorKind::index, {"row 100"}));
}

TEST_P(Resident, GathersAnyCountWithFewKernels) {
  const Tensor x = noise({10, 8});
  const auto loaded = [] {
    const kernel_cache::Statistics now = kernel_cache::statistics();
    return now.compilations + now.disk_hits;
  };
  const std::int64_t before = loaded();
  for (std::vector<std::int64_t> rows; rows.size() <= 4096; rows.push_back(3)) gather_rows(x, rows);
  EXPECT_LE(loaded() - before, 13);
}

TEST_P(Resident, FindsOneNonfiniteValueAnywhere) {
  using Limits = std::numeric_limits<double>;
  for (const DType dtype : {DType::f16, DType::bf16, DType::f32}) {
    for (const int size : {1, 100'003}) {
      for (const double value : {1.0, Limits::quiet_NaN(), -Limits::infinity()}) {
        const Tensor x = zeros({size}, {dtype, device()});
        x.narrow(0, size - 1, 1).fill_(value);
        const Transfers before = transfers(device());
        const Tensor flag = any_nonfinite(x);
        EXPECT_EQ(transfers(device()).downloaded_bytes, before.downloaded_bytes);
        EXPECT_EQ(flag.item(), value == 1 ? 0 : 1);
      }
    }
  }
}

}  // namespace
}  // namespace weft::test::resident_test
