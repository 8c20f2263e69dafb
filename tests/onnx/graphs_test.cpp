// Control flow, functions, sequences, and shapes that are computed in the graph.

#include "onnx/fixture.h"

namespace weft::test::graphs_test {
namespace {

using onnx_bytes::Attribute;
using onnx_bytes::local_function;

TEST(If, RunsOnlyTheChosenBranchOnOuterValues) {
  const Graph negated = Graph().node("Neg", {"x"}, {"a"}).output("a");
  const Graph in_pairs = Graph()
                             .initializer("pairs", integers({-1, 2}))
                             .node("Reshape", {"x", "pairs"}, {"b"})
                             .output("b");
  const onnx::Model model = model_of(
      Graph()
          .input("condition")
          .input("x")
          .node("If", {"condition"}, {"y"}, {{"then_branch", negated}, {"else_branch", in_pairs}})
          .output("y")
          .file());
  EXPECT_TRUE(has_values(model({full({}, true), counting({3})})[0], {0, -1, -2}));
  EXPECT_TRUE(matches(model({full({}, false), counting({4})})[0], counting({2, 2})));
  EXPECT_TRUE(throws([&] { model({full({}, false), counting({3})}); }, ErrorKind::shape,
                     {"node 'y' (If)", "node 'b' (Reshape)"}));
}

/// Doubles "x" while it is under 20, at most "count" times, and lists the iterations' numbers.
onnx::Model doubling_loop() {
  const Graph body = Graph()
                         .input("number")
                         .input("was_small")
                         .input("value")
                         .node("Add", {"value", "value"}, {"doubled"})
                         .node("Less", {"doubled", "limit"}, {"is_small"})
                         .node("Identity", {"number"}, {"listed"})
                         .output("is_small")
                         .output("doubled")
                         .output("listed", DType::i64, {});
  return model_of(Graph()
                      .input("count")
                      .input("x")
                      .initializer("limit", full({}, 20.0))
                      .initializer("starts", full({}, true))
                      .node("Loop", {"count", "starts", "x"}, {"y", "numbers"}, {{"body", body}})
                      .output("y")
                      .output("numbers")
                      .file());
}

TEST(Loop, EndsAtItsCountOrItsCondition) {
  const onnx::Model model = doubling_loop();
  for (const auto& [count, iterations] : {std::pair{0, 0}, {2, 2}, {100, 3}}) {
    const Tensors results = model({integers({count}, {}), full({}, 3.0)});
    EXPECT_TRUE(has_values(results[0], {3.0 * (1 << iterations)}));
    EXPECT_TRUE(matches(results[1], arange(iterations)));
  }
}

TEST(Loop, PassesGradientsThroughEachIteration) {
  const Tensor x = full({}, 3.0).requires_grad_();
  EXPECT_TRUE(has_values(backward(doubling_loop()({integers({100}, {}), x})[0])[x], {8}));
}

TEST(Scan, CarriesAStateAlongAnyAxisInEitherDirection) {
  const Graph body = Graph()
                         .input("sum")
                         .input("item")
                         .node("Add", {"sum", "item"}, {"next"})
                         .node("Identity", {"next"}, {"listed"})
                         .output("next")
                         .output("listed");
  const Tensors results = run_node("Scan", {floats({0, 100}), counting({2, 3})},
                                   {{"body", body},
                                    {"num_scan_inputs", 1},
                                    {"scan_input_axes", Integers{1}},
                                    {"scan_input_directions", Integers{1}},
                                    {"scan_output_axes", Integers{1}}},
                                   21, 2);
  EXPECT_TRUE(has_values(results[0], {3, 112}));
  EXPECT_TRUE(matches(results[1], floats({2, 3, 3, 105, 109, 112}, {2, 3})));
}

TEST(Functions, AreInlinedWithTheAttributesOfEachCall) {
  const std::string leak = local_function(
      "Leak",
      {Graph::node_message("LeakyRelu", {"x"}, {"y"}, {Attribute::from_call("alpha", "slope")})},
      {"slope"});
  const std::string twice = local_function(
      "Twice", {Graph::node_message("local::Leak", {"x"}, {"half"}, {{"slope", 0.5}}),
                Graph::node_message("local::Leak", {"half"}, {"y"})});
  const onnx::Model model = model_of(
      Graph().input("x").node("local::Twice", {"x"}, {"y"}).output("y").file() + leak + twice);
  EXPECT_TRUE(has_values(model({floats({-200, 3})})[0], {-1, 3}, rounding));
  EXPECT_EQ(model.summary().ops, (std::map<std::string, std::int64_t>{{"LeakyRelu", 2}}));
}

TEST(Sequences, AreSplitEditedMappedAndJoined) {
  const Graph squared = Graph().input("item").node("Mul", {"item", "item"}, {"a"}).output("a");
  const onnx::Model model =
      model_of(Graph()
                   .input("x")
                   .initializer("first", integers({0}, {}))
                   .node("SplitToSequence", {"x"}, {"rows"})
                   .node("SequenceAt", {"rows", "first"}, {"head"})
                   .node("SequenceErase", {"rows", "first"}, {"tail"})
                   .node("SequenceInsert", {"tail", "head"}, {"rotated"})
                   .node("SequenceMap", {"rotated"}, {"squares"}, {{"body", squared}})
                   .node("ConcatFromSequence", {"squares"}, {"y"}, {{"axis", 0}})
                   .node("SequenceLength", {"tail"}, {"length"})
                   .output("y")
                   .output("length")
                   .file());
  const Tensors results = model({floats({2, 3, 4})});
  EXPECT_TRUE(has_values(results[0], {9, 16, 4}));
  EXPECT_TRUE(has_values(results[1], {2}));
}

TEST(ShapeArithmetic, FollowsEachSizeAndLeavesNoKernel) {
  const Tensor weight = counting({2, 3});
  const onnx::Model model =
      model_of(Graph()
                   .input("x", DType::f32, {"batch", "length", 4})
                   .initializer("weight", weight)
                   .initializer("one", integers({1}))
                   .initializer("two", integers({2}))
                   .node("Shape", {"x"}, {"shape"})
                   .node("Shape", {"x"}, {"batch"}, {{"end", 1}})
                   .node("Gather", {"shape", "one"}, {"length"})
                   .node("Mul", {"length", "two"}, {"rows"})
                   .node("Concat", {"batch", "rows", "two"}, {"wanted"}, {{"axis", 0}})
                   .node("Reshape", {"x", "wanted"}, {"pairs"})
                   .node("MatMul", {"pairs", "weight"}, {"y"})
                   .output("y")
                   .file());
  for (const Shape& shape : {Shape{1, 1, 4}, {2, 5, 4}, {5, 2, 4}, {2, 5, 4}, {3, 0, 4}}) {
    const Tensor x = counting(shape);
    EXPECT_TRUE(matches(model({x})[0], matmul(x.view({shape[0], 2 * shape[1], 2}), weight)));
  }
  EXPECT_EQ(model.plans().statistics().misses, 4);
  const std::string plan = model.explain({{"x", counting({2, 5, 4})}});
  EXPECT_TRUE(has(plan, "matmul"));
  EXPECT_FALSE(has(plan, "i64"));
}

TEST(ShapeArithmetic, FollowsTheValuesOfInputsAndOfResults) {
  const onnx::Model model = model_of(Graph()
                                         .input("x")
                                         .input("shape")
                                         .initializer("weight", floats({1, 10}))
                                         .node("Reshape", {"x", "shape"}, {"rows"})
                                         .node("Mul", {"rows", "weight"}, {"scaled"})
                                         .node("NonZero", {"scaled"}, {"places"})
                                         .node("Shape", {"places"}, {"count"}, {{"start", 1}})
                                         .node("ConstantOfShape", {"count"}, {"y"})
                                         .output("scaled")
                                         .output("y")
                                         .file());
  const Tensor shape = integers({2, 2});
  EXPECT_TRUE(has_values(model({counting({4}), shape})[0], {0, 10, 2, 30}));
  EXPECT_TRUE(matches(model({counting({4}), shape})[1], zeros({3})));
  EXPECT_TRUE(matches(model({ones({4}), shape})[1], zeros({4})));
  shape.copy_(integers({4, 1}));
  EXPECT_TRUE(has_values(model({counting({4}), shape})[0], {0, 0, 1, 10, 2, 20, 3, 30}));
}

TEST(Graphs, NeedNotBeSorted) {
  const onnx::Model model = model_of(
      Graph().input("x").node("Neg", {"a"}, {"y"}).node("Abs", {"x"}, {"a"}).output("y").file());
  EXPECT_TRUE(has_values(model({floats({-2, 3})})[0], {-2, -3}));
}

// Recursion would overflow the stack, and quadratic work would not end.
TEST(Graphs, MayBeAChainOf100000NodesInReverseOrder) {
  constexpr int length = 100'000;
  Graph graph = Graph().input("0").initializer("step", floats({1, 2}));
  for (int i = length; i > 0; --i)
    graph.node("Add", {std::to_string(i - 1), "step"}, {std::to_string(i)});
  const onnx::Model model = model_of(graph.output(std::to_string(length)).file());
  EXPECT_TRUE(has_values(model({zeros({2})})[0], {length, 2 * length}));
}

}  // namespace
}  // namespace weft::test::graphs_test
