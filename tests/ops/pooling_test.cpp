#include <algorithm>
#include <cmath>

#include <weft/weft.h>

#include "support/expect.h"

namespace weft::test::pooling_test {
namespace {

struct Case {
  Shape input;  // [planes, height, width]
  int kernel;
  int stride;
  int padding = 0;
  int dilation = 1;
  bool ceil_mode = false;

  /// The windows that fit, and with `ceil_mode` one more if it adds something and starts in time.
  std::int64_t count(int axis) const {
    const std::int64_t padded = input[axis] + padding + padding;
    const auto end = [&](std::int64_t i) { return i * stride + (kernel - 1L) * dilation + 1; };
    std::int64_t windows = 0;
    while (end(windows) <= padded) ++windows;
    const bool overhangs = end(windows - 1) < padded && windows * stride < input[axis] + padding;
    return windows + (ceil_mode && overhangs ? 1 : 0);
  }
  Shape output() const { return {input[0], count(1), count(2)}; }
};

/// The elements of the input in one window, and the window's area within the padded input.
struct Window {
  std::vector<std::int64_t> elements;
  double padded_area = 0;
};

std::vector<Window> windows_of(const Case& c) {
  const Shape out = c.output();
  std::vector<Window> windows(out[0] * out[1] * out[2]);
  for (std::int64_t w = 0; w < std::ssize(windows); ++w) {
    for (std::int64_t tap = 0; tap < std::int64_t{c.kernel} * c.kernel; ++tap) {
      const std::int64_t i =
          w / out[2] % out[1] * c.stride - c.padding + tap / c.kernel * c.dilation;
      const std::int64_t j = w % out[2] * c.stride - c.padding + tap % c.kernel * c.dilation;
      if (i < c.input[1] + c.padding && j < c.input[2] + c.padding) ++windows[w].padded_area;
      if (i < 0 || j < 0 || i >= c.input[1] || j >= c.input[2]) continue;
      windows[w].elements.push_back((w / (out[1] * out[2]) * c.input[1] + i) * c.input[2] + j);
    }
  }
  return windows;
}

std::vector<Case> cases() {
  return {{{50, 28, 28}, 2, 2},
          {{3, 14, 14}, 2, 2},
          {{3, 9, 71}, 2, 2},
          {{4, 6, 5}, 2, 2},
          {{2, 5, 3}, 2, 2},
          {{2, 7, 37}, 2, 2, 0, 1, true},
          {{7, 75, 83}, 3, 2, 1},
          {{2, 11, 40}, 3, 1, 1},
          {{2, 13, 100}, 4, 3, 2, 1, true},
          {{2, 12, 90}, 2, 5},
          {{1, 2, 2}, 3, 2, 0, 1, true},
          {{1, 3, 3000}, 3, 2, 1},
          {{2, 15, 45}, 3, 2, 1, 3, true},
          {{2, 2, 2}, 2, 1, 1, 3}};
}

TEST(MaxPool, MatchesANaiveLoopWithTiesAndNan) {
  manual_seed(1);
  for (const Case& c : cases()) {
    const Tensor special = tensor({NAN, -INFINITY, -INFINITY})(randint(0, 3, c.input));
    const Tensor data = where(rand(c.input) < 0.15, special, round(randn(c.input) * 2));
    const Tensor cotangent = randint(1, 9, c.output());
    const std::vector<double> values = data.to_vector<double>();
    const std::vector<double> incoming = cotangent.to_vector<double>();
    std::vector<double> maxima;
    std::vector<double> gradient(values.size());
    for (const Window& window : windows_of(c)) {
      std::int64_t winner = -1;
      for (const std::int64_t i : window.elements) {
        if (winner < 0 || values[i] > values[winner] || std::isnan(values[i])) winner = i;
      }
      if (winner >= 0) gradient[winner] += incoming[maxima.size()];
      maxima.push_back(winner >= 0 ? values[winner] : -HUGE_VAL);
    }
    for (const DType dtype : {DType::f32, DType::f64, DType::f16}) {
      const Tensor x = data.to(dtype).clone().requires_grad_();
      SCOPED_TRACE(to_string(x.spec()));
      const Tensor y = max_pool2d(x, c.kernel, {c.stride, c.padding, c.dilation, c.ceil_mode});
      ASSERT_EQ(y.shape(), c.output());
      EXPECT_TRUE(has_values(y, maxima));
      EXPECT_TRUE(has_values(grad({y}, {x}, {.grad_outputs = {cotangent.to(dtype)}})[0], gradient));
    }
  }
}

TEST(MaxPool, TakesIntegers) {
  const Tensor x = randint(-100, -1, {2, 9, 50});
  const MaxPoolOptions options{.stride = 2, .padding = 1};
  for (const DType dtype : {DType::i8, DType::i64}) {
    EXPECT_TRUE(matches(max_pool2d(x.to(dtype), 3, options),
                        max_pool2d(x.to(DType::f32), 3, options).to(dtype)));
  }
}

TEST(AvgPool, MatchesANaiveLoop) {
  manual_seed(2);
  for (const Case& c : cases()) {
    if (c.dilation > 1) continue;
    for (const bool count_padding : {false, true}) {
      const Tensor data = randn(c.input);
      const Tensor cotangent = randn(c.output());
      const std::vector<double> values = data.to_vector<double>();
      const std::vector<double> incoming = cotangent.to_vector<double>();
      std::vector<double> means;
      std::vector<double> gradient(values.size());
      for (const Window& window : windows_of(c)) {
        const double area =
            count_padding ? window.padded_area : static_cast<double>(window.elements.size());
        double total = 0;
        for (const std::int64_t i : window.elements) {
          total += values[i];
          gradient[i] += incoming[means.size()] / area;
        }
        means.push_back(total / area);
      }
      for (const DType dtype : {DType::f32, DType::f64}) {
        const Tolerance tolerance{.atol = dtype == DType::f32 ? 1e-6 : 1e-14};
        const Tensor x = data.to(dtype).clone().requires_grad_();
        SCOPED_TRACE(to_string(x.spec()));
        const Tensor y = avg_pool2d(x, c.kernel, {c.stride, c.padding, c.ceil_mode, count_padding});
        EXPECT_TRUE(has_values(y, means, tolerance));
        EXPECT_TRUE(has_values(grad({y}, {x}, {.grad_outputs = {cotangent.to(dtype)}})[0], gradient,
                               tolerance));
      }
    }
  }
}

TEST(AvgPool, KeepsAnInfinityInItsOwnWindow) {
  const Tensor x = ones({20, 40});
  x(0, 0) = INFINITY;
  std::vector<double> expected(400, 1);
  expected[0] = INFINITY;
  EXPECT_TRUE(has_values(avg_pool1d(x, 2), expected));
}

TEST(Pooling, WorksAlongOneAxis) {
  const Tensor x = tensor({{1.0, 5.0, 3.0, 2.0, 8.0}, {4.0, 0.0, 2.0, 7.0, 0.0}});
  EXPECT_TRUE(
      matches(max_pool1d(x, 2, {.ceil_mode = true}), tensor({{5.0, 3.0, 8.0}, {4.0, 7.0, 0.0}})));
  EXPECT_TRUE(matches(avg_pool1d(x.unsqueeze(0), 2), tensor({{{3.0, 2.5}, {2.0, 4.5}}})));
  EXPECT_TRUE(has_values(adaptive_avg_pool1d(x, 2), {3, 13.0 / 3, 2, 3}, {.rtol = 1e-6}));
  EXPECT_TRUE(matches(adaptive_avg_pool1d(x, 1), tensor({{3.8}, {2.6}}), {.rtol = 1e-6}));
}

TEST(AdaptiveAvgPool, IsTheMeanOfEachWindow) {
  const Tensor x = randn({2, 3, 7, 50}, {.dtype = DType::f64});
  const Tensor y = adaptive_avg_pool2d(x, {9, 3});
  for (int i = 0; i < 9; ++i) {
    for (int j = 0; j < 3; ++j) {
      const Tensor window =
          x(ellipsis, Slice{i * 7 / 9, (i * 7 + 15) / 9}, Slice{j * 50 / 3, (j * 50 + 52) / 3});
      EXPECT_TRUE(matches(y(ellipsis, i, j), mean(window, {2, 3}), {.atol = 1e-14}));
    }
  }
}

TEST(Pooling, HasHigherDerivatives) {
  const auto function = [](const Tensors& in) {
    const Tensor maxima = max_pool2d(square(in[0]), {2, 3}, {.stride = 1});
    return square(avg_pool2d(square(maxima), 2, {.padding = 1}));
  };
  const Tensor x = (randperm(20, {.dtype = DType::f64}) / 20).reshape({1, 4, 5}).requires_grad_();
  EXPECT_TRUE(gradcheck(function, {x}, {.order = 3}));
}

TEST(Pooling, TakesAnEmptyBatch) {
  const Tensor x = zeros({0, 3, 4, 4}, {.requires_grad = true});
  const Tensor y = max_pool2d(x, 2) + avg_pool2d(x, 2) + adaptive_avg_pool2d(x, 2);
  EXPECT_EQ(y.shape(), (Shape{0, 3, 2, 2}));
  EXPECT_EQ(backward(sum(y))[x].shape(), x.shape());
}

TEST(Pooling, RefusesBadWindows) {
  const Tensor x = zeros({1, 4, 4});
  EXPECT_TRUE(throws([&] { max_pool2d(x, 5); }, ErrorKind::shape, {"max_pool2d", "larger"}));
  EXPECT_TRUE(throws([&] { max_pool2d(x, 0); }, ErrorKind::argument, {"kernel_size"}));
  EXPECT_TRUE(throws([&] { max_pool2d(x, 2, {.stride = 0}); }, ErrorKind::argument, {"stride"}));
  EXPECT_TRUE(throws([&] { avg_pool2d(x, 3, {.padding = 2}); }, ErrorKind::argument, {"half"}));
  EXPECT_TRUE(
      throws([&] { max_pool2d(x, 3, {.dilation = INT64_MAX}); }, ErrorKind::shape, {"overflows"}));
  EXPECT_TRUE(throws([&] { avg_pool2d(x(0), 2); }, ErrorKind::shape, {"avg_pool2d", "[4, 4]"}));
  EXPECT_TRUE(throws([&] { avg_pool2d(x.to(DType::i32), 2); }, ErrorKind::dtype, {"i32"}));
  EXPECT_TRUE(
      throws([] { adaptive_avg_pool2d(zeros({1, 0, 4}), 2); }, ErrorKind::shape, {"empty"}));
  EXPECT_EQ(max_pool2d(x, 2, {.stride = INT64_MAX}).shape(), (Shape{1, 1, 1}));
}

}  // namespace
}  // namespace weft::test::pooling_test
