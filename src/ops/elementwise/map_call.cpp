#include "ops/elementwise/map_call.h"

#include <algorithm>
#include <cmath>

#include "core/dtypes.h"
#include "core/fail.h"
#include "ops/elementwise/map_op.h"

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

DType shared_dtype(const MapOptions& options, std::span<const Operand> operands) {
  const bool may_differ = options.takes == Takes::truths || options.takes == Takes::mixed_floats;
  const Spec* first = nullptr;
  DType of_numbers = DType::boolean;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    const Operand& operand = operands[i];
    if (!operand.is_tensor()) {
      of_numbers = widened_for(of_numbers, operand.number());
      continue;
    }
    const Spec& spec = operand.tensor().spec();
    if (options.masks.contains(i)) {
      if (spec.dtype != DType::boolean)
        fail(ErrorKind::dtype, "expected a bool mask, got {}", spec);
    } else if (first && !may_differ) {
      require_same_dtype(*first, spec);
    } else {
      require_taken(options.takes, spec);
      if (!first) first = &spec;
    }
  }
  if (options.takes == Takes::truths) return DType::boolean;
  if (first) return first->dtype;
  require_taken(options.takes, Spec(of_numbers, {}));
  return of_numbers;
}

}  // namespace

MapCall::MapCall(const MapOptions& options, std::span<const Operand> operands)
    : operands_(operands), number_use_(options.numbers), dtype_(shared_dtype(options, operands)) {}

Tensors MapCall::run(const MapProgram& program, bool in_place,
                     std::shared_ptr<const MapProgram> owner) const {
  Tensors in;
  MapOp::Numbers numbers;
  for (const Operand& operand : operands_) {
    const bool is_tensor = operand.is_tensor();
    is_tensor ? in.emplace_back(operand.tensor()) : in.emplace_back();
    numbers.push_back(is_tensor ? 0 : prepare_number(operand.number(), dtype_, number_use_));
  }
  std::optional<DType> output;
  if (!in_place) {
    const DType result = program.function().type_of(program.function().results[0]);
    output = result == compute_dtype(dtype_) ? dtype_ : result;
  }
  return apply(MapOp(program, numbers, output, std::move(owner)), in);
}

}  // namespace weft
