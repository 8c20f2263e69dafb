#include <cmath>
#include <limits>
#include <random>

#include <weft/weft.h>

#include "support/expect.h"

namespace weft::test::quantize_test {
namespace {

/// The squared error of llama.cpp's quantizer, as a share of the squared values, on the two weights
/// of `HasLessErrorThanLlamaCpp`. It was measured through `ggml_quantize_chunk`.
struct Reference {
  std::string_view name;
  double normal;
  double heavy_tailed;
  double largest;  ///< The magnitude that it holds at its largest scale.
};

constexpr double half_max = 65504;
constexpr Reference references[] = {
    {"q8_0", 2.675e-05, 5.466e-05, 127 * half_max},
    {"q4_0", 7.147e-03, 1.316e-02, 8 * half_max},
    {"q4_1", 6.004e-03, 9.648e-03, half_max},
    {"q5_0", 1.712e-03, 3.427e-03, 16 * half_max},
    {"q5_1", 1.379e-03, 2.278e-03, half_max},
    {"q2_k", 8.798e-02, 1.320e-01, 15 * half_max},
    {"q3_k", 2.176e-02, 3.170e-02, 4 * 32 * half_max},
    {"q4_k", 4.955e-03, 8.244e-03, 63 * half_max},
    {"q5_k", 1.262e-03, 2.120e-03, 63 * half_max},
    {"q6_k", 2.992e-04, 5.359e-04, 32 * 128 * half_max},
    {"iq4_nl", 5.678e-03, 8.848e-03, 127 * half_max},
    {"iq4_xs", 5.765e-03, 8.952e-03, 127 * 32 * half_max},
    {"mxfp4", 1.263e-02, 1.849e-02, 6 * 0x1p125},
};

/// Nearly normal, with a deviation of 0.02. The standard library's distributions would give other
/// values on other platforms.
Tensor normal(const Shape& shape, int seed = 1) {
  std::mt19937 engine(seed);
  std::vector<float> values(Spec(DType::f32, shape).numel());
  for (float& value : values) {
    double total = -6;
    for (int i = 0; i < 12; ++i) total += static_cast<double>(engine()) * 0x1p-32;
    value = static_cast<float>(0.02 * total);
  }
  return tensor(values).view(shape);
}

QuantizedTensor quantized(const Tensor& weight, std::string_view format) {
  return quantize(weight, BlockFormat::named(format));
}

Tensor rounded(const Tensor& weight, std::string_view format) {
  return dequantize(quantized(weight, format));
}

double relative_error(const Tensor& weight, std::string_view format) {
  const Tensor exact = weight.to(DType::f64);
  const Tensor error = rounded(weight, format).to(DType::f64) - exact;
  return sum(error * error).item() / sum(exact * exact).item();
}

TEST(Quantize, HasLessErrorThanLlamaCpp) {
  const Tensor light = normal({32, 256});
  const Tensor heavy = light * normal({32, 256}, 2) * 64;
  for (const Reference& reference : references) {
    EXPECT_LT(relative_error(light, reference.name), reference.normal) << reference.name;
    EXPECT_LT(relative_error(heavy, reference.name), reference.heavy_tailed) << reference.name;
  }
}

TEST(Quantize, RecoversValuesThatLieOnAFormatsGrid) {
  const Tensor counts = arange(256.0).view({8, 32});
  const auto expect_exact = [](const Tensor& weight, std::string_view format) {
    EXPECT_TRUE(matches(rounded(weight, format), weight)) << format;
  };
  expect_exact((counts % 16 - 8) * 0.375, "q4_0");
  expect_exact((counts % 32 - 16) * -0.375, "q5_0");
  expect_exact(counts % 16 * 0.25 + 3, "q4_1");
  expect_exact(counts % 32 * 0.25 - 3, "q5_1");
  expect_exact((127 - counts % 32 * 7) / 64, "q8_0");
  expect_exact(
      tensor({0.0, 0.5, -1.0, 1.5, -2.0, 3.0, -4.0, 6.0}).expand({4, 8}).reshape({32}) * 1024,
      "mxfp4");
}

TEST(Quantize, KeepsZerosAndConstants) {
  for (const Reference& reference : references) {
    const std::string_view name = reference.name;
    EXPECT_TRUE(matches(rounded(zeros({256}), name), zeros({256}))) << name;
    // An f16 scale has 11 bits, and these are 3 times a power of two, as mxfp4 needs.
    for (const double value : {-0.75, 48.0}) {
      EXPECT_TRUE(matches(rounded(full({256}, value), name), full({256}, value), {1e-3})) << name;
    }
  }
}

TEST(Quantize, DoesNotInflateValuesBelowItsSmallestScale) {
  const Tensor weight = normal({256}) * 50;
  for (const Reference& reference : references) {
    EXPECT_LT(relative_error(weight * 1e-5, reference.name), 0.1) << reference.name;
    for (const double scale : {1e-7, 1e-9, 1e-20, 1e-30, 1e-42}) {
      const Tensor tiny = weight * scale;
      EXPECT_LE(amax(abs(rounded(tiny, reference.name) - tiny)).item(), amax(abs(tiny)).item())
          << reference.name << ' ' << scale;
    }
  }
  EXPECT_LT(relative_error(weight * 1e-30, "mxfp4"), 0.02);
}

TEST(Quantize, TakesValuesUpToAFormatsRangeAndRefusesLargerOnes) {
  const Tensor weight = normal({256});
  const Tensor unit = weight / amax(abs(weight));
  for (const Reference& reference : references) {
    for (const Tensor& values : {unit, -unit, ones({256})}) {
      EXPECT_LT(relative_error(values * reference.largest, reference.name), 2 * reference.normal)
          << reference.name;
    }
    EXPECT_TRUE(throws([&] { quantized(unit * (1.01 * reference.largest), reference.name); },
                       ErrorKind::argument, {"quantize", reference.name, "magnitudes up to"}));
  }
  EXPECT_TRUE(throws([] { quantized(full({3}, 7e4), "q4_0"); }, ErrorKind::argument, {"f16"}));
}

TEST(Quantize, RefusesWhatIsNotAFiniteWeight) {
  for (const double value : {std::nan(""), -std::numeric_limits<double>::infinity(), 1e300}) {
    const Tensor weight = zeros({40, 256}, {.dtype = DType::f64});
    weight(39, 255) = value;
    EXPECT_TRUE(throws([&] { quantized(weight, "q4_k"); }, ErrorKind::argument, {"finite"}));
  }
  EXPECT_TRUE(throws([] { quantized(arange(32), "q8_0"); }, ErrorKind::dtype, {"i64"}));
  EXPECT_TRUE(throws([] { quantized(tensor(1.0), "q8_0"); }, ErrorKind::shape, {"axis"}));
  const auto traced = compile([](const Tensor& x) { return rounded(x, "q8_0"); });
  EXPECT_TRUE(throws([&] { traced(ones({32})); }, ErrorKind::trace, {"outside a compiled"}));

  std::vector<std::uint8_t> block(34);
  EXPECT_TRUE(throws([&] { BlockFormat::named("q8_0").encoder()(std::vector<float>(31), block); },
                     ErrorKind::shape, {"32 elements"}));
}

TEST(Quantize, FallsBackForRowsThatABlockDoesNotDivide) {
  const std::pair<std::string_view, std::string_view> fallbacks[] = {
      {"q2_k", "q4_0"}, {"q3_k", "q4_0"},     {"q4_k", "q5_0"}, {"q5_k", "q5_1"},
      {"q6_k", "q8_0"}, {"iq4_xs", "iq4_nl"}, {"q4_1", "q4_1"}};
  const Tensor odd = normal({2, 33});
  for (const auto& [asked, given] : fallbacks) {
    EXPECT_EQ(quantized(normal({1, 960}), asked).format().name(), given);
    EXPECT_TRUE(matches(quantized(odd, asked).data(), odd.to(DType::f16)));
  }
  EXPECT_TRUE(matches(quantized(odd, "bf16").data(), odd.to(DType::bf16)));
  EXPECT_TRUE(matches(quantized(odd, "f32").data(), odd));
}

TEST(Quantize, TakesAnyFloatsInAnyLayoutOnAnyDevice) {
  // bf16's values of this size are f16's too.
  const Tensor weight = (normal({2, 19, 64}) + 1).to(DType::bf16).to(DType::f32);
  const Tensor expected = quantized(weight.view({38, 64}), "q4_1").in_rows().data();
  for (const DType dtype : {DType::f16, DType::bf16, DType::f32, DType::f64}) {
    const Tensor strided = weight.permute({2, 1, 0}).clone().to(dtype).permute({2, 1, 0});
    const QuantizedTensor result = quantized(strided.requires_grad_(), "q4_1");
    EXPECT_TRUE(result.is_interleaved());
    EXPECT_TRUE(matches(result.in_rows().data().view({38, 40}), expected));
  }
  for (const Device device : Device::all()) {
    const QuantizedTensor result = quantized(weight.to(device), "q4_1");
    EXPECT_EQ(result.device(), device);
    EXPECT_TRUE(matches(result.in_rows().data().to(Device()).view({38, 40}), expected));
  }
  EXPECT_EQ(quantized(zeros({0, 64}), "q4_0").shape(), (Shape{0, 64}));
}

/// A byte holds the first of 128 elements, which stands for them all.
BlockFormat first_of_128(const BlockFormat::Encoder& encode) {
  const auto decode = [](const BlockBytes& block, const tile::Value&) {
    return cast(block.u8(0), DType::f32);
  };
  return {"q4_k", 128, 1, decode, encode};
}

TEST(Quantize, EncodesAUsersFormatWithoutAWholeCopyInFloats) {
  const BlockFormat format = first_of_128([](auto values, auto block) { block[0] += values[0]; });
  const Tensor firsts = (arange(2 * 9000) % 251).view({2, 9000, 1});
  const Tensor weight = firsts.to(DType::f16).expand({2, 9000, 128});
  memory::reset_peak();
  const std::int64_t before = memory::statistics().live_bytes;
  const QuantizedTensor result = quantize(weight, format);
  EXPECT_LT(memory::statistics().peak_bytes - before, 4 * weight.numel());
  EXPECT_TRUE(matches(result.data(), firsts.to(DType::u8)));

  // Its name is only a label, and does not give it q4_k's fallback.
  EXPECT_EQ(quantize(ones({64}), format).format().name(), "f16");
  EXPECT_TRUE(
      throws([] { quantize(ones({128}), first_of_128({})); }, ErrorKind::argument, {"no encoder"}));
}

}  // namespace
}  // namespace weft::test::quantize_test
