#include <weft/models/sampling.h>

#include <cmath>

#include <weft/ops.h>

#include "fail.h"

namespace weft::models {

std::int64_t sample(const Tensor& logits, const SamplingOptions& options) {
  if (!(options.temperature >= 0) || std::isinf(options.temperature)) {
    fail(ErrorKind::argument, "the temperature must be 0 or more, and finite, but is {}",
         options.temperature);
  }
  if (options.top_k < 0)
    fail(ErrorKind::argument, "top_k must be 0 or more, but is {}", options.top_k);
  if (!(options.top_p >= 0 && options.top_p <= 1))
    fail(ErrorKind::argument, "top_p must be from 0 to 1, but is {}", options.top_p);
  if (logits.dim() != 1 || logits.numel() == 0 || !is_floating_point(logits.dtype())) {
    fail(ErrorKind::shape, "expected a vector of logits, got {}", to_string(logits.spec()));
  }
  const Tensor host = logits.detach().to(Device());
  const auto best = argmax(host).item<std::int64_t>();
  const double highest = host.select(0, best).item();
  if (!std::isfinite(highest)) {
    fail(ErrorKind::arithmetic, "the highest logit is {}{}", highest,
         host.dtype() == DType::f16 ? "; f16 may have overflowed, so try bf16 or f32" : "");
  }
  if (options.temperature == 0) return best;

  const auto draw = [&](const Tensor& weights) {
    return multinomial(weights, 1, {.replacement = true, .generator = options.generator})
        .item<std::int64_t>();
  };
  const auto probabilities_of = [&](const Tensor& some) {
    return softmax((some.to(DType::f64) - highest) / options.temperature, 0);
  };
  const std::int64_t kept =
      options.top_k == 0 ? host.numel() : std::min(options.top_k, host.numel());
  if (kept == host.numel() && options.top_p == 1) return draw(probabilities_of(host));

  const auto [values, indices] = topk(host, kept);
  const Tensor probabilities = probabilities_of(values);
  const auto short_of_it =
      sum((cumsum(probabilities, 0) < options.top_p).to(DType::i64)).item<std::int64_t>();
  return indices.select(0, draw(probabilities.slice(0, 0, short_of_it + 1))).item<std::int64_t>();
}

}  // namespace weft::models
