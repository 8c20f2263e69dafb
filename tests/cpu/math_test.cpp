// The special functions against the C library's long double ones. CTest runs this on each target.

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <random>

#include <weft/weft.h>

#include "support/expect.h"

namespace weft::math_test {
namespace {

using Exact = long double;

constexpr double most_ulps = 4;

/// Edge values, then bit patterns from all over the type, then the ranges where results vary.
template <class T>
std::vector<T> arguments(unsigned seed) {
  using Limits = std::numeric_limits<T>;
  using Bits = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>;
  std::vector<T> values = {Limits::quiet_NaN()};
  for (const T size : {T{0}, Limits::denorm_min(), Limits::min(), T{0.5}, T{1}, T{1.5}, T{2}, T{3},
                       T{200}, Limits::max(), Limits::infinity()}) {
    values.insert(values.end(), {size, -size});
  }
  std::mt19937_64 random(seed);
  for (int i = 0; i < 10000; ++i) values.push_back(std::bit_cast<T>(static_cast<Bits>(random())));
  for (const T range : {T{1} / 64, T{1}, T{5}, T{110}, T{760}, T{2e6}}) {
    std::uniform_real_distribution<T> spread(-range, range);
    for (int i = 0; i < 4000; ++i) values.push_back(spread(random));
  }
  for (int turns = 1; turns < 2000; ++turns) values.push_back(static_cast<T>(turns * M_PI_2));
  return values;
}

template <class T>
bool is_accurate(T actual, Exact exact, double ulps) {
  const auto rounded = static_cast<T>(exact);
  if (std::isnan(rounded)) return std::isnan(actual);
  if (std::signbit(actual) != std::signbit(rounded)) return false;
  if (actual == rounded) return true;
  const Exact ulp = std::abs(rounded) - std::nextafter(std::abs(rounded), T{-1});
  return std::isfinite(rounded) && std::abs(actual - exact) <= ulps * ulp;
}

struct Unary {
  const char* name;
  Tensor (*op)(const Tensor&);
  Exact (*exact)(Exact);
  double ulps = most_ulps;
};

template <class T>
void expect_accurate(const Unary& function) {
  const std::vector<T> x = arguments<T>(1);
  const std::vector<T> y = function.op(tensor(x)).template to_vector<T>();
  for (std::size_t i = 0; i < x.size(); ++i) {
    ASSERT_TRUE(is_accurate(y[i], function.exact(x[i]), function.ulps))
        << function.name << '(' << std::hexfloat << x[i] << ") gave " << y[i] << ", expected "
        << static_cast<double>(function.exact(x[i])) << " in " << dtype_of<T>;
  }
}

TEST(Math, FunctionsOfOneArgumentAreAccurateEverywhere) {
  const Unary functions[] = {
      {"exp", exp, expl},         {"expm1", expm1, expm1l},    {"log", log, logl},
      {"log2", log2, log2l},      {"log10", log10, log10l},    {"log1p", log1p, log1pl},
      {"sin", sin, sinl},         {"cos", cos, cosl},          {"tan", tan, tanl},
      {"atan", atan, atanl},      {"tanh", tanh, tanhl},       {"erf", erf, erfl},
      {"sqrt", sqrt, sqrtl, 1},   {"floor", floor, floorl, 0}, {"ceil", ceil, ceill, 0},
      {"round", round, rintl, 0}, {"trunc", trunc, truncl, 0}};
  for (const Unary& function : functions) {
    expect_accurate<float>(function);
    expect_accurate<double>(function);
  }
}

template <class T>
void expect_accurate(Tensor (*op)(const Operand&, const Operand&), Exact (*exact)(Exact, Exact)) {
  std::vector<T> a = arguments<T>(2);
  std::vector<T> b = arguments<T>(3);
  constexpr int edges = 23;
  for (int pair = 0; pair < edges * edges; ++pair) {
    a.push_back(a[pair / edges]);
    b.push_back(b[pair % edges]);
  }
  const std::vector<T> y = op(tensor(a), tensor(b)).template to_vector<T>();
  for (std::size_t i = 0; i < y.size(); ++i) {
    ASSERT_TRUE(is_accurate(y[i], exact(a[i], b[i]), most_ulps))
        << std::hexfloat << a[i] << " and " << b[i] << " gave " << y[i] << " in " << dtype_of<T>;
  }
}

TEST(Math, PowersAreAccurateEverywhere) {
  expect_accurate<float>(pow, powl);
  expect_accurate<double>(pow, powl);
}

TEST(Math, AnglesAreAccurateEverywhere) {
  expect_accurate<float>(atan2, atan2l);
  expect_accurate<double>(atan2, atan2l);
}

template <class T>
void expect_exact_remainders() {
  std::vector<T> a = arguments<T>(4);
  std::vector<T> b = arguments<T>(5);
  std::rotate(b.begin(), b.begin() + 4001, b.end());
  // Just around a multiple, where the quotient rounds to a whole number.
  std::mt19937 random(6);
  for (int i = 0; i < 9000; ++i) {
    const T divisor = std::uniform_real_distribution<T>(-9, 9)(random);
    const T multiple = divisor * static_cast<T>(random() >> (31 - i / 300));
    a.push_back(std::nextafter(multiple, multiple * static_cast<T>(i % 3)));
    b.push_back(divisor);
  }
  for (int pair = 0; pair < 23 * 23; ++pair) {
    a.insert(a.end(), 16, T{a[pair / 23]});
    b.insert(b.end(), 16, T{a[pair % 23]});
  }
  const auto truncating = elementwise("fmod", [](tile::Value x, tile::Value y) { return x % y; });
  const std::vector<T> rests = truncating(tensor(a), tensor(b)).template to_vector<T>();
  for (std::size_t i = 0; i < rests.size(); ++i) {
    ASSERT_TRUE(is_accurate(rests[i], std::fmod(a[i], b[i]), 0))
        << std::hexfloat << a[i] << " and " << b[i] << " gave " << rests[i];
  }
}

TEST(Math, RemaindersAreExactEverywhere) {
  expect_exact_remainders<float>();
  expect_exact_remainders<double>();
}

TEST(Math, PowersOfTwoHaveExactLogarithms) {
  const Tensor exponents = arange(-149, 128, {.dtype = DType::f32});
  EXPECT_TRUE(test::matches(log2(pow(2, exponents)), exponents));
}

}  // namespace
}  // namespace weft::math_test
