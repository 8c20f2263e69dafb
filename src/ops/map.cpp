#include "ops/map.h"

#include <algorithm>
#include <cmath>

#include "core/dtypes.h"
#include "core/fail.h"
#include "ops/map_op.h"
#include "tile/derivative.h"
#include "tile/emitter.h"

namespace weft {
namespace {

void require_taken(Takes takes, const Spec& spec) {
  if (takes == Takes::floats || takes == Takes::mixed_floats) return require_floating(spec);
  require_computable(spec);
  if (takes == Takes::numbers && spec.dtype == DType::boolean) {
    fail(ErrorKind::dtype, "expected floats or integers, got {}; convert it with to()", spec);
  }
  if (takes == Takes::integers && is_floating_point(spec.dtype)) {
    fail(ErrorKind::dtype, "expected integers or bool, got {}", spec);
  }
}

Scalar prepare_number(Scalar number, DType dtype, NumberUse use) {
  if (is_floating_point(dtype)) {
    const auto value = static_cast<float>(number.to_double());
    if (use != NumberUse::arithmetic && dtype == DType::f16) return float{Half(value)};
    if (use != NumberUse::arithmetic && dtype == DType::bf16) return float{BFloat16(value)};
    return number;
  }
  if (use == NumberUse::arithmetic && dtype == DType::boolean && number.dtype() != dtype) {
    fail(ErrorKind::dtype, "the number {} cannot go with bool; convert the tensor with to()",
         number);
  }
  // A number outside a narrow dtype's range still compares rightly, and sums wrap as in PyTorch.
  const bool is_whole = number.to_double() == std::trunc(number.to_double());
  require_fits(number, use == NumberUse::stored || !is_whole ? dtype : compute_dtype(dtype));
  if (use == NumberUse::stored && dtype == DType::boolean) return number.to_integer() != 0;
  return number;
}

}  // namespace

DType Map::shared_dtype(std::initializer_list<Operand> operands) const {
  const bool may_differ = options_.takes == Takes::truths || options_.takes == Takes::mixed_floats;
  const Spec* first = nullptr;
  DType of_numbers = DType::boolean;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    const Operand& operand = operands.begin()[i];
    if (!operand.is_tensor()) {
      of_numbers = std::max(of_numbers, default_dtype(operand.number()));
      continue;
    }
    const Spec& spec = operand.tensor().spec();
    if (options_.masks.contains(i)) {
      if (spec.dtype != DType::boolean)
        fail(ErrorKind::dtype, "expected a bool mask, got {}", spec);
    } else if (first && !may_differ) {
      require_same_dtype(*first, spec);
    } else {
      require_taken(options_.takes, spec);
      if (!first) first = &spec;
    }
  }
  if (options_.takes == Takes::truths) return DType::boolean;
  if (first) return first->dtype;
  require_taken(options_.takes, Spec(of_numbers, {}));
  return of_numbers;
}

const MapProgram& Map::program(DType dtype, std::size_t operand_count) const {
  const DType type = compute_dtype(dtype);
  auto& slot = programs_[(is_floating_point(type) ? 2 : 0) + size_of(type) / 8];
  const MapProgram* known = slot.load(std::memory_order_acquire);
  if (known) return *known;

  std::vector<DType> types(operand_count, type);
  for (std::size_t i = 0; i < operand_count; ++i) {
    if (options_.masks.contains(i) || options_.takes == Takes::truths) types[i] = DType::boolean;
  }
  const auto build = [](Callback callback, const std::vector<DType>& parameter_types) {
    tile::Emitter emitter(parameter_types);
    return emitter.finish(callback(emitter.parameters()));
  };
  const tile::Function function = build(expression_, types);
  std::optional<tile::Function> gradient;
  if (gradient_ && is_floating_point(type)) {
    gradient = build(gradient_, tile::gradient_parameters(function));
  }
  auto made = std::make_unique<const MapProgram>(std::string(name_), function, gradient);
  // Threads that race here each build the program, and the first to finish wins.
  return slot.compare_exchange_strong(known, made.get()) ? *made.release() : *known;
}

Tensors Map::run(std::initializer_list<Operand> operands, bool in_place) const {
  const OpScope scope(name_);
  const DType dtype = shared_dtype(operands);
  const MapProgram& typed = program(dtype, operands.size());
  Tensors in;
  MapOp::Numbers numbers;
  for (const Operand& operand : operands) {
    const bool is_tensor = operand.is_tensor();
    is_tensor ? in.emplace_back(operand.tensor()) : in.emplace_back();
    numbers.push_back(is_tensor ? 0 : prepare_number(operand.number(), dtype, options_.numbers));
  }
  const tile::Function& function = typed.function();
  std::optional<DType> output;
  if (!in_place) {
    output = function.type_of(function.results[0]) == DType::boolean ? DType::boolean : dtype;
  }
  return apply(MapOp(typed, numbers, output), in);
}

Tensor Map::operator()(std::initializer_list<Operand> operands) const {
  return std::move(run(operands, false)[0]);
}

Tensor Map::in_place(std::initializer_list<Operand> operands) const {
  run(operands, true);
  return operands.begin()->tensor();
}

}  // namespace weft
