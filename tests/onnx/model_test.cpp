// A model's ports, its custom ops, and what it does as a module.

#include <thread>

#include "onnx/fixture.h"
#include "support/scratch_folder.h"

namespace weft::test::model_test {
namespace {

Tensor classified(const StateDict& weights, const Tensor& x) {
  const Tensor hidden = relu(linear(x, weights.at("body.weight"), weights.at("body.bias")));
  return matmul(hidden, weights.at("head.weight")) + weights.at("head.bias");
}

Names names_in(const StateDict& tensors) {
  Names names;
  for (const auto& entry : tensors) names.push_back(entry.first);
  std::ranges::sort(names);
  return names;
}

TEST(Ports, HaveTheirDtypesAndNamedAxes) {
  const ScratchFolder folder;
  // Old files list their initializers among the inputs.
  const std::string path =
      folder.write("model.onnx", classifier().input("body.bias").input("anything").file(17));
  for (const onnx::Summary& summary : {onnx::inspect(path), onnx::Model(path).summary()}) {
    ASSERT_EQ(summary.inputs.size(), 2U);
    const onnx::Port& x = summary.inputs[0];
    EXPECT_EQ(x.name, "x");
    EXPECT_EQ(x.dtype, DType::f32);
    EXPECT_EQ(x.shape.value()[0].name, "batch");
    EXPECT_EQ(x.shape.value()[0].size, std::nullopt);
    EXPECT_EQ(x.shape.value()[1].size, 4);
    EXPECT_EQ(to_string(summary.inputs[1]), "?[...]");
    EXPECT_EQ(to_string(summary.outputs.at(0)), "f32[batch, 3]");
    EXPECT_EQ(summary.opsets.at("ai.onnx"), 17);
    EXPECT_EQ(summary.ops.at("Gemm"), 1);
    EXPECT_EQ(summary.producer, "loom");
    EXPECT_EQ(summary.unsupported, Names());
  }
}

TEST(Ports, AnOptionalInputMayBeLeftOut) {
  using onnx_bytes::field;
  const onnx::Model model = model_of(Graph()
                                         .add(11, field(1, "x") + field(2, field(9, "")))
                                         .node("OptionalHasElement", {"x"}, {"y"})
                                         .output("y")
                                         .file());
  EXPECT_TRUE(model.inputs()[0].is_optional);
  EXPECT_FALSE(model.run({}).at("y").item<bool>());
  EXPECT_TRUE(model.run({{"x", ones({1})}}).at("y").item<bool>());
}

TEST(Model, RunsOnEachDeviceAndFollowsAMove) {
  manual_seed(1);
  const Tensor x = randn({5, 4});
  const Tensor expected = classified(model_of(classifier().file()).state_dict(), x);
  for (const Device device : Device::all()) {
    const onnx::Model model = model_of(classifier().file(), {.device = device});
    EXPECT_EQ(model.device(), device);
    EXPECT_TRUE(matches(model.run({{"x", x.to(device)}}).at("logits"), expected, rounding));
    model.to(Device());
    EXPECT_TRUE(matches(model({x})[0], expected, rounding));
  }
}

TEST(Model, OutlivesTheBytesThatItWasLoadedFrom) {
  std::string file = Graph().initializer("w", counting({100, 100})).output("w").file();
  const onnx::Model model = model_of(file);
  std::ranges::fill(file, '\0');
  EXPECT_TRUE(matches(model({})[0], counting({100, 100})));
}

TEST(Model, SharesNoMemoryWithItsOutputs) {
  const onnx::Model model = model_of(Graph()
                                         .input("x")
                                         .initializer("w", counting({2, 2}))
                                         .node("Flatten", {"w"}, {"view"})
                                         .node("Shape", {"x"}, {"shape"})
                                         .output("w")
                                         .output("view")
                                         .output("shape")
                                         .file());
  for (const Tensor& output : model({ones({3})})) output.fill_(-1);
  const Tensors outputs = model({ones({3})});
  EXPECT_TRUE(matches(outputs[0], counting({2, 2})));
  EXPECT_TRUE(matches(outputs[1], counting({2, 2})));
  EXPECT_TRUE(has_values(outputs[2], {3}));
}

TEST(Model, ServesThreadsAtManySizes) {
  const onnx::Model model = model_of(classifier().file());
  const StateDict weights = model.state_dict();
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (int thread = 0; thread < 4; ++thread) {
    threads.emplace_back([&, thread] {
      // There are more sizes than a model keeps plans for.
      for (int i = 0; i < 80; ++i) {
        const Tensor x = sin(counting({1 + (i + 7 * thread) % 40, 4}) + thread);
        EXPECT_TRUE(matches(model({x})[0], classified(weights, x), rounding));
      }
    });
  }
}

TEST(Model, RunsInsideACompiledFunction) {
  const onnx::Model model = model_of(classifier().file());
  const auto shares = compile([&](const Tensor& x) { return softmax(model({x})[0], -1); });
  for (const Tensor& x : {counting({2, 4}), ones({2, 4})}) {
    EXPECT_TRUE(matches(shares(x), softmax(classified(model.state_dict(), x), -1), rounding));
  }
}

TEST(Weights, AreFrozenParametersAndStatisticsAreBuffers) {
  const onnx::Model model =
      model_of(Graph()
                   .input("x")
                   .initializer("norm.weight", ones({2}))
                   .initializer("norm.bias", ones({2}))
                   .initializer("norm.mean", ones({2}))
                   .initializer("norm.variance", ones({2}))
                   .initializer("half", full({}, 0.5))
                   .initializer("shape", integers({-1}))
                   .initializer("unused", ones({2}))
                   .node("BatchNormalization",
                         {"x", "norm.weight", "norm.bias", "norm.mean", "norm.variance"}, {"a"})
                   .node("Mul", {"a", "half"}, {"b"})
                   .node("Reshape", {"b", "shape"}, {"y"})
                   .output("y")
                   .file());
  EXPECT_EQ(names_in(model.named_parameters()), Names({"norm.bias", "norm.weight"}));
  EXPECT_EQ(names_in(model.named_buffers()), Names({"norm.mean", "norm.variance"}));
  EXPECT_TRUE(model.trainable_parameters().empty());
  EXPECT_FALSE(model({ones({1, 2})})[0].requires_grad());
}

TEST(Weights, KeepApartWhereTheirNamesMakeNoTree) {
  Graph graph;
  const Names names = {"a", "a.b", "a_b", ".c", "onnx::MatMul_7"};
  for (const std::string& name : names) graph.initializer(name, ones({2}));
  const onnx::Model model = model_of(graph.node("Sum", names, {"y"}).output("y").file());
  EXPECT_EQ(model.named_parameters().size(), names.size());
  EXPECT_TRUE(model.named_parameters().contains("onnx::MatMul_7"));
  EXPECT_TRUE(has_values(model({})[0], {5, 5}));
}

TEST(Weights, GetTheGradientsOfTheSameNetworkWrittenByHand) {
  manual_seed(2);
  const onnx::Model model = model_of(classifier().file());
  const Tensor x = randn({9, 4});
  model({x});
  model.requires_grad_();
  const Gradients found = backward(sum(square(model({x})[0])));
  const Gradients expected = backward(sum(square(classified(model.named_parameters(), x))));
  ASSERT_EQ(model.trainable_parameters().size(), 4U);
  for (const Tensor& weight : model.parameters()) {
    EXPECT_TRUE(matches(found[weight], expected[weight], rounding));
  }
}

TEST(Weights, AreFineTunedSavedAndSeenByLaterRuns) {
  manual_seed(3);
  const Tensor x = randn({64, 4});
  const Tensor labels = argmax(x.slice(1, 0, 3), 1);
  const onnx::Model model = model_of(classifier().file());
  const onnx::Model served = model_of(classifier().file());
  EXPECT_GT(cross_entropy(served({x})[0], labels).item(), 0.7);

  model.requires_grad_();
  const optim::AdamW adam(model.parameters(), {.lr = 3e-2});
  const auto step = [&] { adam.step(backward(cross_entropy(model({x})[0], labels))); };
  const auto compiled_step = compile(step);
  for (int i = 0; i < 30; ++i) step();
  const double halfway = cross_entropy(model({x})[0], labels).item();
  for (int i = 0; i < 60; ++i) compiled_step();
  EXPECT_LT(cross_entropy(model({x})[0], labels).item(), std::min(halfway, 0.1));

  const ScratchFolder folder;
  save(folder / "tuned.safetensors", model.state_dict());
  served.load_state_dict(load(folder / "tuned.safetensors"));
  EXPECT_TRUE(matches(served({x})[0], classified(model.state_dict(), x), rounding));
}

TEST(Weights, CanBeReadAndChangedAfterAPlanHasPackedThem) {
  manual_seed(4);
  const Tensor weight = randn({1100, 1030}) / 32;
  const onnx::Model model = model_of(Graph()
                                         .input("x")
                                         .initializer("w", weight)
                                         .node("MatMul", {"x", "w"}, {"y"})
                                         .output("y")
                                         .file());
  const Tensor x = randn({16, 1100});
  EXPECT_TRUE(matches(model({x})[0], matmul(x, weight), rounding));
  EXPECT_TRUE(matches(model.parameters()[0], weight));
  model.parameters()[0].mul_(-1);
  EXPECT_TRUE(matches(model({x})[0], -matmul(x, weight), rounding));
}

std::string with_op(const std::string& op, const Attributes& attributes = {}) {
  return Graph()
      .input("x")
      .initializer("w", floats({1, 2}))
      .node(op, {"x", "", "w"}, {"y"}, attributes)
      .output("y")
      .file();
}

TEST(CustomOps, GetTheInputsAndAttributesOfTheirNodes) {
  const auto shift = [](const Tensors& inputs, const onnx::Attributes& attributes) {
    EXPECT_FALSE(inputs[1].defined());
    EXPECT_EQ(std::get<std::string>(attributes.at("mode")), "up");
    EXPECT_EQ(std::get<Integers>(attributes.at("axes")), Integers({1, 2}));
    return Tensors{inputs[0] * inputs[2] + std::get<double>(attributes.at("by")) +
                   std::get<Tensor>(attributes.at("table"))};
  };
  const std::string file =
      with_op("local::Shift",
              {{"by", 0.5}, {"mode", "up"}, {"axes", Integers{1, 2}}, {"table", floats({0, 10})}});
  for (const char* name : {"Shift", "local::Shift"}) {
    EXPECT_TRUE(has_values(model_of(file, {.ops = {{name, shift}}})({ones({2})})[0], {1.5, 12.5}));
  }
  EXPECT_TRUE(throws([&] { model_of(file, {.ops = {{"other::Shift", shift}}}); },
                     ErrorKind::unsupported, {"local::Shift"}));
}

TEST(CustomOps, AreCalledInEachRunUnlessTheyAreTraced) {
  for (const bool is_traced : {false, true}) {
    int calls = 0;
    const auto scale = [&](const Tensors& inputs) {
      ++calls;
      return Tensors{inputs[0] * inputs[2]};
    };
    // It comes before the built-in op.
    const onnx::Model model = model_of(with_op("Clip"), {.ops = {{"Clip", {scale, is_traced}}}});
    for (const double x : {3, 4, 5}) {
      EXPECT_TRUE(has_values(model({full({2}, x)})[0], {x, 2 * x}));
    }
    EXPECT_EQ(calls, is_traced ? 1 : 3);
  }
}

TEST(CustomOps, MayNotDropAnAttributeOrAnOutput) {
  const onnx::Options options = {.ops = {{"Nothing", [](const Tensors&) { return Tensors(); }}}};
  EXPECT_TRUE(throws([&] { model_of(with_op("Nothing", {{"by", 1}}), options); },
                     ErrorKind::unsupported, {"'by' is not understood"}));
  EXPECT_TRUE(throws([&] { model_of(with_op("Nothing"), options)({ones({2})}); },
                     ErrorKind::unsupported, {"node 'y' (Nothing) gives no output 0"}));
}

}  // namespace
}  // namespace weft::test::model_test
