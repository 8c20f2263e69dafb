#pragma once

#include <gtest/gtest.h>

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

#include <weft/quantized.h>

// Random quantized weights, with their values from naive decoders.

namespace weft::test {

inline constexpr std::array<std::string_view, 13> block_format_names = {
    "q8_0", "q4_0", "q4_1", "q5_0",   "q5_1",   "q2_k", "q3_k",
    "q4_k", "q5_k", "q6_k", "iq4_nl", "iq4_xs", "mxfp4"};

/// Besides the built-in formats, the functions below take "palette". It is a user's format that is
/// awkward in every way: 12 elements in 15 bytes, of which each names one of four unaligned bf16.
struct TestWeight {
  /// The same in the CPU's fastest layout.
  TestWeight packed() const { return {stored.packed(), values}; }
  /// The same bytes on a device, in the layout that they have.
  TestWeight on(Device device) const {
    return {{stored.format(), stored.shape(), stored.data().to(device)}, values};
  }

  QuantizedTensor stored;
  Tensor values;  ///< f64 on the CPU.
};

/// A weight with these bytes, in the layout of files.
TestWeight weight_of_bytes(std::string_view format, const Shape& shape,
                           const std::vector<std::uint8_t>& bytes);

/// Every bit is random, so some scales are subnormal, infinite or NaN.
TestWeight wild_weight(std::string_view format, const Shape& shape);

/// The scales are moderate. It may also be f32, f16 or bf16.
TestWeight random_weight(std::string_view format, const Shape& shape);

/// Random values that are exact in f16 and bf16, and when each 32 are rounded to 8 bits.
Tensor exact_activations(const Shape& shape, DType dtype = DType::f32, Device device = {});

/// Whether `actual` is `a` times `b` plus `bias`, up to sums in f32 and one rounding to its dtype.
testing::AssertionResult is_product(const Tensor& actual, const Tensor& a, const Tensor& b,
                                    const Tensor& bias = {});

// These run an op on the weight's device, and hold its result and its gradients against f64.

void expect_right_linear(const TestWeight& weight, const Tensor& x, bool has_gradients = true);
void expect_right_experts(const TestWeight& weight, const Tensor& x, const Tensor& chosen,
                          bool has_gradients = true);

}  // namespace weft::test
