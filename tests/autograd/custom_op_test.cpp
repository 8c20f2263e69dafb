#include <weft/autograd.h>
#include <weft/op.h>
#include <weft/ops.h>

#include "support/expect.h"

namespace weft::custom_op_test {
namespace {

using test::has_values;
using test::throws;

/// The product of two tensors, with no way to its gradient.
struct Product : Op {
  std::string_view name() const override { return "my_product"; }
  Specs outputs(const Specs& in) const override { return {in[0].contiguous()}; }
  bool portable(const Tensors& in, const Tensors& out) const override {
    out[0].copy_(in[0]).mul_(in[1]);
    return true;
  }
};

struct DefinedProduct : Product {
  Tensors definition(const Tensors& in) const override { return {in[0] * in[1]}; }
};

using Rule = Tensors (*)(const Backward&);

struct ProductWithRule : Product {
  explicit ProductWithRule(Rule given) : rule(given) {}
  Tensors backward(const Backward& context) const override { return rule(context); }

  Rule rule;
};

Tensors right_rule(const Backward& context) {
  return {context.grads[0] * context.in[1], context.grads[0] * context.in[0]};
}

Tensors inputs() {
  const TensorOptions tracked = {.dtype = DType::f64, .requires_grad = true};
  return {tensor({1, 2}, tracked), tensor({3, 5}, tracked)};
}

template <class T>
bool check(const T& op, int order) {
  return gradcheck([&](const Tensors& in) { return apply(op, in); }, inputs(), {.order = order});
}

TEST(CustomOp, WithoutAGradientStopsBackwardByName) {
  const Tensors in = inputs();
  const Tensor product = apply(Product(), in)[0];
  EXPECT_TRUE(
      throws([&] { backward(sum(product)); }, ErrorKind::autograd, {"my_product has no gradient"}));
  // A pass that does not need to go through it is no error.
  EXPECT_TRUE(has_values(grad({sum(square(product))}, {product})[0], {6, 20}));
}

TEST(CustomOp, IsDifferentiatedThroughItsDefinition) {
  EXPECT_TRUE(check(DefinedProduct(), 3));
  const Tensor x = inputs()[0];
  EXPECT_TRUE(has_values(backward(sum(apply(DefinedProduct(), {x, x})[0]))[x], {2, 4}));
}

TEST(CustomOp, MayGiveNoGradientForAnInput) {
  const ProductWithRule op([](const Backward& context) { return Tensors{right_rule(context)[0]}; });
  const Tensors in = inputs();
  const Gradients grads = backward(sum(apply(op, in)[0]));
  EXPECT_TRUE(has_values(grads[in[0]], {3, 5}));
  EXPECT_TRUE(has_values(grads[in[1]], {0, 0}));
}

TEST(CustomOp, IsToldOfAGradientOfTheWrongShape) {
  const ProductWithRule op([](const Backward& context) { return Tensors{sum(context.grads[0])}; });
  EXPECT_TRUE(throws([&] { backward(sum(apply(op, inputs())[0])); }, ErrorKind::autograd,
                     {"my_product", "f64[]", "f64[2]"}));
}

TEST(Gradcheck, PassesARightRuleAndPointsAtAWrongOne) {
  EXPECT_TRUE(check(ProductWithRule(right_rule), 2));
  const ProductWithRule wrong(
      [](const Backward& context) { return Tensors{right_rule(context)[0], context.grads[0]}; });
  EXPECT_TRUE(throws([&] { check(wrong, 1); }, ErrorKind::autograd, {"element 1 of input 1 is 1"}));
}

TEST(Gradcheck, FindsARuleThatIsRightOnlyOnce) {
  const ProductWithRule op([](const Backward& context) {
    return Tensors{context.grads[0] * context.in[1].detach(), right_rule(context)[1]};
  });
  EXPECT_TRUE(check(op, 1));
  EXPECT_TRUE(throws([&] { check(op, 2); }, ErrorKind::autograd, {"at order 2"}));
}

TEST(Gradcheck, NeedsTrackedF64Inputs) {
  const auto first = [](const Tensors& in) { return exp(in[0]); };
  EXPECT_TRUE(throws([&] { gradcheck(first, {ones({1})}); }, ErrorKind::argument, {"no input"}));
  EXPECT_TRUE(
      throws([&] { gradcheck(first, {ones({1}).requires_grad_()}); }, ErrorKind::dtype, {"f64"}));
}

}  // namespace
}  // namespace weft::custom_op_test
