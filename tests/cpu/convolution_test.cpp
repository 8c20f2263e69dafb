#include "cpu/convolution/convolution.h"

#include <gtest/gtest.h>

#include <limits>
#include <string>

#include "cpu/convolution/winograd.h"
#include "cpu/convolution/winograd_rows.h"
#include "host_array.h"
#include "thread_count.h"

namespace weft::test::convolution_test {
namespace {

using cpu::ConvAxis;
using cpu::Convolution;

ConvAxis axis(int64_t input, int64_t kernel, int64_t stride = 1, int64_t padding = 0,
              int64_t dilation = 1) {
  const int64_t output = (input + 2 * padding - dilation * (kernel - 1) - 1) / stride + 1;
  return {input, output, kernel, stride, padding, dilation};
}

std::string describe(const Convolution& conv) {
  std::string text;
  for (const int64_t size : {conv.batch, conv.groups, conv.in_channels, conv.out_channels}) {
    text += std::to_string(size) + " ";
  }
  for (const ConvAxis& a : {conv.y, conv.x}) {
    text += "|";
    for (const int64_t size : {a.input, a.kernel, a.stride, a.padding, a.dilation}) {
      text += " " + std::to_string(size);
    }
  }
  return text;
}

/// Calls `visit(input, weight, output)` with the positions of every product in the convolution.
template <class Visit>
void for_each_product(const Convolution& conv, const Visit& visit) {
  for (int64_t plane = 0; plane < conv.batch * conv.groups * conv.out_channels; ++plane) {
    const int64_t filter = plane % (conv.groups * conv.out_channels);
    for (int64_t term = 0; term < conv.in_channels * conv.taps(); ++term) {
      const int64_t source = plane / conv.out_channels * conv.in_channels + term / conv.taps();
      const int64_t top = term % conv.taps() / conv.x.kernel * conv.y.dilation - conv.y.padding;
      const int64_t left = term % conv.x.kernel * conv.x.dilation - conv.x.padding;
      for (int64_t i = 0; i < conv.y.output; ++i) {
        for (int64_t j = 0; j < conv.x.output; ++j) {
          const int64_t y = top + i * conv.y.stride;
          const int64_t x = left + j * conv.x.stride;
          if (y < 0 || y >= conv.y.input || x < 0 || x >= conv.x.input) continue;
          visit((source * conv.y.input + y) * conv.x.input + x,
                filter * conv.in_channels * conv.taps() + term,
                (plane * conv.y.output + i) * conv.x.output + j);
        }
      }
    }
  }
}

/// Each of the three tensors is computed from the other two.
template <class Array>
struct Three {
  Array input;
  Array weight;
  Array output;
};

template <class T>
struct Problem {
  static HostArray random(int64_t count, int seed) {
    return HostArray::random(dtype_of<T>, count, seed);
  }

  explicit Problem(const Convolution& sizes)
      : conv(sizes),
        given{random(conv.batch * conv.groups * conv.in_channels * conv.input_pixels(), 1),
              random(conv.groups * conv.out_channels * conv.in_channels * conv.taps(), 2),
              random(conv.batch * conv.groups * conv.out_channels * conv.output_pixels(), 3)},
        input_bias(random(conv.groups * conv.in_channels, 4)),
        output_bias(random(conv.groups * conv.out_channels, 5)) {}

  Three<HostArray> compute() {
    Three<HostArray> result{{dtype_of<T>, given.input.size()},
                            {dtype_of<T>, given.weight.size()},
                            {dtype_of<T>, given.output.size()}};
    const T* input = given.input.data<T>();
    const T* weight = given.weight.data<T>();
    const T* output = given.output.data<T>();
    cpu::convolve<T>(conv, input, weight, output_bias.data<T>(), result.output.data<T>());
    cpu::convolve_transposed<T>(conv, output, weight, input_bias.data<T>(), result.input.data<T>());
    cpu::convolve_for_weight<T>(conv, input, output, result.weight.data<T>());
    return result;
  }

  Three<std::vector<double>> reference() const {
    const auto spread = [](const HostArray& bias, int64_t pixels, int64_t count) {
      const std::vector<double> values = bias.values();
      std::vector<double> planes(count);
      for (int64_t i = 0; i < count; ++i) planes[i] = values[i / pixels % bias.size()];
      return planes;
    };
    Three<std::vector<double>> sums{spread(input_bias, conv.input_pixels(), given.input.size()),
                                    std::vector<double>(given.weight.size()),
                                    spread(output_bias, conv.output_pixels(), given.output.size())};
    const std::vector<double> input = given.input.values();
    const std::vector<double> weight = given.weight.values();
    const std::vector<double> output = given.output.values();
    for_each_product(conv, [&](int64_t i, int64_t w, int64_t o) {
      sums.output[o] += input[i] * weight[w];
      sums.input[i] += output[o] * weight[w];
      sums.weight[w] += input[i] * output[o];
    });
    return sums;
  }

