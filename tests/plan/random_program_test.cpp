// Seeded random programs give the same compiled as eager: results, writes and gradients.

#include "plan/random_program.h"

#include "plan/fixture.h"

namespace weft::test::random_program_test {
namespace {

constexpr std::int64_t side = 32;
constexpr Tolerance accumulated = {.rtol = 1e-3, .atol = 1e-4};

Tensors joined(Tensors first, const Tensors& second) {
  first.append(second);
  return first;
}

/// The tensors of one run. Those of one seed have the same values, in memory of their own.
struct World {
  World(unsigned seed, Device device, std::int64_t rows = side) {
    const Generator generator(seed);
    const auto noise = [&](const Shape& shape) {
      return randn(shape, {.generator = generator}).to(device);
    };
    weights = {noise({side, side}), noise({1, side})};
    const Tensor base = noise({rows + 1, side});
    const Tensor first = base.narrow(0, 0, rows);
    // The second input is separate, transposed, the first again, overlapping it, or a weight.
    const Tensors seconds = {noise({rows, side}), noise({side, rows}).transpose(0, 1), first,
                             base.narrow(0, 1, rows), weights[0].narrow(0, 0, rows)};
    inputs = {first, seconds[seed % seconds.size()]};
  }

  Tensors all() const { return joined(weights, inputs); }

  /// The program as a function of the inputs, which captures the weights.
  auto bind(const RandomProgram& program) const {
    return [this, &program](const Tensors& in) { return program(joined(weights, in)); };
  }

  Tensors weights;
  Tensors inputs;
};

void expect_same(const Tensors& actual, const Tensors& expected, const char* what) {
  ASSERT_EQ(actual.size(), expected.size());
  for (std::size_t i = 0; i < actual.size(); ++i) {
    EXPECT_TRUE(matches(actual[i].detach(), expected[i].detach(), accumulated)) << what << ' ' << i;
  }
}

class RandomPrograms : public OnDevice {
 protected:
  /// A GPU must compile each program's kernels, so it gets fewer.
  static void for_each_seed(bool may_write, std::int64_t rows,
                            const std::function<void(unsigned, const RandomProgram&)>& check) {
    const unsigned count = device().is_cpu() ? 600 : 6;
    for (unsigned seed = 0; seed < count && !HasFailure(); ++seed) {
      std::mt19937 random(seed);
      const RandomProgram program(random, World(seed, Device(), rows).all(), may_write);
      SCOPED_TRACE("seed " + std::to_string(seed) + "\n" + program.text());
      try {
        check(seed, program);
      } catch (const Error& error) {
        ADD_FAILURE() << error.what();
      }
    }
  }
};

TEST_P(RandomPrograms, GiveTheEagerResultsAndWrites) {
  for_each_seed(true, side, [](unsigned seed, const RandomProgram& program) {
    const World eager(seed, device());
    const World planned(seed, device());
    const auto compiled = compile(planned.bind(program));
    for (int call = 0; call < 3; ++call) {
      expect_same(compiled(planned.inputs), eager.bind(program)(eager.inputs), "result");
      expect_same(planned.all(), eager.all(), "operand");
      if (call == 1) {
        for (const World* world : {&eager, &planned}) world->weights[0].mul_(-0.5);
      }
    }
  });
}

TEST_P(RandomPrograms, GiveTheEagerGradients) {
  for_each_seed(false, side, [](unsigned seed, const RandomProgram& program) {
    const World world(seed, device());
    const Tensors leaves = {world.weights[0], world.weights[1], world.inputs[0]};
    for (const Tensor& leaf : leaves) leaf.requires_grad_();
    const auto gradients_of = [&](const Tensors& results, const Tensors& of) {
      Tensor loss = zeros({}, {.device = device()});
      for (const Tensor& each : joined(results, of)) loss = loss + sum(sin(each));
      return grad({loss}, of);
    };
    const auto function = world.bind(program);
    const Tensors expected = gradients_of(function(world.inputs), leaves);
    expect_same(gradients_of(compile(function)(world.inputs), leaves), expected, "outer gradient");

    const auto whole = [&](const Tensors& in) {
      return gradients_of(function(in), {leaves[0], leaves[1], in[0]});
    };
    expect_same(compile(whole)(world.inputs), expected, "inner gradient");
  });
}

TEST_P(RandomPrograms, GiveTheEagerGradientsFromSomeOfTheirResults) {
  for_each_seed(false, side, [](unsigned seed, const RandomProgram& program) {
    const World world(seed, device());
    const Tensors leaves = {world.weights[0], world.weights[1], world.inputs[0]};
    for (const Tensor& leaf : leaves) leaf.requires_grad_();
    const unsigned used = 1 + seed % 6;  // A bit for each of the three results.
    const auto gradients_of = [&](const Tensors& results) {
      Tensor loss = zeros({}, {.device = device()});
      for (std::size_t i = 0; i < results.size(); ++i) {
        if ((used >> i & 1) != 0) loss = loss + sum(sin(results[i]));
      }
      return grad({loss}, leaves, {.allow_unused = true});
    };
    const auto function = world.bind(program);
    const Tensors expected = gradients_of(function(world.inputs));
    const Tensors actual = gradients_of(compile(function)(world.inputs));
    for (std::size_t i = 0; i < leaves.size(); ++i) {
      ASSERT_EQ(actual[i].defined(), expected[i].defined()) << i;
      EXPECT_TRUE(!actual[i].defined() || matches(actual[i], expected[i], accumulated)) << i;
    }
  });
}

TEST_P(RandomPrograms, GiveTheEagerResultsAlongAVaryingAxis) {
  constexpr std::int64_t rows = 11;
  for_each_seed(true, rows, [](unsigned seed, const RandomProgram& program) {
    const World eager(seed, device(), rows);
    const World planned(seed, device(), rows);
    const Tensors expected = eager.bind(program)(eager.inputs);
    VaryingAxis axis{.name = "rows", .inputs = {{0, 0}, {1, 0}}};
    for (std::size_t i = 0; i < expected.size(); ++i) {
      if (expected[i].size(0) == rows) axis.outputs.push_back({i, 0});
    }
    expect_same(compile(planned.bind(program), {.axes = {axis}})(planned.inputs), expected,
                "result");
    expect_same(planned.all(), eager.all(), "operand");
  });
}

INSTANTIATE_TEST_SUITE_P(Devices, RandomPrograms, each_device());

}  // namespace
}  // namespace weft::test::random_program_test
