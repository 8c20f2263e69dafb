#include <weft/ownership.h>

#include "plan/fixture.h"

namespace weft::test::ownership_test {
namespace {

struct Marked : Op {
  std::string_view name() const override { return "marked"; }
  Specs outputs(const Specs& in) const override { return {in[0]}; }
  Tensors definition(const Tensors& in) const override { return {in[0] * 2}; }
  Tensors backward(const Backward& context) const override {
    return apply(Marked(), {context.grads[0]});
  }
};

/// How many `Marked` ops dropping the handles would free, by the snapshot.
template <class... Handles>
int freed_with(const Handles&... handles) {
  OwnershipGraph graph;
  (graph.add(handles), ...);
  const std::vector<OwnershipGraph::Object>& objects = graph.objects();
  std::vector<std::size_t> waiting;
  for (std::size_t i = 0; i < objects.size(); ++i) {
    EXPECT_GE(objects[i].outside_references, 0);
    if (objects[i].outside_references > 0) waiting.push_back(i);
  }
  std::vector<bool> survives(objects.size());
  while (!waiting.empty()) {
    const std::size_t i = waiting.back();
    waiting.pop_back();
    if (!survives[i])
      waiting.insert(waiting.end(), objects[i].holds.begin(), objects[i].holds.end());
    survives[i] = true;
  }
  int freed = 0;
  for (std::size_t i = 0; i < objects.size(); ++i) {
    if (!survives[i] && dynamic_cast<const Marked*>(objects[i].op)) ++freed;
  }
  return freed;
}

TEST(Ownership, OfAnOpIsSharedByAllThatWasComputedFromIt) {
  const Tensor y = apply(Marked(), {ones({2}).requires_grad_()})[0];
  EXPECT_EQ(freed_with(y), 1);
  const Tensor loss = sum(y * y);
  EXPECT_EQ(freed_with(y), 0);
  EXPECT_EQ(freed_with(loss), 0);
  EXPECT_EQ(freed_with(y, loss), 1);
}

TEST(Ownership, OfAPlansOpsIsSharedWithItsHandlesAndResults) {
  const auto compiled = compile([](const Tensor& x) { return sum(apply(Marked(), {x})[0]); });
  const Tensor x = ones({2}).requires_grad_();
  backward(compiled(x));
  EXPECT_EQ(freed_with(compiled), 2);  // One in the forward pass, and one in the backward pass.
  const Tensor result = compiled(x);
  EXPECT_EQ(freed_with(compiled), 1);
  EXPECT_EQ(freed_with(compiled, result), 2);
  const Plan plan = compiled.plan(x);
  EXPECT_EQ(freed_with(compiled, result), 0);
  EXPECT_EQ(freed_with(compiled, result, plan), 2);
}

}  // namespace
}  // namespace weft::test::ownership_test
