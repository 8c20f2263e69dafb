#include "ops/elementwise/map_op.h"

#include "core/fail.h"
#include "core/fork.h"
#include "core/layout.h"
#include "dispatch/formula.h"
#include "ops/broadcast.h"
#include "tile/derivative.h"
#include "tile/simplify.h"

namespace weft {

MapProgram::MapProgram(std::string name, const tile::Function& function,
                       std::optional<tile::Function> stated_gradient)
    : name_(std::move(name)),
      function_(tile::without_dead_code(function)),
      stated_gradient_(std::move(stated_gradient)),
      loop_(function_) {}

MapProgram::Gradient MapProgram::make_gradient(int parameter) const {
  if (!is_floating_point(function_.type_of(parameter))) return {};
  const bool is_stated = stated_gradient_ && parameter < std::ssize(stated_gradient_->results);
  std::optional<tile::Function> gradient =
      is_stated ? stated_gradient_ : derivative(function_, parameter);
  if (!gradient) return {};
  if (is_stated) gradient->results = {gradient->results[parameter]};
  auto [function, sources] = without_unused_parameters(*gradient);
  if (function.body.size() == 1 && sources.size() == 1) return {std::move(sources), nullptr};
  return {std::move(sources),
          std::make_unique<MapProgram>(fmt::format("{}_backward{}", name_, parameter), function)};
}

const std::vector<MapProgram::Gradient>& MapProgram::gradients() const {
  std::call_once(derived_, [&] {
    const NoFork no_fork;
    gradients_.resize(function_.parameter_count);
    for (int i = 0; i < function_.parameter_count; ++i) gradients_[i] = make_gradient(i);
  });
  return gradients_;
}

Specs MapOp::outputs(const Specs& in) const {
  Specs out;
  if (output_dtype_) {
    Shape shape = in[0].shape;
    for (std::size_t i = 1; i < in.size(); ++i) {
      if (in[i] && in[i].shape != shape) shape = broadcast_shapes(shape, in[i].shape);
    }
    out.push_back(elementwise_result(in, *output_dtype_, std::move(shape)));
    return out;
  }
  for (std::size_t i = 0; i < in.size(); ++i) {
    const bool fits = i < written_count() ? in[i] && in[i].shape == in[0].shape
                                          : broadcasts_to(in[i].shape, in[0].shape);
    if (!fits) {
      fail(ErrorKind::shape, "{} does not broadcast to the destination, {}", in[i], in[0]);
    }
  }
  return out;
}

bool MapOp::cpu(const Tensors& in, const Tensors& out) const {
  const std::span<const Tensor> written(in.data(), written_count());
  program_->loop().run(in, numbers_, output_dtype_ ? std::span(out) : written);
  return true;
}

bool MapOp::portable(const Tensors& in, const Tensors& out) const {
  program_->kernels().run(in, numbers_, out);
  return true;
}

Saved MapOp::saved(Positions needs) const {
  Saved saved;
  const int count = program_->function().parameter_count;
  for (int i = 0; i < count; ++i) {
    if (!needs.contains(i)) continue;
    for (const int source : program_->gradients()[i].sources) {
      if (source < count) saved.inputs.add(source);
      if (source == count) saved.outputs.add(0);
    }
  }
  return saved;
}

Tensors MapOp::backward(const Backward& context) const {
  Tensors available = context.in;
  available.push_back(context.out[0]);
  available.push_back(context.grads[0]);

  Tensors grads(context.in.size());
  for (std::size_t i = 0; i < grads.size(); ++i) {
    const MapProgram::Gradient& gradient = program_->gradients()[i];
    if (!context.needs.contains(i) || gradient.sources.empty()) continue;
    Tensors arguments;
    Numbers numbers;
    for (const std::size_t source : gradient.sources) {
      arguments.push_back(available[source]);
      numbers.push_back(source < numbers_.size() ? numbers_[source] : Scalar());
    }
    const Spec& input = context.specs[i];
    const Tensor full =
        gradient.program
            ? apply(MapOp(*gradient.program, numbers, input.dtype, owner_), arguments)[0]
            : arguments[0];
    grads[i] = sum_to_shape(full, input.shape);
  }
  return grads;
}

Traits MapOp::traits() const {
  Traits traits{.elementwise = true, .pure = true, .sliced_output = true};
  for (std::size_t i = 0; i < written_count(); ++i) traits.writes.add(i);
  return traits;
}

OpParameters MapOp::parameters() const {
  OpParameters list{
      {"function", tile::to_string(program_->function())},
      {"output", std::string(output_dtype_ ? to_string(*output_dtype_) : "in place")}};
  for (const Scalar number : numbers_) list.push_back({"number", number});
  return list;
}

std::optional<Formula> MapOp::formula(const Specs& /*in*/) const {
  if (!output_dtype_) return {};
  return Formula({owner_, &program_->function()}, numbers_);
}

std::optional<InputAxes> MapOp::independent_along(const Specs& in, int axis) const {
  return broadcast_input_axes(in, axis);
}

}  // namespace weft
