#include "networks/transformer/component.h"

#include <weft/grad_mode.h>
#include <weft/ops/creation.h>
#include <weft/ops/elementwise.h>
#include <weft/ops/indexing.h>
#include <weft/ops/linalg.h>

namespace weft::models::transformer {
namespace {

/// Rows in another order than transformers' must not pass for those in a state dict.
std::string parameter_name(const std::string& usual, std::int64_t interleaving) {
  return interleaving > 0 ? "interleaved_" + usual : usual;
}

Tensor plain_parameter(const QuantizedTensor& value, const ModelOptions& options) {
  return dequantize(value, options.dtype).to(options.device).detach();
}

/// Empty if the weight needs a gradient or computes in f64.
std::optional<QuantizedTensor> as_frozen(const nn::Weight& weight) {
  if (weight.dtype() == DType::f64) return {};
  if (std::optional<QuantizedTensor> stored = weight.quantized()) return stored;
  if (weight.parameter().requires_grad() && is_grad_enabled()) return {};
  return QuantizedTensor(weight.values());
}

/// On the CPU, floats also go through the quantized products, since a plan would pack a second copy
/// of a plain matrix. On a GPU it does not, and the plain product has the tensor cores.
std::optional<QuantizedTensor> for_product(const nn::Weight& weight) {
  const bool is_wanted = weight.parameter().device().is_cpu() || weight.quantized();
  return is_wanted ? as_frozen(weight) : std::nullopt;
}

Tensor with_adapter(const Component& projection, const Tensor& x, const Tensor& y) {
  if (!projection.adapter) return y;
  const Tensor change = (*projection.adapter)(x);
  if (projection.interleaving == 0) return y + change;
  return y + interleave_pairs(change.expand(y.shape()), y.dim() - 1, projection.interleaving);
}

}  // namespace

Component Component::with_weight(const nn::Module& owner, const TensorEntry& entry,
                                 const QuantizedTensor& value, const ModelOptions& options,
                                 std::int64_t interleaving) {
  nn::Module handle = owner;
  const std::string own_name = parameter_name("weight", interleaving);
  if (entry.use == Use::plain) {
    const nn::Weight plain(handle.add_parameter(own_name, plain_parameter(value, options)));
    return {entry.module, owner, plain, interleaving};
  }
  const Tensor& data = value.data();
  const bool stays = !is_floating_point(data.dtype()) || options.dtype == DType::f32;
  const QuantizedTensor stored = stays ? value : QuantizedTensor(data.to(options.dtype));
  // A broadcast view has the parameter's shape without its memory, until the value replaces it.
  const Shape shape = entry.is_transposed ? Shape{entry.shape[1], entry.shape[0]} : entry.shape;
  const nn::Weight assigned(empty({}, {options.dtype}).expand(shape),
                            {entry.is_transposed, entry.use == Use::table});
  assigned.assign(stored.to(options.device));
  handle.add_weight(own_name, assigned.parameter(), assigned.options());
  return {entry.module, owner, assigned, interleaving};
}

void Component::add_bias(const QuantizedTensor& value, const ModelOptions& options) {
  bias =
      module.add_parameter(parameter_name("bias", interleaving), plain_parameter(value, options));
}

Tensor Component::look_up(const Tensor& index) const {
  const std::optional<QuantizedTensor> stored = weight.quantized();
  return stored ? embedding(index, *stored, weight.dtype()) : embedding(index, weight.values());
}

Tensor Component::operator()(const Tensor& x) const {
  const std::optional<QuantizedTensor> stored = for_product(weight);
  return with_adapter(*this, x,
                      stored ? linear(x, *stored, bias) : linear(x, weight.values(), bias));
}

Tensor Component::by_experts(const Tensor& x, const Tensor& chosen) const {
  if (const std::optional<QuantizedTensor> stored = as_frozen(weight))
    return expert_linear(x, *stored, chosen);
  // That op gives its weight no gradient, so every expert multiplies every row.
  const Tensor matrices = weight.values();
  const Tensor all =
      linear(x, matrices.flatten(0, 1)).unflatten(-1, {matrices.size(0), matrices.size(1)});
  Shape shape = chosen.shape();
  shape.push_back(matrices.size(0));
  shape.push_back(matrices.size(1));
  const Tensor of_each_choice = all.expand(shape);
  shape[shape.size() - 2] = 1;
  return gather(of_each_choice, -2, chosen.unsqueeze(-1).unsqueeze(-1).expand(shape)).squeeze(-2);
}

Tensors project_each(const Tensor& x, std::initializer_list<const Component*> projections) {
  std::vector<QuantizedTensor> weights;
  Tensors biases;
  for (const Component* each : projections) {
    if (const std::optional<QuantizedTensor> stored = for_product(each->weight))
      weights.push_back(*stored);
    biases.push_back(each->bias);
  }
  const bool is_one_op = weights.size() == projections.size();
  const Tensors products = is_one_op ? linear_each(x, weights, biases) : Tensors();
  Tensors results;
  for (const Component* each : projections)
    results.push_back(is_one_op ? with_adapter(*each, x, products[results.size()]) : (*each)(x));
  return results;
}

}  // namespace weft::models::transformer
