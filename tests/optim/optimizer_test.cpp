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

using MakeOptimizer = std::function<optim::Optimizer(const Tensors&)>;

optim::Optimizer users_sgd(const Tensors& parameters) {
  const optim::Optimizer made;
  made.add_group(parameters, {.lr = 1e-4, .state = {"sum"}, .update = [](const optim::Update& u) {
                                u.state[0].add_(u.gradient);
                                u.parameter.sub_(u.lr * u.gradient);
                              }});
  return made;
}

/// One for each kernel, and a user's rule. No step of theirs is large enough to change a 16-bit 1.
std::vector<MakeOptimizer> slow_optimizers() {
  using P = const Tensors&;
  return {[](P p) { return optim::SGD(p, {.lr = 1e-4}); },
          [](P p) { return optim::SGD(p, {.lr = 1e-4, .momentum = 0.5}); },
          [](P p) { return optim::SGD(p, {.lr = 1e-4, .momentum = 0.5, .nesterov = true}); },
          [](P p) { return optim::Adam(p, {.lr = 1e-4, .amsgrad = true}); },
          [](P p) { return optim::AdamW(p, {.lr = 1e-4}); },
          [](P p) { return optim::RMSprop(p, {.lr = 1e-4, .alpha = 0.5}); },
          [](P p) { return optim::RMSprop(p, {.lr = 1e-4, .alpha = 0.5, .momentum = 0.5}); },
          users_sgd};
}

TEST(Optimizer, SixteenBitParametersAreTheRoundingOfF32Ones) {
  for (const MakeOptimizer& make : slow_optimizers()) {
    for (const DType dtype : {DType::f16, DType::bf16}) {
      for (const bool compiles : {false, true}) {
        const Tensor wide = tensor({1.0, -2.0, 0.0, 0.75}).requires_grad_();
        const Tensor narrow = wide.detach().to(dtype).requires_grad_();
        const optim::Optimizer both = make({wide, narrow});
        const auto learn = [&] { both.step(backward(sum(wide + narrow.to(DType::f32)))); };
        const auto planned = compile(learn);
        for (int step = 0; step < 50; ++step) compiles ? void(planned()) : learn();
        EXPECT_LT(wide(0).item(), 0.996);
        EXPECT_TRUE(matches(narrow.detach(), wide.detach().to(dtype))) << dtype << compiles;
      }
    }
  }
}

TEST(Optimizer, MasterWeightsFollowAParameterThatIsWritten) {
  for (const DType dtype : {DType::f16, DType::bf16}) {
    for (const bool compiles : {false, true}) {
      const nn::Linear layer(tensor({{1.0, double{INFINITY}, double{NAN}}}));
      const optim::SGD sgd(layer.parameters(), {.lr = 0x1p-14});
      layer.to(dtype);
      const auto learn = [&] { sgd.step(gradient_of(layer.weight, ones_like(layer.weight))); };
      const auto planned = compile(learn);
      const auto master_after_step = [&] {
        compiles ? void(planned()) : learn();
        return sgd.state_dict(layer).at("master_weights.weight") + 0x1p-14;
      };
      master_after_step();
      layer.weight.detach()(0, Slice{1}).fill_(3);
      EXPECT_TRUE(has_values(master_after_step(), {1 - 0x1p-14, 3, 3}));
      // The nearest 16-bit number below 1 counts as another value too.
      const double below = dtype == DType::f16 ? 1 - 0x1p-11 : 1 - 0x1p-8;
      layer.load_state_dict({{"weight", tensor({{below, 0.0, -5.0}})}});
      EXPECT_TRUE(has_values(master_after_step(), {below, 0, -5}));
    }
  }
}

/// Layers of several sizes and dtypes, with an optimizer and a loss scaler.
struct ScaledRun {
  explicit ScaledRun(const MakeOptimizer& make) : optimizer(make(net.parameters())) {
    net[1].to(DType::bf16);
    for (const Tensor& p : net.parameters()) gradients.set(p, ones_like(p));
    scaler.step(optimizer, gradients);
  }

  Tensor all_state() const {
    Tensors parts;
    for (const StateDict& state :
         {net.state_dict(), optimizer.state_dict(net), scaler.state_dict()}) {
      for (const auto& entry : state) parts.push_back(entry.second.to(DType::f64).flatten());
    }
    return cat(parts);
  }

  nn::Sequential net{nn::Linear(2, 2), nn::Linear(8, 8), nn::Linear(32, 32)};
  optim::Optimizer optimizer;
  optim::LossScaler scaler{{.init_scale = 2}};
  Gradients gradients;
};

TEST(Optimizer, ASkippedStepChangesNothing) {
  for (const MakeOptimizer& make : slow_optimizers()) {
    const ScaledRun run(make);
    const Tensor before = run.all_state();
    const auto step = [&](const Tensor& skip) {
      run.optimizer.step_unless(skip, run.gradients * NAN);
    };
    step(tensor(true));
    compile(step)(tensor(true));
    EXPECT_TRUE(matches(run.all_state(), before));
  }
}

TEST(Optimizer, AStepThatRunsOutOfMemoryChangesNothing) {
  for (const MakeOptimizer& make : slow_optimizers()) {
    for (const bool scales : {false, true}) {
      const ScaledRun run(make);
      const Tensor before = run.all_state();
      for (std::int64_t room = 0;; room += 1 + room / 8) {
        memory::set_budget(memory::statistics().live_bytes + room);
        bool has_stepped = false;
        try {
          scales ? void(run.scaler.step(run.optimizer, run.gradients))
                 : run.optimizer.step(run.gradients);
          has_stepped = true;
        } catch (const Error& error) {
          EXPECT_EQ(error.kind(), ErrorKind::out_of_memory);
        }
        memory::set_budget({});
        ASSERT_EQ(equal(run.all_state(), before), !has_stepped) << room;
        if (has_stepped) break;
      }
    }
  }
}

TEST(Optimizer, ARuleThatThrowsChangesNothing) {
  int calls_left = -1;
  const ScaledRun run([&](const Tensors& p) {
    const optim::Optimizer mixed = optim::Adam({p[0], p[1]}, {});
    const auto update = [&](const optim::Update& u) {
      u.parameter.add_(1);
      u.state[0].add_(1);
      if (--calls_left == 0) throw Error(ErrorKind::argument, "the last call");
    };
    mixed.add_group({p[2], p[3], p[4], p[5]}, {.state = {"count"}, .update = update});
    return mixed;
  });
  const Tensor before = run.all_state();
  for (const int calls : {1, 4}) {
    calls_left = calls;
    EXPECT_TRUE(throws([&] { run.optimizer.step(run.gradients); }, ErrorKind::argument, {"last"}));
    calls_left = calls;
    EXPECT_TRUE(throws([&] { run.scaler.step(run.optimizer, run.gradients); }, ErrorKind::argument,
                       {"last"}));
    EXPECT_TRUE(matches(run.all_state(), before));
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
