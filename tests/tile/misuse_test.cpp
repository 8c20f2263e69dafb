#include <weft/ops.h>
#include <weft/tile.h>

#include "support/expect.h"

namespace weft::tile::misuse_test {
namespace {

using Body = std::function<void(Out x, Value tile)>;

/// Whether the body, which is written on the line of the call, is refused with that line.
testing::AssertionResult refused(std::string_view phrase, const Body& body,
                                 Location here = Location::current()) {
  const Kernel kernel("faulty", [&](Out x) { body(x, x.load({0, 0}, {2, 4})); });
  try {
    kernel.precompile(Spec(DType::f16, {1, 1}));
  } catch (const Error& error) {
    const std::string_view message = error.what();
    const std::string place =
        std::string("faulty: ") + here.file_name() + ":" + std::to_string(here.line()) + ": ";
    if (message.starts_with(place) && message.find(phrase) != std::string_view::npos)
      return testing::AssertionSuccess();
    return testing::AssertionFailure() << message;
  }
  return testing::AssertionFailure() << "nothing was thrown";
}

// Each check stays on one line, and outside EXPECT_TRUE, since the line is what is tested.
// clang-format off
TEST(TileMisuse, NamesTheUsersFileAndLine) {
  const testing::AssertionResult results[] = {
    refused("powers of two, got [3]", [](Out x, Value) { x.load({0, 0}, {3}); }),
    refused("at most 65536 elements", [](Out x, Value) { x.load({0, 0}, {512, 256}); }),
    refused("2 axes, but 1 coordinates", [](Out x, Value) { x.load({0}, {2}); }),
    refused("more axes than", [](Out x, Value) { x.load({0, 0}, {2, 2, 2}); }),
    refused("origin must be a scalar", [](Out x, Value v) { x.store({arange(2), 0}, v); }),
    refused("must be integers, got f32", [](Out x, Value v) { x.gather({v, 0}); }),
    refused("atomic_add takes", [](Out x, Value v) { x.atomic_add({0, 0}, v); }),
    refused("no axis 2", [](Out x, Value) { x.size(2); }),
    refused("[2, 4] and [4, 2]", [](Out, Value v) { v + transpose(v); }),
    refused("f32 and i64", [](Out, Value v) { v * arange(4); }),
    refused("exp does not take i64", [](Out, Value) { sigmoid(arange(4)); }),
    refused("0.5 cannot be", [](Out, Value) { block_id(0) * 0.5; }),
    refused("has no axis -3", [](Out, Value v) { sum(v, -3); }),
    refused("got bool", [](Out, Value v) { cumsum(v > 0, 0); }),
    refused("[2, 4] and [2, 4]", [](Out, Value v) { dot(v, v); }),
    refused("does not make the shape", [](Out, Value v) { reshape(v, {4}); }),
    refused("not an order", [](Out, Value v) { permute(v, {0, 0}); }),
    refused("and not f16", [](Out, Value v) { cast(v, DType::f16); }),
    refused("differ in size", [](Out, Value v) { bit_cast(v, DType::i64); }),
    refused("axes 0 to 2", [](Out, Value) { block_id(3); }),
    refused("step must be positive", [](Out, Value) { loop(0, 4, 0, {}, [](Value) {}); }),
    refused("must be a scalar", [](Out, Value v) { branch(v > 0, {}, [] {}); }),
    refused("as carried", [](Out, Value v) { branch(true, {}, [&] { v += 1; }); -v; }),
    refused("has no dtype", [](Out, Value) { Value n = 0; branch(true, {n}, [] {}); }),
    refused("f32 and bool", [](Out, Value v) { branch(true, {v}, [&] { v = v > 0; }); }),
  };
  for (const testing::AssertionResult& result : results) EXPECT_TRUE(result);
}
// clang-format on

TEST(TileMisuse, OfAValueThatEscapedItsKernelIsAnError) {
  Value escaped = 0;
  Kernel("first", [&](Out x) { escaped = x.size(0); }).precompile(Spec(DType::f32, {1}));
  EXPECT_TRUE(test::throws([&] { escaped + 1; }, ErrorKind::argument, {"only while a kernel"}));
  const Kernel second("second", [&](Out x) { x.store({0}, escaped); });
  EXPECT_TRUE(test::throws([&] { second.precompile(Spec(DType::f32, {1})); }, ErrorKind::argument,
                           {"another kernel"}));
}

TEST(TileIr, PrintsRegionsAndDropsDeadCode) {
  const Kernel kernel("total", [](Out y, In x) {
    Value total = zeros({}, DType::f32);
    const Value length = x.size(0);
    loop(0, length, 8, {total}, [&](Value i) {
      exp(x.load({i}, {8}));
      total += x.load({i}, {});
    });
    y.store({}, total);
  });
  EXPECT_EQ(kernel.ir(Spec(DType::f32, {}), Spec(DType::bf16, {1})),
            "@0: out f32 of rank 0\n"
            "@1: in bf16 of rank 1\n"
            "%0: f32 = constant 0\n"
            "%1: i64 = size @1 axes [0]\n"
            "%2: i64 = constant 0\n"
            "%3: i64 = loop %2 %1 step 8\n"
            "  %4: f32 = carry %0\n"
            "  %5: f32 = load @1 %3 %0\n"
            "  %6: f32 = add %4 %5\n"
            "  yield %4 %6\n"
            "end\n"
            "%9: f32 = result %4\n"
            "store @0 %9\n");
}

}  // namespace
}  // namespace weft::tile::misuse_test
