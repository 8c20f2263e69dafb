#include <weft/op.h>
#include <weft/ops/random.h>

#include "core/dtypes.h"
#include "core/fail.h"
#include "cpu/random/multinomial.h"
#include "ops/portable/multinomial.h"
#include "ops/pure_op.h"

namespace weft {
namespace {

constexpr std::int64_t uniform_range = std::int64_t{1} << portable::uniform_digits;

/// Inputs: the weights, and uniform integers below `uniform_range`: one for each sample with
/// replacement, and one for each weight without.
struct Multinomial : PureOp {
  Multinomial(std::int64_t count, bool replace) : samples(count), replacement(replace) {}

  std::string_view name() const override { return "multinomial"; }
  Traits traits() const override { return {.contiguous = {0, 1}, .pure = true}; }
  OpParameters parameters() const override {
    return {{"num_samples", Scalar(samples)}, {"replacement", Scalar(replacement)}};
  }

  Specs outputs(const Specs& in) const override {
    Shape shape = in[0].shape;
    shape.back() = samples;
    return {Spec(DType::i64, shape)};
  }

  bool cpu(const Tensors& in, const Tensors& out) const override {
    const Tensor uniforms = in[1].to(DType::f64).mul_(1.0 / uniform_range);
    cpu::multinomial(out[0], in[0].to(DType::f64), uniforms, replacement);
    return true;
  }

  bool portable(const Tensors& in, const Tensors& out) const override {
    portable::multinomial(out[0], in[0], in[1], replacement);
    return true;
  }

  std::int64_t samples;
  bool replacement;
};

}  // namespace

Tensor multinomial(const Tensor& weights, std::int64_t num_samples,
                   const MultinomialOptions& options) {
  const OpScope scope("multinomial");
  require_floating(weights.spec());
  if (weights.dim() < 1 || weights.dim() > 2 || weights.size(-1) == 0) {
    fail(ErrorKind::shape, "expected a vector of weights or rows of them, not empty, got {}",
         weights.spec());
  }
  if (num_samples < 1) {
    fail(ErrorKind::argument, "num_samples must be at least 1, got {}", num_samples);
  }
  if (!options.replacement && num_samples > weights.size(-1)) {
    fail(ErrorKind::argument, "cannot draw {} samples from {} weights without replacement",
         num_samples, weights.size(-1));
  }
  // A single sample is the same either way, and cheaper with replacement.
  const bool replacement = options.replacement || num_samples == 1;
  Shape shape = weights.shape();
  if (replacement) shape.back() = num_samples;
  const Tensor uniforms = randint(0, uniform_range, shape,
                                  {.device = weights.device(), .generator = options.generator});
  return apply(Multinomial(num_samples, replacement), {weights.detach(), uniforms})[0];
}

}  // namespace weft
