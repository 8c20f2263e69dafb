// `linear`, `linear_each` and `expert_linear` with quantized weights, and their gradients.

#include <weft/ops/elementwise.h>
#include <weft/ops/reduction.h>

#include "core/axes.h"
#include "core/dtypes.h"
#include "core/fail.h"
#include "cpu/indexing/indexing.h"
#include "ops/broadcast.h"
#include "ops/linalg/matrices.h"
#include "ops/narrowing.h"
#include "ops/product.h"
#include "ops/quantized/cpu_product.h"
#include "ops/quantized/weight.h"
#include "ops/widened.h"

namespace weft {
namespace {

void require_activations(const Spec& x) {
  require_defined(x, "the input");
  if (x.dtype != DType::f32 && x.dtype != DType::f16 && x.dtype != DType::bf16) {
    fail(ErrorKind::dtype, "expected an input of f32, f16 or bf16, got {}; convert it with to()",
         x);
  }
}

/// Only a weight of floats can be tracked. Giving it no gradient would go unnoticed.
void require_frozen(const Backward& context, std::size_t position) {
  if (context.needs.contains(position) && context.in[position].requires_grad()) {
    fail(ErrorKind::autograd,
         "a QuantizedTensor gets no gradient, but its data is tracked; detach() the data, or pass "
         "it as a Tensor");
  }
}

/// `x` as one matrix, with all axes but the last as its rows.
Tensor token_rows(const Tensor& x) {
  return x.dim() == 2 ? x : x.reshape({product(x.shape(), 0, x.dim() - 1), x.size(-1)});
}

/// A product with one weight. It takes x, the weight's data and, if the weight has experts, the
/// chosen ones. Its gradient is the same op with the weight the other way round.
class WeightProduct final : public Product {
 public:
  enum class Role : std::uint8_t {
    forward,   ///< Of `expert_linear`. It multiplies by the transpose.
    gradient,  ///< Multiplies by the weight itself.
    /// As the forward, but it never rounds x to 8 bits, which would hurt a gradient more than it
    /// does activations.
    second_gradient,
  };

  WeightProduct(WeightSpec weight, Role role) : weight_(std::move(weight)), role_(role) {}

  std::string_view name() const override {
    return role_ == Role::forward ? "expert_linear" : "quantized_linear_backward";
  }
  Traits traits() const override {
    Traits traits = Product::traits();
    traits.contiguous = weight_.has_blocks() ? Positions{1, 2} : Positions{2};
    return traits;
  }
  OpParameters parameters() const override {
    OpParameters list = {{"transposed", Scalar(is_transposed())}};
    weight_.add_parameters(list);
    return list;
  }

  Specs outputs(const Specs& in) const override {
    const Spec& x = in[0];
    const Shape& weight = weight_.shape();
    require_activations(x);
    weight_.require_data(in[1]);
    if (role_ == Role::forward) require_experts(x, in[2]);
    const std::int64_t width = weight[weight.size() - (is_transposed() ? 2 : 1)];
    return {Spec(x.dtype, with_axes(in[2] ? in[2].shape : leading_axes(x.shape, 1), {width}))};
  }

  std::optional<InputAxes> independent_along(const Specs& in, int axis) const override {
    if (axis == in[0].dim() - 1) return {};
    if (!in[2]) return InputAxes{axis};
    const bool is_shared = in[0].size(axis) != in[2].size(axis);
    return InputAxes{is_shared ? std::nullopt : std::optional(axis), std::nullopt, axis};
  }

  void multiply(const Tensors& in, const Tensor& out,
                const cpu::Epilogue* epilogue) const override {
    const Tensor x = token_rows(in[0]);
    const QuantizedTensor weight = weight_.with(in[1]);
    const Tensor& chosen = in[2];
    if (!chosen.defined()) {
      return multiply_in_floats(x, {weight, Tensor(), out}, is_transposed(), epilogue);
    }
    if (chosen.numel() == 0) return;
    const cpu::CheckedIndex experts(chosen, 0, chosen.dim(), weight.size(0));
    const ExpertPairs pairs{{experts.data(), static_cast<std::size_t>(chosen.numel())},
                            chosen.numel() / x.size(0)};
    if (role_ == Role::forward) return expert_linear_on_cpu(x, weight, pairs, out);
    multiply_experts_in_floats(x, weight, pairs, out, is_transposed());
  }

