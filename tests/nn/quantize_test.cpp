#include <weft/weft.h>

#include "support/expect.h"
#include "support/names.h"
#include "support/scratch_folder.h"

namespace weft::test::quantize_module_test {
namespace {

BlockFormat format(std::string_view name) { return BlockFormat::named(name); }

struct Net : nn::Module {
  nn::Embedding embed = add("embed", nn::Embedding(20, 32));
  nn::Linear mix = add("mix", nn::Linear(32, 32));
  nn::Linear head = add("head", nn::Linear(embed.weight));

  Tensor operator()(const Tensor& ids) const { return head(mix(embed(ids))); }
};

/// It stores its weight as GPT-2 does.
struct InOut : nn::Module {
  explicit InOut(const Tensor& value) : weight(add_weight("weight", value, {.transposed = true})) {}
  Tensor operator()(const Tensor& x) const { return weight.linear(x); }

  const nn::Weight weight;
};

Tensor some_ids() { return tensor({3, 19, 0, 3}); }

Net quantized_net(std::string_view name) {
  const Net net;
  nn::quantize(net, format(name));
  return net;
}

/// Frozen bf16 weights that compute in f32.
Net narrow_net() {
  const Net net;
  net.to(DType::bf16);
  net.requires_grad_(false);
  net.compute_in(DType::f32);
  return net;
}

/// The same values, all in f32.
Net widened(const Net& net) {
  const Net wide;
  wide.load_state_dict(net.state_dict());
  return wide;
}

constexpr Tolerance f32_sums = {1e-5, 1e-5};

TEST(QuantizedModule, ComputesWithItsBlocksInEveryCopyOfItsHandles) {
  const Net net;
  const QuantizedTensor table = quantize(net.embed.weight, format("q4_0"));
  const QuantizedTensor mix = quantize(net.mix.weight, format("q4_0"));
  const Tensor expected = linear(linear(embedding(some_ids(), table), mix, net.mix.bias), table);

  EXPECT_EQ(nn::quantize(nn::Module(net), format("q4_0")),
            (Names{"embed.weight", "head.weight", "mix.weight"}));
  EXPECT_TRUE(matches(net(some_ids()), expected));
  EXPECT_TRUE(net.head.quantized_weight()->data().is_same(net.embed.quantized_weight()->data()));
  EXPECT_EQ(net.parameter_count(), 20 * 32 + 32 * 32 + 32);
  EXPECT_EQ(names_of(net.named_buffers()), (Names{"embed.weight.q4_0", "mix.weight.q4_0"}));
  EXPECT_EQ(net.named_weights().size(), 2U);
  net.requires_grad_(true);
  EXPECT_EQ(names_of(net.named_parameters()), Names{"mix.bias"});

  const nn::Sequential built{nn::Embedding(table), nn::Linear(mix, net.mix.bias),
                             nn::Linear(table)};
  EXPECT_TRUE(matches(built(some_ids()), expected));
  EXPECT_EQ(built.parameter_count(), net.parameter_count());
}

TEST(QuantizedModule, LeavesWhatItIsNotAskedToChange) {
  const Net net;
  const nn::Embedding table = nn::Module(net).add("table", nn::Embedding(4, 32));
  const nn::Linear odd = nn::Module(net).add("odd", nn::Linear(5, 2));
  const nn::Linear shared = nn::Module(net).add("shared", nn::Linear(32, 2));
  nn::Module(net).add_parameter("plain", shared.weight);

  const auto is_not_head = [](const std::string& name) { return name != "head.weight"; };
  EXPECT_EQ(nn::quantize(net, format("q8_0"), {.filter = is_not_head}),
            (Names{"mix.weight", "odd.weight"}));
  EXPECT_EQ(odd.weight.dtype(), DType::f16);
  EXPECT_EQ(odd(ones({5})).dtype(), DType::f32);
  EXPECT_EQ(nn::quantize(net, format("q4_0"), {.embeddings = true}),
            (Names{"embed.weight", "head.weight", "table.weight"}));
  EXPECT_EQ(net.mix.quantized_weight()->format(), format("q8_0"));
  EXPECT_FALSE(shared.quantized_weight());
}

TEST(QuantizedModule, TakesTiedLayersOutsideItAlong) {
  const Net net;
  const InOut other_axis(net.embed.weight);
  const Tensor table = dequantize(quantize(net.embed.weight, format("q4_0")));
  nn::quantize(net.head, format("q4_0"));
  EXPECT_TRUE(matches(net.embed(some_ids()), embedding(some_ids(), table)));
  EXPECT_TRUE(nn::Linear(net.embed.weight).quantized_weight());
  const Tensor x = randn({2, 20});
  EXPECT_TRUE(matches(other_axis(x), matmul(x, table), f32_sums));
}

TEST(QuantizedModule, RefusesToGiveOutFloatsThatItNoLongerHas) {
  const Tensor weight = quantized_net("q4_0").mix.weight;
  EXPECT_EQ(weight.spec(), Spec(DType::f32, {32, 32}));
  const auto compiled = compile([&](const Tensor& x) { return linear(x, weight); });
  const std::function<void()> uses[] = {
      [&] { linear(ones({32}), weight); },
      [&] { compiled(ones({32})); },
      [&] { weight.to_vector<float>(); },
      [&] { weight.zero_(); },
      [&] { weight.requires_grad_(); },
      [&] { nn::Linear(32, 32).load_state_dict({{"weight", weight}}, {.strict = false}); }};
  for (const auto& use : uses) EXPECT_TRUE(throws(use, ErrorKind::dtype, {"is quantized"}));
}

TEST(QuantizedModule, ServesAttentionAndAUsersOwnLayer) {
  const Tensor x = randn({3, 1, 32});
  const nn::MultiheadAttention attention(32, 4);
  const Tensor before = attention(x);
  EXPECT_EQ(nn::quantize(attention, format("q8_0")), Names{"out_proj.weight"});
  EXPECT_TRUE(matches(attention(x), before, {0, 0.02}));

  const Tensor in_out = randn({32, 5});
  const InOut layer(in_out.clone());
  const Tensor expected = linear(x, quantize(in_out.transpose(0, 1), format("q5_1")));
  nn::quantize(layer, format("q5_1"));
  EXPECT_TRUE(matches(layer(x), expected));
  const InOut loaded(zeros({32, 5}));
  loaded.load_state_dict(layer.state_dict());
  EXPECT_TRUE(matches(loaded(x), expected));
  EXPECT_TRUE(throws([&] { layer.weight.assign(quantize(ones({4, 32}), format("q4_0"))); },
                     ErrorKind::shape, {"[32, 5]", "[32, 4]"}));
}

TEST(QuantizedModule, PassesGradientsToWhatComesBefore) {
  const nn::Linear layer(32, 4);
  nn::quantize(layer, format("q4_0"));
  const Tensor adapter = randn({32}).requires_grad_();
  const Gradients gradients = backward(sum(layer(adapter)));
  EXPECT_TRUE(matches(gradients[adapter], sum(dequantize(*layer.quantized_weight()), 0), f32_sums));
  EXPECT_TRUE(matches(gradients[layer.bias], ones({4})));
}

TEST(QuantizedModule, IsPassedOverByAnOptimizerThatHadItsFloats) {
  const nn::Linear layer(32, 4);
  const optim::SGD sgd(layer.parameters(), {.lr = 1});
  const Tensor before = layer.bias.detach().clone();
  const Gradients stale = backward(sum(layer(ones({32}))));
  nn::quantize(layer, format("q4_0"));
  EXPECT_TRUE(throws([&] { sgd.step(stale); }, ErrorKind::dtype, {"is quantized"}));
  EXPECT_TRUE(throws([&] { optim::SGD(Tensors{layer.weight}, {.lr = 1}); }, ErrorKind::dtype,
                     {"is quantized"}));

  const auto step = [&](const Tensor& x) { sgd.step(backward(sum(layer(x)))); };
  step(ones({32}));
  compile(step)(ones({32}));
  EXPECT_TRUE(matches(layer.bias.detach(), before - 1 - 1));

  const ScratchFolder folder;
  save_checkpoint(folder / "checkpoint", {.model = layer, .optimizers = {sgd}});
  const nn::Linear resumed(32, 4);
  const optim::SGD other(resumed.parameters(), {.lr = 2});
  load_checkpoint(folder / "checkpoint", {.model = resumed, .optimizers = {other}});
  EXPECT_TRUE(resumed.quantized_weight());
  EXPECT_EQ(other.lr(), 1);
}

TEST(QuantizedModule, SharesBlocksWithALayerThatStoresItsWeightTransposed) {
  const QuantizedTensor blocks = quantize(randn({32, 32}), format("q4_0"));
  nn::Module both;
  const InOut in_out = both.add("in_out", InOut(zeros({32, 32})));
  const nn::Linear out_in = both.add("out_in", nn::Linear(blocks));
  in_out.weight.assign(blocks);
  both.to(DType::f32);
  const Tensor x = randn({32});
  EXPECT_TRUE(matches(in_out(x), linear(x, blocks)));
  EXPECT_TRUE(matches(out_in(x), linear(x, blocks)));
}

TEST(QuantizedModule, KnowsItsOwnMembersByName) {
  const Net net = quantized_net("q4_0");
  EXPECT_TRUE(net.has_member("mix"));
  EXPECT_TRUE(net.mix.has_member("weight"));
  EXPECT_FALSE(net.has_member("weight"));
}

TEST(QuantizedModule, FreesItsFloatsAndThePlansThatHeldThem) {
  const nn::Linear layer(256, 256, {.bias = false});
  const auto compiled = compile(layer, {.inference = true});
  const Tensor x = randn({2, 256});
  compiled(x);
  const std::int64_t before = memory::statistics().live_bytes;
  nn::quantize(layer, format("q4_0"));
  EXPECT_LT(memory::statistics().live_bytes, before - 3 * 256 * 256);
  EXPECT_TRUE(matches(compiled(x), layer(x), f32_sums));

  const QuantizedTensor other = quantize(randn({256, 256}), format("q4_0"));
  layer.load_state_dict(nn::Linear(other).state_dict());
  EXPECT_TRUE(matches(compiled(x), linear(x, other), f32_sums));
}

TEST(QuantizedModule, StaysUsableAfterAnError) {
  const nn::Linear small(32, 512);
  const nn::Linear large(512, 512);
  const nn::Sequential net{small, large};
  memory::set_budget(memory::statistics().live_bytes + 100'000);
  EXPECT_TRUE(throws([&] { nn::quantize(net, format("q8_0")); }, ErrorKind::out_of_memory, {}));
  memory::set_budget(std::nullopt);
  EXPECT_TRUE(small.quantized_weight());
  EXPECT_TRUE(large.weight.requires_grad());
  EXPECT_EQ(net(ones({32})).shape(), Shape{512});

  large.weight.detach()(0, 0) = std::numeric_limits<double>::infinity();
  EXPECT_TRUE(throws([&] { nn::quantize(net, format("q8_0")); }, ErrorKind::argument,
                     {"'1.weight'", "inf"}));
}

TEST(QuantizedModule, KeepsItsBlocksThroughMovesAndConversions) {
  const Net net = quantized_net("q4_0");
  const Tensor rows = net.embed(some_ids());
  for (const Device device : Device::all()) {
    net.to(device);
    EXPECT_EQ(net.head.weight.device(), device);
    EXPECT_EQ(net.named_buffers().size(), 2U);
    EXPECT_TRUE(matches(net.embed(some_ids().to(device)).to(Device()), rows));
  }
  net.to(Device());
  EXPECT_TRUE(net.mix.quantized_weight()->is_interleaved());

  const auto lookup = compile(net.embed);
  lookup(some_ids());
  const Tensor blocks = net.mix.quantized_weight()->data();
  net.to(DType::bf16);
  EXPECT_TRUE(net.mix.quantized_weight()->data().is_same(blocks));
  EXPECT_TRUE(matches(lookup(some_ids()), rows.to(DType::bf16)));
  EXPECT_EQ(net(some_ids()).dtype(), DType::bf16);
  net.to(DType::f64);
  EXPECT_EQ(net(some_ids()).dtype(), DType::f64);
}

TEST(QuantizedModule, TakesTheFormOfTheStateThatItLoads) {
  const ScratchFolder folder;
  // q4_0 and iq4_nl have blocks of one size.
  for (const Net& saved : {quantized_net("q4_0"), Net()}) {
    save(folder / "net.safetensors", saved.state_dict());
    save_checkpoint(folder / "checkpoint", {.model = saved});
    const Tensor expected = saved(some_ids());
    for (const Net& net : {quantized_net("q4_0"), quantized_net("iq4_nl"), narrow_net(), Net()}) {
      net.load_state_dict(load(folder / "net.safetensors"));
      EXPECT_TRUE(matches(net(some_ids()), expected));
      EXPECT_EQ(net.parameter_count(), saved.parameter_count());
    }
    for (const Net& net : {quantized_net("iq4_nl"), narrow_net(), Net()}) {
      load_checkpoint(folder / "checkpoint", {.model = net});
      EXPECT_TRUE(matches(net(some_ids()), expected));
    }
  }
}

TEST(QuantizedModule, SharesLoadedMemoryOnlyWhenAskedTo) {
  for (const StateDict& state : {nn::Linear(quantize(ones({2, 32}), format("q4_0"))).state_dict(),
                                 nn::Linear(ones({2, 32})).state_dict()}) {
    for (const bool assign : {false, true}) {
      const nn::Linear layer(quantize(zeros({2, 32}), format("q8_0")));
      layer.load_state_dict(state, {.assign = assign});
      const auto stored = layer.quantized_weight();
      EXPECT_EQ((stored ? stored->data() : layer.weight).shares_storage(state.begin()->second),
                assign);
      EXPECT_TRUE(matches(nn::Weight(layer.weight).values(), ones({2, 32})));
    }
  }
}

TEST(QuantizedModule, RefusesBlocksThatDoNotFit) {
  const nn::Linear layer(quantize(ones({20, 32}), format("q4_0")));
  // 19 and 20 rows fill the same two panels of the CPU's layout.
  const StateDict fewer = nn::Linear(quantize(zeros({19, 32}), format("q4_0"))).state_dict();
  EXPECT_TRUE(throws([&] { layer.load_state_dict(fewer); }, ErrorKind::shape, {"weight.q4_0"}));
  const Tensor bytes = zeros({20, 18}, {.dtype = DType::u8});
  EXPECT_TRUE(throws([&] { layer.load_state_dict({{"weight.q4_k", bytes}}); }, ErrorKind::shape,
                     {"rows of 32", "q4_k"}));
  EXPECT_TRUE(throws([&] { layer.load_state_dict({{"weight.mine", bytes}}); }, ErrorKind::argument,
                     {"missing (1): weight.q4_0", "unexpected (1): weight.mine"}));
  EXPECT_TRUE(matches(nn::Weight(layer.weight).values(), ones({20, 32})));
}

TEST(NarrowWeights, StayIn16BitsAndComputeInF32) {
  const Net net = narrow_net();
  EXPECT_EQ(net.state_dict().at("head.weight").dtype(), DType::bf16);
  EXPECT_EQ(net.mix.bias.dtype(), DType::f32);
  const Tensor expected = widened(net)(some_ids());
  EXPECT_TRUE(matches(net(some_ids()), expected, f32_sums));
  EXPECT_TRUE(throws([&] { linear(ones({32}), net.mix.weight); }, ErrorKind::dtype, {"bf16"}));

  for (const bool assign : {false, true}) {
    const Net other = narrow_net();
    other.load_state_dict(net.state_dict(), {.assign = assign});
    EXPECT_EQ(other.mix.weight.dtype(), DType::bf16);
    EXPECT_TRUE(matches(other(some_ids()), expected, f32_sums));
  }
  for (const Device device : Device::all()) {
    net.to(device);
    EXPECT_EQ(net.embed.weight.dtype(), DType::bf16);
    EXPECT_EQ(net.embed(some_ids().to(device)).dtype(), DType::f32);
  }

  const Tensor in_out = randn({32, 5}).to(DType::f16);
  const InOut layer(in_out.clone());
  layer.compute_in(DType::f32);
  EXPECT_EQ(layer.weight.parameter().dtype(), DType::f32);  // It was not frozen.
  layer.to(DType::f16);
  layer.requires_grad_(false);
  layer.compute_in(DType::f32);
  EXPECT_EQ(layer.weight.quantized()->shape(), (Shape{5, 32}));
  const Tensor x = randn({2, 32});
  EXPECT_TRUE(matches(layer(x), matmul(x, in_out.to(DType::f32)), f32_sums));
}

TEST(NarrowWeights, AreConvertedByThawingAndByTo) {
  const Net net = narrow_net();
  const Net wide = widened(net);
  net.requires_grad_(true);
  EXPECT_TRUE(matches(backward(sum(net(some_ids())))[net.embed.weight],
                      backward(sum(wide(some_ids())))[wide.embed.weight]));

  for (const DType dtype : {DType::bf16, DType::f32}) {
    const Net other = narrow_net();
    const auto compiled = compile(other.embed);
    compiled(some_ids());
    other.to(dtype);
    EXPECT_EQ(other.embed.weight.dtype(), dtype);
    EXPECT_EQ(compiled(some_ids()).dtype(), dtype);
  }

  const QuantizedTensor table(randn({20, 32}).to(DType::f16));
  const nn::Sequential tied{nn::Embedding(table), nn::Linear(table)};
  EXPECT_TRUE(tied.trainable_parameters().empty());
  tied.requires_grad_(true);
  ASSERT_EQ(tied.trainable_parameters().size(), 1U);
  EXPECT_EQ(tied.parameters()[0].dtype(), DType::f32);
}

TEST(NarrowWeights, GetTheirGradientIfThawedAlone) {
  const Net net = narrow_net();
  const Net wide = widened(net);
  const auto compiled = compile(net);
  compiled(some_ids());
  net.mix.weight.requires_grad_();
  const Tensor expected = backward(sum(wide(some_ids())))[wide.mix.weight].to(DType::bf16);
  for (const Tensor& result : {net(some_ids()), compiled(some_ids())}) {
    EXPECT_TRUE(matches(backward(sum(result))[net.mix.weight], expected, {0x1p-7, 1e-4}));
  }
}

}  // namespace
}  // namespace weft::test::quantize_module_test
