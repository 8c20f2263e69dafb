#pragma once

#include <gtest/gtest.h>

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <vector>

#include <weft/dtype.h>

#include "cpu/copy/convert.h"

namespace weft::test {

/// What a sum of random products and a bias may be off by. Partial sums grow as the root of the
/// count, and so does the effect of as many roundings. In f64 the reference errs as much again.
inline double roundings_of_sum(std::int64_t terms) { return 4 * static_cast<double>(terms + 1); }

/// Memory of exactly the size that a kernel may touch, so that a sanitizer sees any overrun.
class HostArray {
 public:
  /// Floats start as NaN, which shows an element that a kernel never wrote.
  HostArray(DType dtype, std::int64_t count)
      : HostArray(dtype, std::vector<double>(count, std::numeric_limits<double>::quiet_NaN())) {}

  HostArray(DType dtype, const std::vector<double>& values)
      : dtype_(dtype), bytes_(values.size() * size_of(dtype)) {
    if (!values.empty()) cpu::convert(data(), dtype, values.data(), DType::f64, size());
  }

  /// Uniform in [-1, 1).
  static HostArray random(DType dtype, std::int64_t count, std::uint64_t seed) {
    std::vector<double> values(count);
    for (double& value : values) {
      seed = seed * 6364136223846793005 + 1442695040888963407;
      value = static_cast<double>(seed >> 11) * 0x1p-52 - 1;
    }
    return {dtype, values};
  }

  std::int64_t size() const { return static_cast<std::int64_t>(bytes_.size()) / size_of(dtype_); }

  template <class T = void>
  T* data() {
    return static_cast<T*>(static_cast<void*>(bytes_.data()));
  }

  std::vector<double> values() const {
    std::vector<double> wide(size());
    if (!wide.empty()) cpu::convert(wide.data(), DType::f64, bytes_.data(), dtype_, size());
    return wide;
  }

  bool has_same_bits(const HostArray& other) const { return bytes_ == other.bytes_; }

  /// Whether each value is `expected`, give or take one rounding to the dtype and `roundings` at
  /// the size of 1 in the type that sums are taken in.
  testing::AssertionResult is_near(const std::vector<double>& expected, double roundings) const {
    const double summing = dtype_ == DType::f64 ? 0x1p-53 : 0x1p-24;
    const double storing = dtype_ == DType::f16    ? 0x1p-11
                           : dtype_ == DType::bf16 ? 0x1p-8
                                                   : summing;
    const std::vector<double> actual = values();
    for (std::size_t i = 0; i < expected.size(); ++i) {
      const bool alike =
          actual[i] == expected[i] || (std::isnan(actual[i]) && std::isnan(expected[i]));
      const double allowed = storing * std::abs(expected[i]) + roundings * summing;
      if (!alike && !(std::isfinite(allowed) && std::abs(actual[i] - expected[i]) <= allowed)) {
        return testing::AssertionFailure()
               << "element " << i << " is " << actual[i] << ", off by " << actual[i] - expected[i];
      }
    }
    return testing::AssertionSuccess();
  }

 private:
  DType dtype_;
  std::vector<std::byte> bytes_;
};

}  // namespace weft::test
