#include <weft/tile.h>

#include "support/expect.h"
#include "tile/derivative.h"
#include "tile/emitter.h"
#include "tile/simplify.h"

namespace weft::tile::expression_test {
namespace {

using test::throws;

TEST(Emitter, PrintsTypedSsaAndEmitsEachValueOnce) {
  Emitter emitter({DType::f32});
  const Value x = emitter.parameters()[0];
  const Value is_small = x < 2;
  const Value raised = exp(x) + 2;
  EXPECT_EQ(to_string(emitter.finish({where(is_small, exp(x), raised)})),
            "%0: f32 = parameter 0\n"
            "%1: f32 = constant 2\n"
            "%2: bool = lt %0 %1\n"
            "%3: f32 = exp %0\n"
            "%4: f32 = add %3 %1\n"
            "%5: f32 = select %2 %3 %4\n"
            "return %5\n");
}

TEST(Emitter, RefusesIllTypedExpressions) {
  Emitter emitter({DType::f32, DType::i32});
  const Value real = emitter.parameters()[0];
  const Value whole = emitter.parameters()[1];
  EXPECT_TRUE(throws([&] { real + whole; }, ErrorKind::dtype, {"f32 and i32"}));
  EXPECT_TRUE(throws([&] { exp(whole); }, ErrorKind::dtype, {"exp does not take i32"}));
  EXPECT_TRUE(throws([&] { ~real; }, ErrorKind::dtype, {"bit_not does not take f32"}));
  EXPECT_TRUE(throws([&] { whole * 0.5; }, ErrorKind::dtype, {"0.5 cannot be", "i32"}));
  EXPECT_TRUE(throws([&] { where(real, real, real); }, ErrorKind::dtype, {"bool and f32"}));
  EXPECT_TRUE(throws([&] { where(real < 0, 1, 2); }, ErrorKind::dtype, {"plain numbers"}));
  Emitter other({DType::f32});
  EXPECT_TRUE(throws([&] { real + other.parameters()[0]; }, ErrorKind::argument, {"another"}));
}

TEST(Simplify, DropsWhatIsUnusedButNeverACheck) {
  Emitter emitter({DType::i32, DType::i32, DType::i32});
  const Values in = emitter.parameters();
  abs(in[0]);
  check(in[1] != in[2], "equal");
  const Narrowed narrowed = without_unused_parameters(emitter.finish({-in[2]}));
  EXPECT_EQ(narrowed.parameters, (std::vector<int>{1, 2}));
  EXPECT_EQ(to_string(narrowed.function),
            "%0: i32 = parameter 0\n"
            "%1: i32 = parameter 1\n"
            "%2: bool = ne %0 %1\n"
            "check %2 \"equal\"\n"
            "%4: i32 = neg %1\n"
            "return %4\n");
}

TEST(Derivative, ReadsTheResultInsteadOfComputingItAgain) {
  Emitter emitter({DType::f32});
  const auto gradient = derivative(emitter.finish({exp(emitter.parameters()[0])}), 0);
  ASSERT_TRUE(gradient);
  const Narrowed narrowed = without_unused_parameters(*gradient);
  EXPECT_EQ(narrowed.parameters, (std::vector<int>{1, 2}));
  EXPECT_EQ(narrowed.function.body.back(), (Instruction{Opcode::mul, DType::f32, {1, 0}}));
}

TEST(Derivative, IsAbsentWhereTheFunctionIsFlat) {
  Emitter emitter({DType::f64, DType::f64});
  const Values in = emitter.parameters();
  const Function function = emitter.finish({floor(in[0]) * in[1]});
  EXPECT_FALSE(derivative(function, 0));
  EXPECT_TRUE(derivative(function, 1));
}

}  // namespace
}  // namespace weft::tile::expression_test
