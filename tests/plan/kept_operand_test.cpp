// A custom op may keep a handle to an operand, which then has the values that it has without a
// plan.

#include "plan/fixture.h"

namespace weft::test::kept_operand_test {
namespace {

/// Adds 1, after it has shown its operands to a function.
struct Show : Op {
  using Viewer = std::function<void(const Tensor& in, const Tensor& out)>;

  explicit Show(Viewer function) : viewer(std::move(function)) {}
  std::string_view name() const override { return "show"; }
  Specs outputs(const Specs& in) const override { return {in[0]}; }
  bool portable(const Tensors& in, const Tensors& out) const override {
    out[0].copy_(in[0] + 1);
    viewer(in[0], out[0]);
    return true;
  }

  Viewer viewer;
};

/// The op gets 2x and gives 2x + 1. Later steps have room where those were, and the result is
/// 2x + 3(2x + 1) + 1.
auto around(const Show::Viewer& viewer) {
  return compile([viewer](const Tensor& x) {
    const Tensor twice = flip(x, 0) * 2;
    const Tensor shown = apply(Show(viewer), {flip(twice, 0)})[0];
    return flip(flip(flip(shown * 3, 0) + twice, 0) + 1, 0);
  });
}

using KeptOperandOn = OnDevice;
INSTANTIATE_TEST_SUITE_P(Each, KeptOperandOn, each_device());

TEST_P(KeptOperandOn, HasItsValuesAfterLaterStepsAndCalls) {
  // A slot's first, second and later runs take different paths.
  for (const int first_kept : {0, 1, 3}) {
    int call = 0;
    Tensors inputs;
    Tensors output_views;
    const auto compiled = around([&](const Tensor& in, const Tensor& out) {
      if (call >= first_kept)
        (call % 2 == 0 ? inputs.push_back(in) : output_views.push_back(out(0)));
    });
    for (; call < 6; ++call) {
      const Tensor x = full({3}, call, {DType::f32, device()});
      EXPECT_TRUE(matches(compiled(x), full({3}, 8.0 * call + 4)));
    }
    std::size_t position = 0;
    for (call = first_kept + first_kept % 2; call < 6; call += 2)
      EXPECT_TRUE(matches(inputs[position++], full({3}, 2.0 * call)));
    position = 0;
    for (call = first_kept | 1; call < 6; call += 2)
      EXPECT_EQ(output_views[position++].item(), 2 * call + 1);
  }
}

TEST(KeptOperand, MayBeAnInputOrAnOutputOfTheFunction) {
  Tensors kept;
  const Show show([&](const Tensor& in, const Tensor& out) { kept.append(Tensors{in, out}); });
  const auto compiled = compile([&](const Tensor& x) { return apply(show, {x})[0]; });
  const Tensor first = ones({2});
  compiled(first);
  compiled(full({2}, 5.0F));
  ASSERT_EQ(kept.size(), 4U);
  EXPECT_TRUE(kept[0].shares_storage(first));
  EXPECT_TRUE(has_values(stack(kept), {1, 1, 2, 2, 5, 5, 6, 6}));
}

TEST(KeptOperand, SurvivesIfTheOpThenThrows) {
  Tensor kept;
  const auto compiled = around([&](const Tensor& in, const Tensor& /*out*/) {
    if (kept.defined()) return;
    kept = in;
    throw Error(ErrorKind::argument, "once");
  });
  EXPECT_TRUE(throws([&] { compiled(ones({2})); }, ErrorKind::argument, {"once"}));
  EXPECT_TRUE(has_values(compiled(zeros({2})), {4, 4}));
  EXPECT_TRUE(has_values(kept, {2, 2}));
}

TEST(KeptOperand, MayBeAFoldedConstantWhoseWeightChanges) {
  const Tensor weight = ones({2});
  bool keeps = false;
  Tensors kept;
  const Show show([&](const Tensor& in, const Tensor& /*out*/) {
    if (keeps) kept.push_back(in.view({1, 2}));
  });
  const auto compiled = compile([&] { return apply(show, {weight * 2})[0]; });
  const auto step = [&](double doubled) {
    weight.add_(1);
    EXPECT_TRUE(has_values(compiled(), {doubled + 1, doubled + 1}));
  };
  step(4);
  step(6);
  EXPECT_GT(compiled.plan().constant_bytes(), 0);
  EXPECT_EQ(compiled.cache().statistics().misses, 1);
  keeps = true;
  step(8);
  step(10);
  EXPECT_TRUE(has_values(cat(kept), {8, 8, 10, 10}));
}

TEST(KeptOperand, LeavesThePlanItsMemoryIfThereIsNone) {
  std::vector<const void*> places;
  const auto compiled = around([&](const Tensor& in, const Tensor& /*out*/) {
    places.push_back(in.view({1, 2}).const_data_ptr());
  });
  Tensors others;  // They would take the place of memory that a call has freed.
  for (int call = 0; call < 3; ++call) {
    compiled(ones({2}));
    for (int i = 0; i < 16; ++i) others.push_back(ones({2}));
  }
  EXPECT_EQ(places, std::vector(3, places[0]));
}

}  // namespace
}  // namespace weft::test::kept_operand_test