  void multiply_portably(const Tensors& in, const Tensor& out,
                         portable::EpilogueCall& epilogue) const override {
    portable::multiply_quantized({.x = token_rows(in[0]),
                                  .weight = weight_.with(in[1]),
                                  .is_transposed = is_transposed(),
                                  .chosen = in[2],
                                  .result = out},
                                 epilogue);
  }

  Saved saved(Positions /*needs*/) const override { return {.inputs = {1, 2}}; }

  Tensors backward(const Backward& context) const override {
    require_frozen(context, 1);
    const WeightProduct reverse(weight_, is_transposed() ? Role::gradient : Role::second_gradient);
    const Tensor grad = apply(reverse, {context.grads[0], context.in[1], context.in[2]})[0];
    return {sum_to_shape(grad, context.specs[0].shape)};
  }

 private:
  bool is_transposed() const { return role_ != Role::gradient; }

  void require_experts(const Spec& x, const Spec& chosen) const {
    const Shape& weight = weight_.shape();
    require_defined(chosen, "the chosen experts");
    require_index(chosen);
    if (weight.size() != 3 || chosen.dim() == 0 || x.dim() != chosen.dim() + 1 ||
        leading_axes(x.shape, 2) != leading_axes(chosen.shape, 1) ||
        (x.size(-2) != chosen.size(-1) && x.size(-2) != 1) || x.size(-1) != weight[2]) {
      fail(ErrorKind::shape,
           "expected an input [..., k or 1, in], a weight [experts, out, in] and chosen experts "
           "[..., k], got {}, {} and {}",
           x.shape, weight, chosen.shape);
    }
  }

  WeightSpec weight_;
  Role role_;
};

/// Takes x, and then each weight's data and bias. It has an output for each weight.
class QuantizedLinear final : public Producer {
 public:
  explicit QuantizedLinear(std::span<const QuantizedTensor> weights)
      : weights_(weights.begin(), weights.end()) {}

  std::string_view name() const override { return "quantized_linear"; }
  Traits traits() const override {
    Traits traits{.pure = true, .cpu_epilogue = true, .portable_epilogue = true};
    for (std::size_t i = 0; i < weights_.size(); ++i) {
      if (weights_[i].has_blocks()) traits.contiguous.add(data_position(i));
      traits.contiguous.add(bias_position(i));
    }
    return traits;
  }
  OpParameters parameters() const override {
    OpParameters list;
    for (const WeightSpec& weight : weights_) weight.add_parameters(list);
    return list;
  }

  Specs outputs(const Specs& in) const override {
    const Spec& x = in[0];
    require_activations(x);
    Specs results;
    for (std::size_t i = 0; i < weights_.size(); ++i) {
      const Shape& weight = weights_[i].shape();
      const Spec& bias = in[bias_position(i)];
      weights_[i].require_data(in[data_position(i)]);
      require_same_dtype(x, bias);
      if (x.dim() == 0 || weight.size() != 2 || x.size(-1) != weight[1]) {
        fail(ErrorKind::shape, "expected an input [..., in] and a weight [out, in], got {} and {}",
             x.shape, weight);
      }
      if (bias && bias.shape != Shape{weight[0]}) {
        fail(ErrorKind::shape, "expected a bias [{}] for the weight {}, got {}", weight[0], weight,
             bias.shape);
      }
      results.push_back(Spec(x.dtype, with_axes(leading_axes(x.shape, 1), {weight[0]})));
    }
    return results;
  }

  std::optional<InputAxes> independent_along(const Specs& in, int axis) const override {
    if (axis == in[0].dim() - 1) return {};
    return InputAxes{axis};
  }

  bool produce(const Tensors& in, const Tensors& out,
               const cpu::Epilogue* epilogue) const override {
    std::vector<LinearPart> parts;
    parts.reserve(weights_.size());
    for (std::size_t i = 0; i < weights_.size(); ++i) {
      const QuantizedTensor weight = weights_[i].with(in[data_position(i)]);
      const Tensor bias = widened(in[bias_position(i)]);
      parts.push_back({weight, bias, out[i]});
    }
    linear_on_cpu(token_rows(in[0]), parts, epilogue);
    return true;
  }

