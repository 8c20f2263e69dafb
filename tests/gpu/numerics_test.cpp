// What each instruction gives on a GPU: special functions against the C library in long double,
// and everything that is exact against the CPU.

#include <bit>
#include <cmath>
#include <limits>
#include <random>

#include <weft/tile/builder.h>
#include <weft/tile/control.h>
#include <weft/tile/math.h>
#include <weft/weft.h>

#include "support/expect.h"
#include "support/gpu.h"

namespace weft::test::numerics_test {
namespace {

using tile::Value;
using Map = std::function<tile::Values(const Value& a, const Value& b)>;
using Exact = long double;

constexpr std::int64_t block = 128;

/// A row for each of the values that `map` gives, converted to `dtype`.
Tensor run(const Map& map, const Tensor& a, const Tensor& b, DType dtype, Device device) {
  tile::Builder builder("map");
  const tile::Out y = builder.output(dtype, 2);
  const Value first = tile::block_id(0) * block;
  const Value left = builder.input(a.dtype(), 1).load({first}, {block});
  const Value right = builder.input(b.dtype(), 1).load({first}, {block});
  std::int64_t rows = 0;
  for (const Value& result : map(left, right)) y.store({rows++, first}, result);
  const Tensor out = empty({rows, a.numel()}, {.dtype = dtype, .device = device});
  builder.finish().launch({(a.numel() + block - 1) / block}, out, a.to(device), b.to(device));
  return out.to(Device());
}

/// Vulkan lets a device flush subnormal operands and results of arithmetic to zero.
template <class T>
bool keeps_subnormals() {
  static const bool keeps = [] {
    const Tensor x = tensor(std::vector{std::numeric_limits<T>::denorm_min()});
    return (x.to(test_gpu()) * 3).to_vector<T>()[0] != 0;
  }();
  return keeps;
}

template <class T>
T as_the_device_sees(T x) {
  if constexpr (std::is_floating_point_v<T>) {
    if (std::fpclassify(x) == FP_SUBNORMAL && !keeps_subnormals<T>()) return std::copysign(T{0}, x);
  }
  return x;
}

/// Every pair of some notable numbers, and then random pairs: of any bits, and of moderate size.
template <class T>
std::array<std::vector<T>, 2> operands() {
  using Limits = std::numeric_limits<T>;
  std::vector<T> notable = {0, 1, 2, 3, 7, 31, 32, 64, 100, 65504, 65520, Limits::max()};
  if constexpr (std::is_floating_point_v<T>) {
    for (const double x : {0.5, 1.5, 2.5, 1e-5, 3.141592653589793, 88.7, 0x1p31, 0x1p63, 1e22}) {
      notable.push_back(static_cast<T>(x));
    }
    notable.insert(notable.end(),
                   {Limits::min(), Limits::denorm_min(), Limits::infinity(), Limits::quiet_NaN()});
  }
  for (std::size_t i = notable.size(); i-- > 0;) notable.push_back(-notable[i]);
  notable.push_back(Limits::lowest());

  std::array<std::vector<T>, 2> pairs;
  for (const T a : notable) {
    pairs[0].insert(pairs[0].end(), notable.size(), a);
    pairs[1].insert(pairs[1].end(), notable.begin(), notable.end());
  }
  using Bits = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>;
  std::mt19937_64 random(1);
  for (std::vector<T>& values : pairs) {
    for (int i = 0; i < 4000; ++i) {
      values.push_back(std::bit_cast<T>(static_cast<Bits>(random())));
      const double fraction = static_cast<double>(static_cast<std::int64_t>(random())) * 0x1p-63;
      values.push_back(static_cast<T>(std::ldexp(fraction, i % 12 - 2)));
    }
    for (T& value : values) value = as_the_device_sees(value);
  }
  return pairs;
}

/// In units of the last place. Infinite if a zero has the wrong sign, or only one of them is NaN.
template <class T>
Exact error_of(T actual, Exact exact) {
  const auto rounded = static_cast<T>(exact);
  constexpr Exact wrong = std::numeric_limits<Exact>::infinity();
  if (std::isnan(actual) || std::isnan(exact)) {
    return std::isnan(actual) == std::isnan(exact) ? 0 : wrong;
  }
  if (std::signbit(actual) != std::signbit(rounded)) return wrong;
  if (actual == as_the_device_sees(rounded)) return 0;
  const int exponent = std::max(std::ilogb(rounded), std::numeric_limits<T>::min_exponent - 1);
  if (std::isinf(rounded)) return wrong;
  return std::abs(actual - exact) / std::ldexp(Exact{std::numeric_limits<T>::epsilon()}, exponent);
}

template <class T>
void expect_within(Exact ulp, const Map& map,
                   const std::function<std::vector<Exact>(Exact, Exact)>& reference) {
  const auto [a, b] = operands<T>();
  const Tensor results = run(map, tensor(a), tensor(b), dtype_of<T>, test_gpu());
  const std::vector<T> actual = results.to_vector<T>();
  int failures = 0;
  for (std::size_t i = 0; i < a.size() && failures < 10; ++i) {
    const std::vector<Exact> exact = reference(a[i], b[i]);
    for (std::size_t row = 0; row < exact.size(); ++row) {
      const T value = actual[row * a.size() + i];
      if (error_of(value, exact[row]) <= ulp) continue;
      ++failures;
      ADD_FAILURE() << "function " << row << " of " << a[i] << " and " << b[i] << " is " << value
                    << ", which is " << error_of(value, exact[row]) << " ulp from " << exact[row];
    }
  }
}

/// Equal to the bit, except that any NaN stands for any other.
testing::AssertionResult is_identical(const Tensor& actual, const Tensor& expected) {
  const DType dtype = actual.dtype();
  if (!is_floating_point(dtype)) {
    const bool is_same = actual.to(DType::i64).to_vector<std::int64_t>() ==
                         expected.to(DType::i64).to_vector<std::int64_t>();
    return is_same ? testing::AssertionSuccess()
                   : testing::AssertionFailure() << matches(actual, expected).message();
  }
  // The reciprocals tell the two zeros apart.
  const testing::AssertionResult result = matches(actual.to(DType::f64), expected.to(DType::f64));
  return result ? matches(reciprocal(actual.to(DType::f64)), reciprocal(expected.to(DType::f64)))
                : result;
}

template <class T>
testing::AssertionResult is_as_on_the_cpu(const Map& map, DType dtype = dtype_of<T>) {
  const auto [a, b] = operands<T>();
  const auto results_on = [&, left = tensor(a), right = tensor(b)](Device device) {
    Tensor results = run(map, left, right, dtype, device);
    if (dtype == dtype_of<T>) {
      for (T& value : results.span<T>()) value = as_the_device_sees(value);
    }
    return results;
  };
  return is_identical(results_on(test_gpu()), results_on(Device()));
}

template <class T>
class GpuFloats : public testing::Test {
 public:
  void SetUp() override {
    if (!has_dtype(test_gpu(), dtype_of<T>)) GTEST_SKIP() << "the device has no " << dtype_of<T>;
  }
};
using Floats = testing::Types<float, double>;
TYPED_TEST_SUITE(GpuFloats, Floats, );

TYPED_TEST(GpuFloats, ExponentialsAndLogarithmsAreWithinFourUlp) {
  expect_within<TypeParam>(
      4,
      [](const Value& x, const Value&) -> tile::Values {
        return {exp(x), expm1(x), tanh(x), erf(x), log(x), log2(x), log1p(x), sqrt(x)};
      },
      [](Exact x, Exact) -> std::vector<Exact> {
        return {std::exp(x), std::expm1(x), std::tanh(x),  std::erf(x),
                std::log(x), std::log2(x),  std::log1p(x), std::sqrt(x)};
      });
}

TYPED_TEST(GpuFloats, TrigonometryIsWithinFourUlpForAnyArgument) {
  expect_within<TypeParam>(
      4,
      [](const Value& a, const Value& b) -> tile::Values { return {sin(a), cos(a), atan2(a, b)}; },
      [](Exact a, Exact b) -> std::vector<Exact> {
        return {std::sin(a), std::cos(a), std::atan2(a, b)};
      });
}

TYPED_TEST(GpuFloats, PowersAreWithinEightUlp) {
  expect_within<TypeParam>(
      8, [](const Value& a, const Value& b) -> tile::Values { return {pow(a, b), pow(abs(a), b)}; },
      [](Exact a, Exact b) -> std::vector<Exact> {
        // glibc's long double pow has the wrong limit for -inf to the power of -2^63.
        if (std::isinf(a)) {
          return {std::pow(double(a), double(b)), std::pow(std::abs(double(a)), double(b))};
        }
        return {std::pow(a, b), std::pow(std::abs(a), b)};
      });
}

TYPED_TEST(GpuFloats, ArithmeticIsTheCpus) {
  EXPECT_TRUE(is_as_on_the_cpu<TypeParam>([](const Value& a, const Value& b) -> tile::Values {
    return {a + b,    a - a,   a * 0,    a + 0,    a % b,         -a,           abs(a),
            floor(a), ceil(a), round(a), trunc(a), minimum(a, b), maximum(a, b)};
  }));
}

TYPED_TEST(GpuFloats, ComparisonsAndCastsAreTheCpus) {
  const Map map = [](const Value& a, const Value& b) -> tile::Values {
    return {a == b,
            a != b,
            a < b,
            a <= b,
            ~(a < b),
            isnan(a),
            cast(a, DType::boolean),
            cast(a, DType::i32),
            cast(a, DType::i64)};
  };
  EXPECT_TRUE(is_as_on_the_cpu<TypeParam>(map, DType::i64));
}

TEST(GpuIntegers, AreTheCpus) {
  const Map arithmetic = [](const Value& a, const Value& b) -> tile::Values {
    return {a * b, a / b, a % b, pow(a, b), a << b, a >> b, abs(a), -a, minimum(a, b), ~a ^ b};
  };
  const DType widest = has_dtype(test_gpu(), DType::f64) ? DType::f64 : DType::f32;
  const Map casts = [&](const Value& a, const Value&) -> tile::Values {
    return {cast(a, DType::f32), cast(a, widest), cast(a, DType::i32)};
  };
  EXPECT_TRUE(is_as_on_the_cpu<std::int32_t>(arithmetic));
  EXPECT_TRUE(is_as_on_the_cpu<std::int64_t>(arithmetic));
  EXPECT_TRUE(is_as_on_the_cpu<std::int64_t>(casts, widest));
}

testing::AssertionResult converts_as_the_cpu_does(const Tensor& x, DType dtype) {
  const Map first = [](const Value& a, const Value&) -> tile::Values { return {a}; };
  return is_identical(run(first, x, x, dtype, test_gpu()), x.to(dtype).view({1, x.numel()}));
}

TEST(GpuElements, OfEveryNarrowBitPatternLoadAsOnTheCpu) {
  std::vector<std::int16_t> patterns(1 << 16);
  for (std::size_t i = 0; i < patterns.size(); ++i) patterns[i] = static_cast<std::int16_t>(i);
  for (const DType dtype : {DType::boolean, DType::u8, DType::i8, DType::i16, DType::u32, DType::f8,
                            DType::f16, DType::bf16}) {
    const Tensor all = from_blob(patterns.data(), dtype, {(1 << 17) / size_of(dtype)});
    EXPECT_TRUE(converts_as_the_cpu_does(all, is_floating_point(dtype) ? DType::f32 : DType::i64))
        << dtype;
  }
}

TEST(GpuElements, AreRoundedAsOnTheCpuWhenStored) {
  // Ties of each narrow float at every exponent, with their two neighbours.
  std::vector<float> values;
  for (std::uint32_t high = 0; high < 1U << 20; high += high % 128 < 8 ? 1 : 120) {
    for (const std::uint32_t low : {-1U, 0U, 1U}) {
      values.push_back(std::bit_cast<float>((high << 12) + low));
    }
  }
  const Tensor x = tensor(values);
  for (const DType dtype :
       {DType::boolean, DType::u8, DType::i16, DType::u32, DType::f8, DType::f16, DType::bf16}) {
    EXPECT_TRUE(converts_as_the_cpu_does(x, dtype)) << dtype;
  }
}

TEST(GpuLoops, ThatTheDriverCutsShortAreAnErrorAndNeverAWrongAnswer) {
  const tile::Kernel count("count", [](const tile::Out& y, const tile::Scalar<std::int64_t>& end) {
    Value total = y.load({0}, {1});
    tile::loop(0, end, 1, {total}, [&](const Value& i) { total = total + i % 3; });
    y.store({0}, total);
  });
  const auto total_to = [&](std::int64_t end) {
    const Tensor y = zeros({1}, {.dtype = DType::i64, .device = test_gpu()});
    count.launch({1}, y, end);
    return y.to_vector<std::int64_t>()[0];
  };
  EXPECT_EQ(total_to(60'000), 60'000);
  try {
    EXPECT_EQ(total_to(90'000), 90'000);
  } catch (const Error& error) {
    EXPECT_TRUE(throws([&] { throw error; }, ErrorKind::unsupported, {"ended a loop early"}));
  }
}

}  // namespace
}  // namespace weft::test::numerics_test
