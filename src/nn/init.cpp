#include <weft/nn/init.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include <weft/grad_mode.h>
#include <weft/ops.h>
#include <weft/threads.h>

#include "core/axes.h"
#include "core/dtypes.h"
#include "core/tensor_impl.h"
#include "nn/arguments.h"

namespace weft::nn {

NoInit::NoInit() : outer_(std::exchange(thread_modes.skips_init, true)) {}

NoInit::~NoInit() { thread_modes.skips_init = outer_; }

bool NoInit::is_active() { return thread_modes.skips_init; }

}  // namespace weft::nn

namespace weft::nn::init {
namespace {

/// Names the function in errors, checks its tensor, and lets a parameter be written.
class Filling {
 public:
  Filling(std::string_view name, const Tensor& x) : scope_(name) { require_floating(x.spec()); }

 private:
  OpScope scope_;
  NoGrad no_grad_;
};

/// 16-bit values are drawn and scaled in f32, so that they are rounded once.
RandomOptions wide(const Tensor& x) { return {.dtype = compute_dtype(x.dtype())}; }

Tensor write(const Tensor& x, const Tensor& values) {
  return x.copy_(values.to(x.dtype()).to(x.device()));
}

void require_interval(double low, double high) {
  if (std::isnan(low) || std::isnan(high) || low > high) {
    fail(ErrorKind::argument, "expected low <= high, got {} and {}", low, high);
  }
}

void require_weight(const Tensor& x) {
  if (x.dim() < 2) fail(ErrorKind::shape, "expected at least two axes, got {}", x.shape());
}

/// At least 1, so that an empty tensor needs no case of its own.
double fan(const Tensor& x, FanMode mode) {
  require_weight(x);
  const std::int64_t channels = x.size(mode == FanMode::fan_in ? 1 : 0);
  return static_cast<double>(std::max<std::int64_t>(1, channels * product(x.shape(), 2, x.dim())));
}

double xavier_deviation(const Tensor& x, double gain) {
  const double fans = fan(x, FanMode::fan_in) + fan(x, FanMode::fan_out);
  return not_negative(gain, "gain") * std::sqrt(2 / fans);
}

double kaiming_deviation(const Tensor& x, const KaimingOptions& options) {
  const double slope = finite_number(options.a, "a");
  return std::sqrt(2 / ((1 + slope * slope) * fan(x, options.mode)));
}

Tensor uniform_with_deviation(const Tensor& x, double deviation) {
  return uniform_(x, -std::numbers::sqrt3 * deviation, std::numbers::sqrt3 * deviation);
}

double normal_cdf(double z) { return std::erfc(-z / std::numbers::sqrt2) / 2; }

/// The inverse of `normal_cdf`: Hastings's approximation, and then a step of Halley's method.
double normal_quantile(double p) {
  const double tail = std::max(std::min(p, 1 - p), std::numeric_limits<double>::min());
  const double t = std::sqrt(-2 * std::log(tail));
  double z = (2.515517 + t * (0.802853 + t * 0.010328)) /
                 (1 + t * (1.432788 + t * (0.189269 + t * 0.001308))) -
             t;
  const double step =
      (normal_cdf(z) - tail) * std::sqrt(2 * std::numbers::pi) * std::exp(z * z / 2);
  z -= step / (1 + z * step / 2);
  return p < 0.5 ? z : -z;
}

}  // namespace

Tensor constant_(const Tensor& x, double value) {
  const Filling filling("constant_", x);
  return x.fill_(value);
}

Tensor zeros_(const Tensor& x) {
  const Filling filling("zeros_", x);
  return x.fill_(0);
}

Tensor ones_(const Tensor& x) {
  const Filling filling("ones_", x);
  return x.fill_(1);
}

Tensor uniform_(const Tensor& x, double low, double high) {
  const Filling filling("uniform_", x);
  require_interval(finite_number(low, "low"), finite_number(high, "high"));
  return write(x, rand_like(x, wide(x)).mul_(high - low).add_(low));
}

Tensor normal_(const Tensor& x, double mean, double stddev) {
  const Filling filling("normal_", x);
  finite_number(mean, "mean");
  not_negative(stddev, "stddev");
  return write(x, randn_like(x, wide(x)).mul_(stddev).add_(mean));
}

Tensor trunc_normal_(const Tensor& x, double mean, double stddev, double low, double high) {
  const Filling filling("trunc_normal_", x);
  finite_number(mean, "mean");
  require_interval(low, high);
  if (not_negative(stddev, "stddev") == 0) return x.fill_(std::clamp(mean, low, high));

  // The distribution function is precise only in the lower tail, so the upper one is mirrored.
  const double scale = low > mean ? -stddev : stddev;
  const double first = normal_cdf((low - mean) / scale);
  const double last = normal_cdf((high - mean) / scale);
  const Tensor values = rand(x.shape(), {.dtype = DType::f64});
  auto* data = elements_of<double>(values);
  parallel_for(values.numel(), 4096, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t i = begin; i < end; ++i) {
      const double z = normal_quantile(first + data[i] * (last - first));
      data[i] = std::clamp(mean + scale * z, low, high);
    }
  });
  return write(x, values);
}

Tensor xavier_uniform_(const Tensor& x, double gain) {
  const Filling filling("xavier_uniform_", x);
  return uniform_with_deviation(x, xavier_deviation(x, gain));
}

Tensor xavier_normal_(const Tensor& x, double gain) {
  const Filling filling("xavier_normal_", x);
  return normal_(x, 0, xavier_deviation(x, gain));
}

Tensor kaiming_uniform_(const Tensor& x, const KaimingOptions& options) {
  const Filling filling("kaiming_uniform_", x);
  return uniform_with_deviation(x, kaiming_deviation(x, options));
}

Tensor kaiming_normal_(const Tensor& x, const KaimingOptions& options) {
  const Filling filling("kaiming_normal_", x);
  return normal_(x, 0, kaiming_deviation(x, options));
}

Tensor orthogonal_(const Tensor& x, double gain) {
  const Filling filling("orthogonal_", x);
  require_weight(x);
  finite_number(gain, "gain");
  const std::int64_t rows = x.size(0);
  const std::int64_t columns = product(x.shape(), 1, x.dim());
  const Tensor basis =
      randn({std::min(rows, columns), std::max(rows, columns)}, {.dtype = DType::f64});
  // Gram-Schmidt. The second pass removes what rounding left of the earlier vectors.
  for (std::int64_t i = 0; i < basis.size(0); ++i) {
    const Tensor vector = basis.select(0, i);
    const Tensor earlier = basis.narrow(0, 0, i);
    for (int pass = 0; pass < 2; ++pass) vector.sub_(matmul(matmul(earlier, vector), earlier));
    vector.div_(vector_norm(vector));
  }
  return write(x, ((rows <= columns ? basis : basis.transpose(0, 1)) * gain).reshape(x.shape()));
}

}  // namespace weft::nn::init
