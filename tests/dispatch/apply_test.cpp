#include <weft/autograd.h>
#include <weft/op.h>
#include <weft/ops.h>

#include "core/tensor_impl.h"
#include "dispatch/recorder.h"
#include "support/expect.h"

namespace weft::apply_test {
namespace {

using test::has_values;
using test::throws;

/// Tells by its result which way it was computed: 1 on the CPU, 2 portably, 3 by definition.
struct Probe : Op {
  std::string_view name() const override { return "probe"; }
  Specs outputs(const Specs& in) const override {
    if (in[0].dim() != 1) throw Error(ErrorKind::shape, "expected a vector");
    return {in[0]};
  }
  bool cpu(const Tensors& in, const Tensors& out) const override {
    if (in[0].dtype() != DType::f32) return false;
    for (float& value : out[0].span<float>()) value = 1;
    return true;
  }
  bool portable(const Tensors& in, const Tensors& out) const override {
    return in[0].dtype() == DType::f64 && out[0].fill_(2).defined();
  }
  Tensors definition(const Tensors& in) const override {
    if (in[0].dtype() == DType::i64) return {full_like(in[0], 3)};
    if (in[0].dtype() == DType::i32) return {in[0]};
    if (in[0].dtype() == DType::u8) return {zeros({7}, {DType::u8})};
    return {};
  }
  OpParameters parameters() const override { return {{"dims", Ints{1, 2}}, {"eps", 0.5}}; }
};

Tensor probe(DType dtype) { return apply(Probe(), {zeros({2}, {dtype})})[0]; }

TEST(Apply, TriesTheDeviceKernelThenThePortableOneThenTheDefinition) {
  EXPECT_TRUE(has_values(probe(DType::f32), {1, 1}));
  EXPECT_TRUE(has_values(probe(DType::f64), {2, 2}));
  EXPECT_TRUE(has_values(probe(DType::i64), {3, 3}));
  EXPECT_TRUE(
      throws([] { probe(DType::f16); }, ErrorKind::unsupported, {"probe", "cpu", "f16[2]"}));
}

TEST(Apply, HoldsADefinitionToTheRule) {
  EXPECT_TRUE(throws([] { probe(DType::u8); }, ErrorKind::shape, {"u8[7]", "u8[2]"}));
  const Tensor x = zeros({2}, {DType::i32});
  EXPECT_FALSE(apply(Probe(), {x})[0].shares_storage(x));
}

TEST(Apply, GivesEachOutputMemoryOfItsOwnWhateverSpecTheRulePassesOn) {
  EXPECT_TRUE(apply(Probe(), {zeros({9}).slice(0, 1, {}, 3)})[0].is_contiguous());
  EXPECT_TRUE(apply(Probe(), {zeros({1}).expand({4})})[0].is_contiguous());
}

TEST(Apply, NamesTheOpThatTheUserCalled) {
  EXPECT_TRUE(throws([] { apply(Probe(), {zeros({})}); }, ErrorKind::shape, {"probe: expected"}));
  EXPECT_TRUE(throws([] { var(zeros({2}), 4); }, ErrorKind::shape, {"var: axis 4"}));
  EXPECT_STREQ(Error(ErrorKind::io, "outside all ops").what(), "outside all ops");
  EXPECT_EQ(to_string(Probe()), "probe(dims=[1, 2], eps=0.5)");
}

struct Overreach : Op {
  std::string_view name() const override { return "overreach"; }
  Specs outputs(const Specs& in) const override { return {Spec(in[0].dtype, {in[0].numel() + 1})}; }
  Traits traits() const override { return {.view = true}; }
};

TEST(Apply, KeepsViewsInsideTheirStorage) {
  EXPECT_TRUE(throws([] { apply(Overreach(), {zeros({3})}); }, ErrorKind::shape, {"outside"}));
}

/// Writes its second input, reversed, to its first, as a kernel that knows nothing of strides.
struct ReverseInto : Op {
  std::string_view name() const override { return "reverse_into"; }
  Specs outputs(const Specs& /*in*/) const override { return {}; }
  bool cpu(const Tensors& in, const Tensors& /*out*/) const override {
    const std::int64_t count = in[0].numel();
    for (std::int64_t i = 0; i < count; ++i)
      in[0].data<float>()[i] = in[1].data<float>()[count - 1 - i];
    return true;
  }
  Traits traits() const override { return {.writes = {0}, .contiguous = Positions::all()}; }
};

TEST(InPlace, ActsAsIfAnOverlappingSourceWereCopied) {
  const Tensor x = arange(6.0);
  apply(ReverseInto(), {x, x});
  EXPECT_TRUE(has_values(x, {5, 4, 3, 2, 1, 0}));
  apply(ReverseInto(), {x.slice(0, 0, {}, 2), x.slice(0, 1, {}, 2)});
  EXPECT_TRUE(has_values(x, {0, 4, 2, 2, 4, 0}));
  x.add_(x(1));
  EXPECT_TRUE(has_values(x, {4, 8, 6, 6, 8, 4}));
}

TEST(InPlace, SeesOverlapBetweenTwoBorrowingsOfOneArray) {
  std::vector<float> memory(3000, 1);
  from_blob(memory.data() + 1, {2999}).add_(from_blob(memory.data(), {2999}));
  EXPECT_EQ(std::vector(memory.begin() + 1, memory.end()), std::vector<float>(2999, 2));
}

TEST(InPlace, RefusesTrackedTensorsUnlessGradientsAreOff) {
  const Tensor weight = ones({2}, {.requires_grad = true});
  EXPECT_TRUE(throws([&] { weight.mul_(2); }, ErrorKind::autograd, {"mul_: ", "NoGrad"}));
  EXPECT_TRUE(throws([&] { zeros({2}).copy_(weight); }, ErrorKind::autograd, {"copy_: "}));
  const NoGrad no_grad;
  EXPECT_TRUE(has_values(weight.mul_(2), {2, 2}));
}

TEST(InPlace, RefusesADestinationThatOverlapsItself) {
  EXPECT_TRUE(throws([] { ones({1}).expand({3}).fill_(0); }, ErrorKind::argument, {"broadcast"}));
  EXPECT_TRUE(throws([] { ones({5}).unfold(0, 3, 1).add_(1); }, ErrorKind::argument, {"add_: "}));
  EXPECT_TRUE(throws([] { ones({3}).add_(ones({2, 3})); }, ErrorKind::shape, {"f32[2, 3]"}));
}

struct Names : Recorder {
  void record(std::shared_ptr<const Op> op, const Tensors& /*in*/,
              const Tensors& /*out*/) override {
    list.emplace_back(op->name());
  }

