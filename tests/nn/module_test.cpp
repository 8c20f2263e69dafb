#include <optional>

#include <weft/weft.h>

#include "support/expect.h"
#include "support/names.h"

namespace weft::test::module_test {
namespace {

struct Block : nn::Module {
  nn::Linear up = add("up", nn::Linear(2, 3));
  nn::BatchNorm1d norm = add("norm", nn::BatchNorm1d(3));
  const Tensor table = add_buffer("table", arange(3.0), {.persistent = false});
  const Tensor count = add_buffer("count", tensor(0));
  const Tensor gain = add_parameter("gain", ones({3}));
  Tensor operator()(const Tensor& x) const { return gain * norm(up(x)) + table; }
};

struct Tied : nn::Module {
  nn::Embedding embed = add("embed", nn::Embedding(tensor({{1.0, 2.0}, {3.0, 4.0}})));
  nn::Linear head = add("head", nn::Linear(embed.weight));
};

StateDict cloned(const StateDict& state) {
  StateDict copy = state;
  for (auto& entry : copy) entry.second = entry.second.clone();
  return copy;
}

// Replacing a part would go unnoticed by the module that lists it, so it must not compile.
static_assert(!std::is_assignable_v<nn::Linear&, nn::Linear>);
static_assert(!std::is_assignable_v<nn::Sequential&, nn::Sequential>);
static_assert(!std::is_assignable_v<decltype((std::declval<nn::Linear&>().weight)), Tensor>);
static_assert(!std::is_convertible_v<Tensor, nn::Layer>);

TEST(Module, ListsItsTensorsInPyTorchsOrder) {
  const Block block;
  EXPECT_EQ(names_of(block.state_dict()),
            (Names{"gain", "count", "up.weight", "up.bias", "norm.weight", "norm.bias",
                   "norm.running_mean", "norm.running_var", "norm.num_batches_tracked"}));
  EXPECT_EQ(names_of(block.named_parameters()),
            (Names{"gain", "up.weight", "up.bias", "norm.weight", "norm.bias"}));
  EXPECT_EQ(names_of(block.named_buffers()),
            (Names{"table", "count", "norm.running_mean", "norm.running_var",
                   "norm.num_batches_tracked"}));
  EXPECT_EQ(block.parameter_count(), 18);
  EXPECT_TRUE(block.parameters()[1].is_same(block.up.weight));
  EXPECT_FALSE(block.state_dict().at("gain").requires_grad());
}

TEST(Module, CopiesAndMovesShareOneModule) {
  std::optional<Block> original(std::in_place);
  const Block copy = *original;
  std::vector<Block> moved;
  moved.push_back(std::move(*original));
  moved.resize(20);
  original.reset();

  copy.eval();
  copy.to(DType::f64);
  EXPECT_FALSE(moved[0].norm.is_training());
  EXPECT_TRUE(moved[1].norm.is_training());
  const Tensor x = ones({1, 2}, {.dtype = DType::f64});
  EXPECT_TRUE(matches(moved[0](x), copy(x)));
}

TEST(Module, ListsATiedParameterOnceAndSumsItsGradients) {
  const Tied model;
  EXPECT_EQ(names_of(model.named_parameters()), Names{"embed.weight"});
  EXPECT_EQ(names_of(model.state_dict()), (Names{"embed.weight", "head.weight"}));
  // The loss is w0·w0 + w0·w1.
  const Gradients gradients = backward(sum(model.head(model.embed(tensor({0})))));
  EXPECT_TRUE(has_values(gradients[model.head.weight], {5, 8, 1, 2}));
}

TEST(Module, RefusesBadParts) {
  nn::Module parent;
  nn::Module child = parent.add("child", nn::Module());
  EXPECT_TRUE(throws([&] { parent.add_buffer("child", ones({1})); }, ErrorKind::argument,
                     {"already", "'child'"}));
  EXPECT_TRUE(throws([&] { parent.add("a.b", nn::ReLU()); }, ErrorKind::argument, {"dot"}));
  EXPECT_TRUE(throws([&] { parent.add("", nn::ReLU()); }, ErrorKind::argument, {"empty"}));
  EXPECT_TRUE(throws([&] { child.add("up", parent); }, ErrorKind::argument, {"part of itself"}));
  EXPECT_TRUE(throws([&] { parent.add_parameter("p", arange(2)); }, ErrorKind::dtype, {"buffer"}));
  EXPECT_TRUE(throws([&] { parent.add_parameter("p", ones({1}).expand({2})); }, ErrorKind::argument,
                     {"broadcast"}));
  EXPECT_TRUE(throws([&] { parent.add_parameter("p", ones({1}, {.requires_grad = true}) * 2); },
                     ErrorKind::autograd, {"detach"}));
  EXPECT_TRUE(parent.state_dict().empty());
}

TEST(Module, ConvertsFloatsAndKeepsTheirIdentity) {
  const Block block;
  const Tensor weight = block.up.weight;
  const Tensor expected = weight.detach().to(DType::bf16);
  block.to(DType::bf16);
  block.to(Device());
  EXPECT_TRUE(matches(weight, expected));
  EXPECT_TRUE(weight.is_leaf() && weight.requires_grad());
  EXPECT_EQ(block.table.dtype(), DType::bf16);
  EXPECT_EQ(block.count.dtype(), DType::i64);
  EXPECT_TRUE(backward(sum(block(randn({4, 2}, {.dtype = DType::bf16})))).contains(weight));
  EXPECT_TRUE(throws([&] { block.to(DType::i32); }, ErrorKind::dtype, {"Module::to", "i32"}));
}

TEST(Module, AConversionThatRunsOutOfMemoryChangesNothing) {
  const nn::Sequential net{nn::Linear(2, 2), nn::Linear(512, 512)};
  memory::set_budget(memory::statistics().live_bytes + 100'000);
  EXPECT_TRUE(throws([&] { net.to(DType::f64); }, ErrorKind::out_of_memory, {}));
  memory::set_budget(std::nullopt);
  EXPECT_EQ(net.parameters()[0].dtype(), DType::f32);
}

TEST(Module, FrozenPartsGetNoGradient) {
  const Block block;
  block.up.requires_grad_(false);
  EXPECT_EQ(block.trainable_parameters().size(), 3U);
  EXPECT_FALSE(backward(sum(block(randn({4, 2})))).contains(block.up.weight));
}

TEST(Loading, CopiesValuesAndConvertsFloats) {
  const Block source;
  source.to(DType::f16);
  const Block block;
  block.load_state_dict(source.state_dict());
  EXPECT_TRUE(matches(block.up.weight, source.up.weight.to(DType::f32)));
  EXPECT_TRUE(block.up.weight.requires_grad());
}

TEST(Loading, ReportsAllFaultsAtOnceAndChangesNothing) {
  const Block block;
  const StateDict before = cloned(block.state_dict());
  StateDict state = Block().state_dict();
  state.erase("gain");
  state.erase("norm.bias");
  state["extra"] = ones({1});
  state["up.bias"] = ones({1});
  state["count"] = tensor(0.5);
  state["norm.weight"] = Tensor();
  EXPECT_TRUE(throws(
      [&] { block.load_state_dict(state); }, ErrorKind::argument,
      {"missing (2): gain, norm.bias", "unexpected (1): extra",
       "up.bias is f32[1] and should be f32[3]", "count is f32[]", "norm.weight is undefined"}));
  EXPECT_TRUE(throws([&] { block.load_state_dict(state, {.strict = false}); }, ErrorKind::shape,
                     {"misshapen (3)"}));
  for (const auto& [name, value] : block.state_dict()) EXPECT_TRUE(matches(value, before.at(name)));
}

TEST(Loading, WhenNotStrictReturnsWhatItPassedOver) {
  const nn::Linear layer(1, 1);
  const nn::LoadResult result =
      layer.load_state_dict({{"bias", tensor({5.0})}, {"other", tensor(1)}}, {.strict = false});
  EXPECT_EQ(result.missing_keys, Names{"weight"});
  EXPECT_EQ(result.unexpected_keys, Names{"other"});
  EXPECT_TRUE(has_values(layer.bias, {5}));
}

TEST(Loading, NeedsNoBatchCount) {
  const nn::BatchNorm2d norm(2);
  StateDict state = cloned(norm.state_dict());
  state.erase("num_batches_tracked");
  EXPECT_TRUE(norm.load_state_dict(state).missing_keys.empty());
}

TEST(Loading, TakesATiedWeightUnderEitherNameButNotTwoValues) {
  const Tied model;
  model.load_state_dict({{"head.weight", ones({2, 2})}});
  EXPECT_TRUE(has_values(model.embed.weight, {1, 1, 1, 1}));
  model.load_state_dict({{"embed.weight", eye(2)}, {"head.weight", eye(2)}});
  EXPECT_TRUE(has_values(model.embed.weight, {1, 0, 0, 1}));
  const StateDict untied = {{"embed.weight", ones({2, 2})}, {"head.weight", eye(2)}};
  EXPECT_TRUE(throws([&] { model.load_state_dict(untied); }, ErrorKind::argument,
                     {"tied", "embed.weight and head.weight"}));
}

TEST(Loading, LetsTwoLayersTradeWeights) {
  for (const bool assign : {false, true}) {
    const nn::Linear a(tensor({{1.0}}));
    const nn::Linear b(tensor({{2.0}}));
    nn::Sequential{a, b}.load_state_dict({{"0.weight", b.weight}, {"1.weight", a.weight}},
                                         {.assign = assign});
    EXPECT_EQ(a.weight.item(), 2);
    EXPECT_EQ(b.weight.item(), 1);
  }
}

TEST(Loading, AssignSharesTheGivenMemory) {
  const nn::Linear layer(2, 2, {.bias = false});
  const Tensor given = eye(2, {.dtype = DType::f64});
  layer.load_state_dict({{"weight", given}}, {.assign = true});
  EXPECT_TRUE(layer.weight.shares_storage(given));
  EXPECT_TRUE(layer.weight.requires_grad());
  EXPECT_TRUE(has_values(layer(tensor({3.0, 4.0}, {.dtype = DType::f64})), {3, 4}));
}

TEST(Sequential, RunsModulesFunctionsAndLambdasInOrder) {
  nn::Sequential net{nn::Linear(tensor({{1.0}, {-1.0}})), relu,
                     [](const Tensor& x) { return x + 1; }, nn::Sequential{nn::Identity()}};
  net.push_back("last", nn::Linear(tensor({{10.0, 1.0}})));
  EXPECT_TRUE(has_values(net(tensor({2.0})), {31}));
  EXPECT_EQ(names_of(net.state_dict()), (Names{"0.weight", "last.weight"}));
  EXPECT_TRUE(has_values(net[-1].as<nn::Linear>().weight, {10, 1}));
  EXPECT_TRUE(throws([&] { net[1].as<nn::Linear>(); }, ErrorKind::argument, {"another type"}));
  EXPECT_TRUE(throws([&] { return net[5]; }, ErrorKind::index, {"5"}));
  EXPECT_TRUE(has_values(nn::Sequential()(tensor(3)), {3}));
}

TEST(Sequential, CopiesSeeLaterLayersAndModes) {
  nn::Sequential net{Block()};
  const nn::Sequential copy{net};
  net.push_back(nn::Dropout());
  copy.eval();
  EXPECT_EQ(copy.size(), 2U);
  EXPECT_FALSE(net[0].as<Block>().norm.is_training());
  EXPECT_EQ(names_of(copy.state_dict())[0], "0.gain");
}

TEST(ModuleList, NamesItsModulesByPosition) {
  const nn::ModuleList<nn::Linear> list(2, [](std::int64_t i) { return nn::Linear(1, i + 1); });
  EXPECT_EQ(names_of(list.state_dict()), (Names{"0.weight", "0.bias", "1.weight", "1.bias"}));
  EXPECT_EQ(list[1].weight.size(0), 2);
  EXPECT_EQ(nn::ModuleList<Block>(3, [] { return Block(); }).parameter_count(), 3 * 18);
}

}  // namespace
}  // namespace weft::test::module_test
