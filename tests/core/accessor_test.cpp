#include <weft/accessor.h>

#include <weft/ops/creation.h>

#include "support/expect.h"

namespace weft::accessor_test {
namespace {

using test::has_values;
using test::throws;

TEST(Accessor, FollowsStridesAndOffset) {
  const Tensor table = arange(12).reshape({3, 4});
  const Accessor<const std::int64_t> view(table.slice(0, 1).slice(1, 1, {}, 2).transpose(0, 1));
  ASSERT_EQ(view.numel(), 4);
  EXPECT_EQ(view.size(-1), 2);
  EXPECT_EQ(view(0, 1), 9);
  EXPECT_EQ(view(1, 0), 7);
  EXPECT_EQ((std::vector{view[0], view[1], view[2], view[3]}),
            (std::vector<std::int64_t>{5, 9, 7, 11}));
  EXPECT_EQ(Accessor<const std::int64_t>(table.select(0, 2))[1], 9);
  EXPECT_EQ(Accessor<const std::int64_t>(table.select(0, 2).expand({5, 4}))(4, 3), 11);
}

TEST(Accessor, WritesThroughAView) {
  const Tensor table = zeros({2, 2});
  const Accessor<float> column(table.select(1, 1));
  column(0) = 3;
  column[1] = 4;
  EXPECT_TRUE(has_values(table, {0, 3, 0, 4}));
}

TEST(Accessor, KeepsATemporaryWithoutAxesAlive) {
  const Accessor<const float> single(full({}, 2.5));
  const Tensor next = zeros({});
  EXPECT_EQ(single(), 2.5);
  EXPECT_EQ(single[0], 2.5);
}

TEST(Accessor, RefusesWhatIsNotThere) {
  const Tensor table = zeros({2, 3});
  const Accessor<float> x(table);
  EXPECT_TRUE(throws([&] { x(0, 3); }, ErrorKind::index, {"[0, 3]", "f32[2, 3]"}));
  EXPECT_TRUE(throws([&] { x(-1, 0); }, ErrorKind::index, {"[-1, 0]"}));
  EXPECT_TRUE(throws([&] { x(0); }, ErrorKind::shape, {"takes 2 coordinates"}));
  EXPECT_TRUE(throws([&] { x[6]; }, ErrorKind::index, {"6", "f32[2, 3]"}));
  EXPECT_TRUE(throws([] { Accessor<float>(zeros({0}))[0]; }, ErrorKind::index, {"f32[0]"}));
  EXPECT_TRUE(throws([&] { Accessor<double>{table}; }, ErrorKind::dtype, {"f32[2, 3]", "f64"}));
  EXPECT_TRUE(throws([] { Accessor<float>{Tensor()}; }, ErrorKind::argument, {"undefined"}));
}

}  // namespace
}  // namespace weft::accessor_test