  std::vector<std::string> list;
};

TEST(Recorder, SeesOpsThatDoNotRun) {
  const Tensor real = ones({2});
  Names names;
  Tensor escaped;
  {
    const Recording recording(names);
    escaped = exp(real.add_(1));
    EXPECT_TRUE(throws([&] { real.to_vector<float>(); }, ErrorKind::trace, {"during a trace"}));
    EXPECT_EQ(to_string(escaped), "tensor(traced, shape=[2])");
  }
  EXPECT_EQ(names.list, (std::vector<std::string>{"add", "exp"}));
  EXPECT_TRUE(has_values(real, {1, 1}));
  EXPECT_TRUE(throws([&] { escaped + 1; }, ErrorKind::trace, {"add: ", "escaped"}));
  EXPECT_TRUE(throws([&] { escaped.to_vector<float>(); }, ErrorKind::trace, {"to_vector: "}));
}

TEST(Recorder, StillRefusesMixedDevices) {
  Names names;
  const Recording recording(names);
  const Tensor far = placeholder({DType::f32, {2}, Device("cuda:1")});
  EXPECT_EQ(exp(far).device(), Device("cuda:1"));
  EXPECT_TRUE(throws([&] { far + ones({2}); }, ErrorKind::device, {"add: ", "cuda:1 and cpu"}));
}

}  // namespace
}  // namespace weft::apply_test
