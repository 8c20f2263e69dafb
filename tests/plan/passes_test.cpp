// Each pass alone, on the graph of a small function.

#include "plan/passes/passes.h"

#include "plan/arena.h"
#include "plan/fixture.h"
#include "plan/tracer.h"

namespace weft::test::passes_test {
namespace {

using Titles = std::vector<std::string>;

plan::Graph graph_of(const Shape& shape, const std::function<Tensors(const Tensor&)>& function) {
  plan::Tracer tracer;
  plan::Graph graph;
  graph.inputs = {placeholder(Spec(DType::f32, shape))};
  tracer.add_input(graph.inputs[0]);
  const NoGrad no_grad;
  const Recording recording(tracer);
  for (const Tensor& output : function(graph.inputs[0])) {
    graph.outputs.push_back(tracer.to_operand(output));
  }
  graph.steps = tracer.take_steps();
  return graph;
}

template <class Pass>
Titles after(Pass pass, const Shape& shape, const std::function<Tensors(const Tensor&)>& function) {
  plan::Graph graph = graph_of(shape, function);
  pass(graph);
  Titles titles;
  for (const plan::Step& step : graph.steps) {
    std::string& title = titles.emplace_back();
    for (const std::string& part : step.parts) title += (title.empty() ? "" : "+") + part;
  }
  return titles;
}

TEST(Passes, DropOnlyPureStepsThatNothingNeeds) {
  const auto function = [](const Tensor& x) -> Tensors {
    sin(exp(x));
    x.fill_(1);
    return {cos(x)};
  };
  EXPECT_EQ(after(plan::drop_dead_steps, {4}, function), (Titles{"fill_", "cos"}));
}

TEST(Passes, MergeEqualStepsUnlessAWriteComesBetween) {
  const auto function = [](const Tensor& x) -> Tensors {
    const Tensor first = exp(x);
    const Tensor twice = first + exp(x);
    x.fill_(1);
    return {twice * exp(x)};
  };
  EXPECT_EQ(after(plan::merge_common_steps, {4}, function),
            (Titles{"exp", "add", "fill_", "exp", "mul"}));
  const auto zeros_differ = [](const Tensor& x) -> Tensors { return {x * 0.0 + x * -0.0}; };
  EXPECT_EQ(after(plan::merge_common_steps, {4}, zeros_differ), (Titles{"mul", "mul", "add"}));
}

TEST(Passes, FoldWhatDependsOnlyOnCapturedTensorsThatStay) {
  const Tensor weight = ones({4});
  const auto function = [&](const Tensor& x) -> Tensors { return {x * exp(weight + 1)}; };
  EXPECT_EQ(after(plan::fold_constants, {4}, function), Titles{"mul"});
  const auto writing = [&](const Tensor& x) -> Tensors { return {x * exp(weight.fill_(2))}; };
  EXPECT_EQ(after(plan::fold_constants, {4}, writing), (Titles{"fill_", "exp", "mul"}));
}

TEST(Passes, FoldBatchNormIntoAConvolutionThatOnlyItReads) {
  const nn::Conv2d conv(2, 3, 3);
  const nn::BatchNorm2d norm(3);
  norm.eval();
  const auto alone = [&](const Tensor& x) -> Tensors { return {norm(conv(x))}; };
  EXPECT_EQ(after(plan::fold_channel_affines, {1, 2, 5, 5}, alone).back(), "conv2d+batch_norm");
  const auto shared = [&](const Tensor& x) -> Tensors {
    const Tensor y = conv(x);
    return {norm(y), y};
  };
  EXPECT_EQ(after(plan::fold_channel_affines, {1, 2, 5, 5}, shared),
            (Titles{"conv2d", "batch_norm"}));
}

TEST(Passes, PackConstantWeightsForManyRows) {
  const nn::Linear layer(8, 100);
  const auto function = [&](const Tensor& x) -> Tensors { return {layer(x)}; };
  EXPECT_EQ(after(plan::pack_weights, {32, 8}, function), (Titles{"pack", "linear"}));
  EXPECT_EQ(after(plan::pack_weights, {1, 8}, function), Titles{"linear"});
}

TEST(Passes, TurnChannelsLastOnlyWhereOneConvolutionFeedsAnother) {
  const nn::Conv2d conv(16, 16, 1);
  const auto alone = [&](const Tensor& x) -> Tensors { return {conv(x)}; };
  EXPECT_EQ(after(plan::choose_layouts, {1, 16, 4, 4}, alone), Titles{"conv2d"});
  const auto linked = [&](const Tensor& x) -> Tensors { return {conv(relu(conv(x)))}; };
  EXPECT_EQ(after(plan::choose_layouts, {1, 16, 4, 4}, linked),
            (Titles{"copy", "pack_filters", "conv2d", "relu", "pack_filters", "conv2d", "copy"}));
}

TEST(Passes, FuseChainsUpToAViewOrAWrite) {
  const auto chain = [](const Tensor& x) -> Tensors { return {tanh(x * 2 + 1)}; };
  EXPECT_EQ(after(plan::fuse_maps, {4, 4}, chain), Titles{"mul+add+tanh"});
  const auto turned = [](const Tensor& x) -> Tensors { return {tanh(exp(x).transpose(0, 1))}; };
  EXPECT_EQ(after(plan::fuse_maps, {4, 4}, turned), (Titles{"exp", "tanh"}));
  const auto writing = [](const Tensor& x) -> Tensors {
    const Tensor y = exp(x);
    x.fill_(0);
    return {tanh(y)};
  };
  EXPECT_EQ(after(plan::fuse_maps, {4, 4}, writing), (Titles{"exp", "fill_", "tanh"}));
}

TEST(Passes, FuseReductionsOfRowsWithTheirNeighbours) {
  const auto along = [](int axis) {
    return [=](const Tensor& x) -> Tensors { return {x / sum(exp(x), axis, {.keepdim = true})}; };
  };
  EXPECT_EQ(after(plan::fuse_rows, {4, 40}, along(1)), Titles{"exp+sum+div"});
  EXPECT_EQ(after(plan::fuse_rows, {4, 40}, along(0)), (Titles{"exp", "sum", "div"}));
}

TEST(Passes, PutAnActivationInTheStoreOfAProduct) {
  const auto function = [](const Tensor& x) -> Tensors { return {relu(matmul(x, x))}; };
  EXPECT_EQ(after(plan::fuse_epilogues, {4, 4}, function), Titles{"matmul+relu"});
}

TEST(Passes, PutAnActivationsGradientInTheStoreOfThatOfPooling) {
  const auto slope = [](const Tensor& x) {
    return grad({sum(square(max_pool2d(tanh(x), 2)))}, {x})[0];
  };
  for (const Device device : Device::all()) {
    for (const Shape& shape : {Shape{9, 33, 14, 15}, {1, 2, 70, 70}}) {
      const Tensor x = randn(shape).to(device).requires_grad_();
      EXPECT_TRUE(matches(compile(slope)(x), slope(x), rounding)) << device << shape;
    }
  }
  const std::string plan = compile(slope).plan(randn({2, 3, 8, 8}).requires_grad_()).explain();
  const std::size_t pooling = plan.find("max_pool_backward");
  ASSERT_NE(pooling, std::string::npos) << plan;
  EXPECT_LT(plan.find("tanh_backward", pooling), plan.find('\n', pooling)) << plan;
}

TEST(Passes, ReuseTheMemoryOfResultsThatAreFinished) {
  const plan::Graph graph = graph_of({1024}, [](Tensor x) -> Tensors {
    for (int round = 0; round < 10; ++round) x = exp(x);
    return {x};
  });
  EXPECT_EQ(plan::ArenaLayout(graph).bytes(), 2 * 4096);
}

}  // namespace
}  // namespace weft::test::passes_test