  void expect_right(double growth = 1) {
    const Three<HostArray> actual = compute();
    const Three<std::vector<double>> expected = reference();
    const auto roundings = [&](int64_t terms) { return growth * roundings_of_sum(terms); };
    SCOPED_TRACE(describe(conv));
    EXPECT_TRUE(actual.output.is_near(expected.output, roundings(conv.in_channels * conv.taps())));
    EXPECT_TRUE(actual.input.is_near(expected.input, roundings(conv.out_channels * conv.taps())));
    EXPECT_TRUE(
        actual.weight.is_near(expected.weight, roundings(conv.batch * conv.output_pixels())));
  }

  Convolution conv;
  Three<HostArray> given;
  HostArray input_bias;
  HostArray output_bias;
};

void expect_right(std::initializer_list<Convolution> convolutions) {
  for (const Convolution& conv : convolutions) {
    Problem<float>(conv).expect_right();
    Problem<double>(conv).expect_right();
  }
}

/// Winograd's transforms scale terms up before they cancel, which costs about a bit.
constexpr double winograd_growth = 2;

TEST(Convolution, TakesEverySmallGeometryAlongEitherAxis) {
  for (const int64_t kernel : {1, 2, 3, 5}) {
    for (const int64_t stride : {1, 2, 3, 4}) {
      for (const int64_t dilation : {1, 2, 3}) {
        for (const int64_t padding : {0, 1, 6}) {
          const ConvAxis varied = axis(13 + 2 * stride, kernel, stride, padding, dilation);
          expect_right({{2, 1, 2, 5, varied, axis(5, 2)}, {1, 2, 4, 2, axis(4, 3, 2, 1), varied}});
        }
      }
    }
  }
}

TEST(Convolution, TakesEveryWidthOfARow) {
  for (int64_t width = 1; width <= 70; ++width) {
    expect_right({{1, 1, 2, 4, axis(3, 2), axis(width, 3, 1, 1)},
                  {1, 2, 1, 1, axis(3, 2), axis(width, 3, 2, 1)}});
  }
}

TEST(Convolution, CrossesBlocksOfChannelsAndOfPixels) {
  expect_right({{1, 1, 50, 7, axis(31, 3, 2, 1), axis(45, 3, 2, 1)},
                {2, 1, 3, 140, axis(9, 2), axis(8, 2)},
                {3, 2, 1, 5, axis(50, 3, 1, 1), axis(47, 3, 1, 1)},
                {1, 1, 2, 4, axis(3, 2), axis(2300, 3)},
                {1, 1, 2, 6, axis(30, 21), axis(25, 21, 1, 2)}});
}

TEST(Convolution, RunsAlongOneAxis) {
  expect_right({{2, 1, 9, 14, {}, axis(2500, 3, 1, 1)},
                {1, 3, 1, 1, {}, axis(5000, 4, 1, 3)},
                {1, 1, 1, 8, {}, axis(3000, 512, 160, 256)}});
}

TEST(Convolution, MultipliesPointwiseOnesInPlace) {
  expect_right({{2, 1, 430, 13, axis(9, 1), axis(21, 1)},
                {2, 3, 5, 2, axis(50, 1), axis(43, 1)},
                {3, 1, 20, 20, axis(1, 1), axis(1, 1)}});
}

TEST(Convolution, ComputesDepthwiseOnesDirectly) {
  expect_right({{2, 19, 1, 1, axis(14, 3, 1, 1), axis(14, 3, 1, 1)},
                {1, 3, 1, 2, axis(113, 3, 2, 1), axis(97, 3, 2, 1)},
                {1, 2, 1, 1, axis(7, 7, 1, 3), axis(7, 7, 1, 3)},
                {1, 1, 40, 3, axis(20, 3, 1, 1), axis(20, 3, 1, 1)}});
}

TEST(Convolution, TilesDepthwisePlanesOfAnySizeAndPadding) {
  for (const int64_t kernel : {3, 5, 7}) {
    for (const int64_t width : {9, 16, 23, 50}) {
      for (const int64_t padding : {0, 2, 19}) {
        const ConvAxis down = axis(11 + width % 7, kernel, 1, padding);
        expect_right({{2, 2, 1, 1, down, axis(width, kernel, 1, padding)},
                      {1, 2, 1, 2, down, axis(width, 2, 1, padding, 5)}});
      }
    }
  }
  expect_right({{1, 2, 1, 1, axis(37, 3, 1, 1), axis(600, 3, 1, 1)}});
}

TEST(Convolution, JoinsTheBatchWhenPlanesAreSmall) {
  expect_right({{9, 2, 35, 33, axis(4, 3, 2, 1), axis(5, 3, 2, 1)},
                {5, 1, 40, 50, axis(1, 3, 1, 1), axis(1, 3, 1, 1)},
                {1, 3, 2, 32, {}, axis(30, 4, 3, 2, 2)}});
}

TEST(Convolution, CopiesNothingOfTheGapsInAHugeDilationOrStride) {
  constexpr int64_t far = int64_t{1} << 40;
  expect_right({{1, 1, 2, 4, axis(5, 3, 1, far, far), axis(6, 3, 1, far, far)},
                {1, 1, 2, 2, axis(5, 2, far), axis(6, 2, far, far)}});
}

TEST(Convolution, WinogradCoversAnyImageAndChannelCount) {
  for (const Convolution& conv : {Convolution{2, 1, 16, 17, axis(13, 3, 1, 1), axis(47, 3, 1, 1)},
                                  Convolution{1, 1, 70, 37, axis(9, 3), axis(12, 3, 1, 2)},
                                  Convolution{3, 1, 19, 90, axis(7, 3, 1, 1), axis(6, 3, 1, 7)},
                                  Convolution{9, 1, 18, 16, axis(20, 3, 1, 1), axis(19, 3, 1, 1)},
                                  Convolution{1, 1, 16, 130, axis(36, 3), axis(40, 3)}}) {
    Problem<float> problem(conv);
    HostArray output(DType::f32, problem.given.output.size());
    EXPECT_TRUE(cpu::winograd_convolve(conv, problem.given.input.data<float>(),
                                       problem.given.weight.data<float>(), nullptr,
                                       output.data<float>()));
    problem.expect_right(winograd_growth);
  }
}

TEST(Convolution, WinogradCoversRowsOfAnyLengthAndPadding) {
  for (const Convolution& conv : {Convolution{1, 1, 64, 67, {}, axis(801, 3, 1, 1)},
                                  Convolution{3, 1, 69, 64, {}, axis(262, 4)},
                                  Convolution{1, 1, 64, 65, {}, axis(90, 5, 1, 500)}}) {
    Problem<float> problem(conv);
    HostArray output(DType::f32, problem.given.output.size());
    EXPECT_TRUE(cpu::winograd_convolve_rows(conv, problem.given.input.data<float>(),
                                            problem.given.weight.data<float>(), nullptr,
                                            output.data<float>()));
    problem.expect_right(winograd_growth);
  }
}

TEST(Convolution, AnOutlierOfARowChangesNoOutputBeyondItsWindows) {
  constexpr int64_t length = 770;
  Problem<float> problem({1, 1, 64, 64, {}, axis(length, 3, 1, 1)});
  const std::vector<double> before = problem.compute().output.values();
  for (const float outlier : {1e9F, std::numeric_limits<float>::quiet_NaN()}) {
    problem.given.input.data<float>()[386] = outlier;
    const std::vector<double> after = problem.compute().output.values();
    for (int64_t i = 0; i < std::ssize(after); ++i) {
      if (std::abs(i % length - 386) > 1) {
        ASSERT_NEAR(after[i], before[i], 1e-3) << i;
      }
    }
  }
}

TEST(Convolution, AnInfinityReachesOnlyTheSumsThatItIsATermOf) {
  Problem<float> problem({2, 1, 16, 16, axis(18, 3), axis(18, 3)});
  problem.given.input.data<float>()[100] = std::numeric_limits<float>::infinity();
  problem.expect_right(winograd_growth);
}

TEST(Convolution, GivesTheSameBitsOnAnyNumberOfThreads) {
  for (const Convolution& conv : {Convolution{3, 1, 32, 40, axis(22, 3, 1, 1), axis(30, 3, 1, 1)},
                                  Convolution{1, 1, 70, 90, axis(14, 3, 1, 1), axis(14, 3, 1, 1)},
                                  Convolution{2, 1, 3, 50, axis(90, 7, 2, 3), axis(80, 7, 2, 3)},
                                  Convolution{1, 1, 60, 70, axis(40, 1), axis(41, 1)},
                                  Convolution{1, 1, 64, 70, {}, axis(900, 3, 1, 1)},
                                  Convolution{2, 3, 1, 1, axis(150, 5), axis(140, 5)}}) {
    Problem<float> problem(conv);
    const ThreadCount one(1);
    const Three<HostArray> alone = problem.compute();
    for (const int threads : {2, 5, 64}) {
      const ThreadCount many(threads);
      const Three<HostArray> shared = problem.compute();
      SCOPED_TRACE(describe(conv) + " on " + std::to_string(threads));
      EXPECT_TRUE(shared.output.has_same_bits(alone.output));
      EXPECT_TRUE(shared.input.has_same_bits(alone.input));
      EXPECT_TRUE(shared.weight.has_same_bits(alone.weight));
    }
  }
}

}  // namespace
}  // namespace weft::test::convolution_test
