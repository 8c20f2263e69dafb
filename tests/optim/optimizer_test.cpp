#include <cmath>

#include <weft/weft.h>

#include "core/tensor_impl.h"
#include "dispatch/recorder.h"
#include "support/expect.h"
#include "support/names.h"

namespace weft::test::optimizer_test {
namespace {

/// A textbook update of one number: the new parameter from the old one, its gradient and the step.
using Reference = std::function<double(double p, double g, int step)>;

Reference naive(const optim::SGDOptions& o) {
  return [o, buffer = 0.0](double p, double g, int step) mutable {
    g += o.weight_decay * p;
    if (o.momentum == 0) return p - o.lr * g;
    buffer = step == 1 ? g : o.momentum * buffer + (1 - o.dampening) * g;
    return p - o.lr * (o.nesterov ? g + o.momentum * buffer : buffer);
  };
}

template <class Options>
Reference naive(const Options& o) {
  return [o, m = 0.0, v = 0.0, peak = 0.0](double p, double g, int step) mutable {
    if constexpr (std::same_as<Options, optim::AdamWOptions>) {
      p *= 1 - o.lr * o.weight_decay;
    } else {
      g += o.weight_decay * p;
    }
    m = o.betas[0] * m + (1 - o.betas[0]) * g;
    v = o.betas[1] * v + (1 - o.betas[1]) * g * g;
    peak = o.amsgrad ? std::max(peak, v) : v;
    const double unbiased_m = m / (1 - std::pow(o.betas[0], step));
    const double unbiased_v = peak / (1 - std::pow(o.betas[1], step));
    return p - o.lr * unbiased_m / (std::sqrt(unbiased_v) + o.eps);
  };
}

Reference naive(const optim::RMSpropOptions& o) {
  return [o, v = 0.0, m = 0.0, buffer = 0.0](double p, double g, int) mutable {
    g += o.weight_decay * p;
    v = o.alpha * v + (1 - o.alpha) * g * g;
    if (o.centered) m = o.alpha * m + (1 - o.alpha) * g;
    buffer = o.momentum * buffer + g / (std::sqrt(v - m * m) + o.eps);
    return p - o.lr * buffer;
  };
}

Gradients gradient_of(const Tensor& parameter, const Tensor& gradient) {
  Gradients gradients;
  gradients.set(parameter, gradient);
  return gradients;
}

Tensor parameter_of(double value, DType dtype = DType::f32) {
  return full({1}, value, {.dtype = dtype, .requires_grad = true});
}

template <class Optimizer, class Options>
void expect_textbook_steps(const Options& options) {
  manual_seed(1);
  for (const DType dtype : {DType::f32, DType::f64}) {
    const Tensor p = randn({5, 7}, {.dtype = dtype}).transpose(0, 1).requires_grad_();
    const Optimizer optimizer({p}, options);
    std::vector<double> expected = p.to_vector<double>();
    std::vector<Reference> references(expected.size(), naive(options));
    for (int step = 1; step <= 12; ++step) {
      const Tensor gradient = randn_like(p);
      optimizer.step(gradient_of(p, gradient));
      const std::vector<double> g = gradient.to_vector<double>();
      for (std::size_t i = 0; i < g.size(); ++i) {
        expected[i] = references[i](expected[i], g[i], step);
      }
    }
    const double tolerance = dtype == DType::f32 ? 1e-5 : 1e-12;
    EXPECT_TRUE(has_values(p, expected, {tolerance, tolerance})) << dtype;
  }
}

TEST(SGD, FollowsTheTextbook) {
  for (const optim::SGDOptions& options : {
           optim::SGDOptions{.lr = 0.1},
           {.lr = 0.1, .dampening = 0.5, .weight_decay = 0.1},
           {.lr = 0.1, .momentum = 0.9, .dampening = 0.3, .weight_decay = 0.1},
           {.lr = 0.1, .momentum = 0.8, .weight_decay = 0.1, .nesterov = true},
       }) {
    expect_textbook_steps<optim::SGD>(options);
  }
}

TEST(Adam, FollowsTheTextbook) {
  for (const optim::AdamOptions& options : {
           optim::AdamOptions{.lr = 0.1},
           {.lr = 0.1, .betas = {0, 0}, .eps = 0.1},
           {.lr = 0.1, .betas = {0.8, 0.5}, .weight_decay = 0.2, .amsgrad = true},
       }) {
    expect_textbook_steps<optim::Adam>(options);
  }
}

TEST(AdamW, FollowsTheTextbook) {
  expect_textbook_steps<optim::AdamW>(optim::AdamWOptions{.lr = 0.1});
  expect_textbook_steps<optim::AdamW>(
      optim::AdamWOptions{.lr = 0.1, .betas = {0.8, 0.5}, .weight_decay = 0.2, .amsgrad = true});
}

TEST(RMSprop, FollowsTheTextbook) {
  for (const optim::RMSpropOptions& options : {
           optim::RMSpropOptions{},
           {.alpha = 0.9, .eps = 0.1, .centered = true},
           {.weight_decay = 0.1, .momentum = 0.9},
           {.weight_decay = 0.1, .momentum = 0.5, .centered = true},
       }) {
    expect_textbook_steps<optim::RMSprop>(options);
  }
}

TEST(Optimizer, GroupsHaveTheirOwnOptionsAndRates) {
  const Tensor a = parameter_of(1);
  const Tensor b = parameter_of(1, DType::f64);
  const Tensor c = parameter_of(1);
  const optim::SGD sgd({a, b}, {.lr = 0.5});
  sgd.add_group({c}, {.lr = 1, .weight_decay = 1});
  sgd.set_lr(0.25, 0);
  sgd.step(backward(sum(a + b.to(DType::f32) + c)));
  EXPECT_EQ(a.item(), 0.75);
  EXPECT_EQ(b.item(), 0.75);
  EXPECT_EQ(c.item(), -1);
  EXPECT_EQ(sgd.lr(1), 1);
}

TEST(Optimizer, PassesOverAParameterWithoutAGradient) {
  const nn::Linear layer(tensor({{1.0}}), tensor({1.0}));
  const optim::AdamW adam(layer.parameters(), {.lr = 0.5});
  adam.step(backward(sum(layer.weight)));
  EXPECT_EQ(layer.bias.item(), 1);
  EXPECT_EQ(adam.state_dict(layer).at("state.bias.step").item(), 0);
  EXPECT_EQ(adam.state_dict(layer).at("state.weight.step").item(), 1);
}

TEST(Optimizer, SixteenBitParametersKeepF32State) {
  for (const DType dtype : {DType::f16, DType::bf16}) {
    const nn::Linear layer(ones({1, 1}, {.dtype = dtype}));
    const optim::Adam adam(layer.parameters(), {.lr = 0.25});
    // The square of this gradient is far below what f16 holds.
    adam.step(gradient_of(layer.weight, full_like(layer.weight, 0x1p-12)));
    EXPECT_TRUE(matches(layer.weight, full({1, 1}, 0.75, {.dtype = dtype})));
    EXPECT_TRUE(matches(adam.state_dict(layer).at("state.weight.exp_avg_sq"),
                        full({1, 1}, 0x1p-24 / 1000), {.rtol = 1e-6}));
  }
}

TEST(Optimizer, FollowsAModuleThatIsConverted) {
  const nn::Linear layer(tensor({{0.0}}));
  const optim::SGD sgd(layer.parameters(), {.lr = 1, .momentum = 0.5});
  const Gradients early = backward(sum(layer.weight));
  sgd.step(early);
  layer.to(DType::f64);
  EXPECT_TRUE(throws([&] { sgd.step(early); }, ErrorKind::argument, {"has become f64"}));
  sgd.step(backward(sum(layer.weight)));
  EXPECT_EQ(layer.weight.item(), -2.5);
}

TEST(Optimizer, StateGoesByNameAndNotByPosition) {
  const nn::Linear first(tensor({{0.0}}), tensor({0.0}));
  const optim::SGD saved(first.parameters(), {.lr = 1, .momentum = 0.5});
  saved.step(backward(sum(first(tensor({4.0})))));
  EXPECT_EQ(
      names_of(saved.state_dict(first)),
      (Names{"groups.0.lr", "groups.0.momentum", "state.weight.step",
             "state.weight.momentum_buffer", "state.bias.step", "state.bias.momentum_buffer"}));

  const nn::Linear second(tensor({{0.0}}), tensor({0.0}));
  const optim::SGD loaded({second.bias, second.weight}, {.lr = 9, .momentum = 0.9});
  loaded.load_state_dict(second, saved.state_dict(first));
  loaded.step(backward(sum(second(tensor({4.0})))));
  EXPECT_EQ(second.weight.item(), -6);
  EXPECT_EQ(second.bias.item(), -1.5);
  EXPECT_TRUE(throws([&] { saved.state_dict(second); }, ErrorKind::argument, {"of the model"}));
}

TEST(Optimizer, TakesAUsersRule) {
  const Tensor p = parameter_of(1);
  const optim::Optimizer signs;
  signs.add_group({p}, {.lr = 0.25, .update = [](const optim::Update& u) {
                          u.parameter.sub_(u.lr * sign(u.gradient));
                        }});
  signs.step(backward(sum(p * 100)));
  EXPECT_EQ(p.item(), 0.75);
}

TEST(Optimizer, RefusesMistakes) {
  const Tensor p = parameter_of(1);
  const auto refused = [](const std::function<void()>& call, std::string_view cause) {
    return throws(call, ErrorKind::argument, {cause});
  };
  EXPECT_TRUE(refused([] { optim::SGD(Tensors{}); }, "SGD: the list of parameters is empty"));
  EXPECT_TRUE(refused([&] { optim::SGD({p, p}, {}); }, "twice"));
  EXPECT_TRUE(refused([&] { optim::SGD({p}, {.lr = -1}); }, "lr"));
  EXPECT_TRUE(refused([&] { optim::SGD({p}, {.nesterov = true}); }, "nesterov"));
  EXPECT_TRUE(refused([&] { optim::Adam({p}, {.betas = {0.9, 1}}); }, "Adam: betas[1]"));
  EXPECT_TRUE(refused([&] { optim::AdamW({p}, {.eps = NAN}); }, "AdamW: eps"));
  EXPECT_TRUE(refused([&] { optim::RMSprop({p}, {.momentum = -1}); }, "RMSprop: momentum"));
  EXPECT_TRUE(throws([&] { optim::SGD({p * 2}, {}); }, ErrorKind::autograd, {"leaf"}));

  const optim::SGD sgd({p}, {});
  EXPECT_TRUE(refused([&] { sgd.add_group({p}, {}); }, "twice"));
  EXPECT_TRUE(refused([&] { sgd.set_momentum(0.5); }, "without momentum"));
  EXPECT_TRUE(throws([&] { sgd.lr(1); }, ErrorKind::index, {"group 1"}));
  EXPECT_TRUE(throws([&] { sgd.step(backward(sum(parameter_of(2)))); }, ErrorKind::autograd,
                     {"belongs to a parameter"}));
}

TEST(Optimizer, StepsUnderARecorderWithOneKernelPerParameter) {
  struct Writes : Recorder {
    void record(std::shared_ptr<const Op> op, const Tensors& in, const Tensors&) override {
      if (op->traits().writes.contains(0) && in[0].dim() == 2) ops.emplace_back(op->name());
    }
    Names ops;
  };
  const Tensor p = placeholder({DType::f32, {3, 4}}).requires_grad_();
  const std::vector<optim::Optimizer> optimizers = {
      optim::SGD({p}, {.momentum = 0.9}), optim::AdamW({p}, {.amsgrad = true}),
      optim::RMSprop({p}, {.momentum = 0.9, .centered = true})};

  Writes writes;
  const Recording recording(writes);
  Gradients gradients = gradient_of(p, placeholder(p.spec()));
  optim::clip_grad_norm_(gradients, 1);
  optim::clip_grad_value_(gradients, 1);
  for (const optim::Optimizer& optimizer : optimizers) optimizer.step(gradients);
  EXPECT_EQ(writes.ops, (Names{"sgd", "adam", "rmsprop"}));
  EXPECT_TRUE(throws([&] { optimizers[0].set_lr(1); }, ErrorKind::trace, {"freeze"}));
}

TEST(Clipping, ByNormScalesAllGradientsAlike) {
  const Tensor a = parameter_of(0);
  const Tensor b = parameter_of(0, DType::f16);
  // The joint norm, 75,000, is past f16's range.
  const Gradients original =
      gradient_of(a, full_like(a, 45'000)) + gradient_of(b, full_like(b, -60'000));
  Gradients gradients = original;
  EXPECT_TRUE(has_values(optim::clip_grad_norm_(gradients, 5), {75'000}, {.rtol = 1e-6}));
  EXPECT_TRUE(has_values(gradients[a], {3}, {.rtol = 1e-6}));
  EXPECT_TRUE(has_values(gradients[b], {-4}));
  EXPECT_EQ(original[a].item(), 45'000);

  EXPECT_EQ(optim::clip_grad_norm_(gradients, 10, {.norm_type = INFINITY}).item(), 4);
  EXPECT_EQ(gradients[b].item(), -4);
  Gradients none;
  EXPECT_EQ(optim::clip_grad_norm_(none, 1).item(), 0);
  EXPECT_TRUE(throws([&] { optim::clip_grad_norm_(none, -1); }, ErrorKind::argument, {"max_norm"}));
}

TEST(Clipping, ByValueLimitsEachElement) {
  const Tensor p = zeros({3}, {.requires_grad = true});
  Gradients gradients = gradient_of(p, tensor({-5.0, 0.5, 5.0}));
  optim::clip_grad_value_(gradients, 2);
  EXPECT_TRUE(has_values(gradients[p], {-2, 0.5, 2}));
}

TEST(Accumulation, MicroBatchesMakeTheStepOfTheWholeBatch) {
  const nn::Linear layer(tensor({{1.0}}));
  Gradients total;
  for (const Tensor& x : tensor({{1.0}, {2.0}, {3.0}, {4.0}}).chunk(2)) {
    total += backward(mean(square(layer(x))));
  }
  optim::SGD(layer.parameters(), {.lr = 1}).step(total / 2);
  EXPECT_EQ(layer.weight.item(), 1 - 2 * (1 + 4 + 9 + 16) / 4.0);
}

}  // namespace
}  // namespace weft::test::optimizer_test