  bool portable(const Tensors& in, const Tensors& out) const override {
    portable::EpilogueCall none;
    multiply_portably(in, out, none);
    return true;
  }

  bool portable_with_epilogue(const Tensors& in, const Tensors& out,
                              const Epilogue& epilogue) const override {
    multiply_portably(in, out, *detail::EpilogueAccess::state(epilogue).in_kernel);
    return true;
  }

  Saved saved(Positions needs) const override {
    Saved kept;
    for (std::size_t i = 0; i < weights_.size(); ++i) {
      if (needs.contains(0) || needs.contains(data_position(i))) kept.inputs.add(data_position(i));
    }
    return kept;
  }

  Tensors backward(const Backward& context) const override {
    Tensors grads(context.in.size());
    for (std::size_t i = 0; i < weights_.size(); ++i) {
      const Tensor& grad = context.grads[i];
      require_frozen(context, data_position(i));
      if (context.needs.contains(bias_position(i)))
        grads[bias_position(i)] = sum(token_rows(grad), 0);
      if (!context.needs.contains(0)) continue;
      const Tensor term = apply(WeightProduct(weights_[i], WeightProduct::Role::gradient),
                                {grad, context.in[data_position(i)], Tensor()})[0];
      grads[0] = i == 0 ? term : grads[0] + term;
    }
    return grads;
  }

 private:
  static std::size_t data_position(std::size_t weight) { return 1 + 2 * weight; }
  static std::size_t bias_position(std::size_t weight) { return 2 + 2 * weight; }

  void multiply_portably(const Tensors& in, const Tensors& out,
                         portable::EpilogueCall& epilogue) const {
    const Tensor x = token_rows(in[0]);
    portable::EpilogueCall none;
    for (std::size_t i = 0; i < weights_.size(); ++i) {
      portable::multiply_quantized({.x = x,
                                    .weight = weights_[i].with(in[data_position(i)]),
                                    .is_transposed = true,
                                    .bias = in[bias_position(i)],
                                    .result = out[i]},
                                   i == 0 ? epilogue : none);
    }
  }

  std::vector<WeightSpec> weights_;
};

/// `Autocast` narrows x and the biases. The weights stay as they are.
Tensors apply_quantized_linear(const Tensor& x, std::span<const QuantizedTensor> weights,
                               const Tensors& biases) {
  Tensors floats = {x};
  floats.append(biases);
  floats.resize(1 + weights.size());
  Tensors results;
  const Tensor first = with_autocast(floats, [&](const Tensors& narrowed) {
    Tensors in = {narrowed[0]};
    for (std::size_t i = 0; i < weights.size(); ++i) {
      in.push_back(weights[i].data());
      in.push_back(narrowed[1 + i]);
    }
    results = apply(QuantizedLinear(weights), in);
    return results[0];
  });
  results[0] = first;
  for (Tensor& result : results) result = result.to(first.dtype());
  return results;
}

}  // namespace

Tensor linear(const Tensor& x, const QuantizedTensor& weight, const Tensor& bias) {
  const OpScope scope("linear");
  return apply_quantized_linear(x, {&weight, 1}, {bias})[0];
}

Tensors linear_each(const Tensor& x, const std::vector<QuantizedTensor>& weights,
                    const Tensors& biases) {
  const OpScope scope("linear_each");
  if (!biases.empty() && biases.size() != weights.size()) {
    fail(ErrorKind::argument, "expected no biases or one for each of {} weights, got {}",
         weights.size(), biases.size());
  }
  return weights.empty() ? Tensors() : apply_quantized_linear(x, weights, biases);
}

Tensor expert_linear(const Tensor& x, const QuantizedTensor& weight, const Tensor& chosen) {
  const OpScope scope("expert_linear");
  const WeightProduct op{WeightSpec(weight), WeightProduct::Role::forward};
  return with_autocast({x}, [&](const Tensors& narrowed) {
    return apply(op, {narrowed[0], weight.data(), chosen})[0];
  });
}

}  // namespace weft
