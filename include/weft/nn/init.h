#pragma once

#include <cstdint>

#include <weft/tensor.h>

#pragma GCC visibility push(default)

// Each function fills a floating-point tensor in place, tracked or not, and returns it. Random
// numbers come from the default generator.

namespace weft::nn {

/// While it lives, the layers that this thread makes leave their random weights unset. A model that
/// is about to be loaded then takes no time to make.
class NoInit {
 public:
  NoInit();
  NoInit(const NoInit&) = delete;
  NoInit& operator=(const NoInit&) = delete;
  ~NoInit();

  static bool is_active();

 private:
  bool outer_;
};

}  // namespace weft::nn

namespace weft::nn::init {

Tensor constant_(const Tensor& x, double value);
Tensor zeros_(const Tensor& x);
Tensor ones_(const Tensor& x);
Tensor uniform_(const Tensor& x, double low = 0, double high = 1);
Tensor normal_(const Tensor& x, double mean = 0, double stddev = 1);
/// A normal distribution, cut to the values in [low, high].
Tensor trunc_normal_(const Tensor& x, double mean = 0, double stddev = 1, double low = -2,
                     double high = 2);

// For weights of the shape [out, in, kernel...].

/// Glorot's scheme: a variance of gain² * 2 / (fan in + fan out).
Tensor xavier_uniform_(const Tensor& x, double gain = 1);
Tensor xavier_normal_(const Tensor& x, double gain = 1);

enum class FanMode : std::uint8_t { fan_in, fan_out };

struct KaimingOptions {
  double a = 0;  ///< The slope below 0 of the rectifier that follows.
  FanMode mode = FanMode::fan_in;
};

/// He's scheme: a variance of 2 / ((1 + a²) * fan).
Tensor kaiming_uniform_(const Tensor& x, const KaimingOptions& options = {});
Tensor kaiming_normal_(const Tensor& x, const KaimingOptions& options = {});

/// A random matrix with orthonormal rows or columns, times `gain`. Later axes count as one.
Tensor orthogonal_(const Tensor& x, double gain = 1);

}  // namespace weft::nn::init

#pragma GCC visibility pop
