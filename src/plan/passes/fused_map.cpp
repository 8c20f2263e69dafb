#include "plan/passes/fused_map.h"

#include <algorithm>

#include "core/fail.h"
#include "core/layout.h"
#include "plan/interned.h"
#include "tile/simplify.h"

namespace weft::plan {
namespace {

bool has_16_bit_result(const Step& step) {
  return step.out[0].dtype() == DType::f16 || step.out[0].dtype() == DType::bf16;
}

/// Whether a small change to the operands changes the result only a little.
bool is_continuous(const Step& step) {
  using enum tile::Opcode;
  const auto is_discontinuous = [](const tile::Instruction& instruction) {
    const tile::Opcode code = instruction.opcode;
    return is_comparison(code) || is_rounding(code) || code == rem || code == cast ||
           code == bit_cast;
  };
  const std::optional<Formula> formula = formula_of(step);
  return formula && std::ranges::none_of(formula->function().body, is_discontinuous);
}

}  // namespace

bool FusedMap::cpu(const Tensors& in, const Tensors& out) const {
  program_->loop().run(in, numbers_, out);
  return true;
}

bool FusedMap::portable(const Tensors& in, const Tensors& out) const {
  program_->kernels().run(in, numbers_, out);
  return true;
}

OpParameters FusedMap::parameters() const {
  OpParameters list{{"function", tile::to_string(program_->function())}};
  for (const Scalar number : numbers_) list.push_back({"number", number});
  return list;
}

std::optional<Formula> formula_in_any_layout(const Step& step) {
  if (step.out.empty() || !step.is_pure()) return {};
  std::optional<Formula> formula = step.op->formula(specs_of(step.in));
  if (!formula || !formula->function().failures.empty()) return {};
  const auto broadcasts = [&](const Tensor& input) {
    return !input.defined() || broadcasts_to(input.shape(), step.out[0].shape());
  };
  if (formula->function().parameter_count != std::ssize(step.in) ||
      formula->function().results.size() != step.out.size() ||
      !std::ranges::all_of(step.in, broadcasts)) {
    fail(ErrorKind::shape,
         "{} has a formula, so it must give one output, to which all of its inputs broadcast",
         step.op->name());
  }
  return formula;
}

std::optional<Formula> formula_of(const Step& step) {
  if (step.out.empty() || !step.out[0].is_contiguous()) return {};
  return formula_in_any_layout(step);
}

std::optional<KnownOp> known_op_of(const Step& step) {
  if (step.out.size() != 1 || !step.is_pure()) return {};
  return step.op->known_as(specs_of(step.in));
}

bool is_known_as(const Step& step, KnownOp::Kind kind) {
  const std::optional<KnownOp> known = known_op_of(step);
  return known && known->kind == kind;
}

bool is_conversion(const Step& step) {
  const std::optional<Formula> formula = formula_of(step);
  return formula && formula->function().results[0] < formula->function().parameter_count;
}

std::optional<AxisReduction> reduction_of(const Step& step) {
  if (step.in.size() != 1 || step.out.size() != 1 || !step.is_pure()) return {};
  return step.op->axis_reduction();
}

bool may_skip_narrowing(const Step& source, const Step& user) {
  const DType dtype = source.out[0].dtype();
  return tile::tile_dtype(dtype) == dtype || (has_16_bit_result(source) && !is_conversion(source) &&
                                              has_16_bit_result(user) && is_continuous(user));
}

void add_function(const tile::Function& function, Signature& signature) {
  signature.add(function.body.size(), function.results.size());
  for (const tile::Instruction& each : function.body) {
    signature.add(each.opcode, each.type, each.operands, each.immediate, each.shape, each.axes);
  }
  for (const tile::ValueId result : function.results) signature.add(result);
}

tile::ValueId FormulaWriter::append(const tile::Instruction& instruction) {
  function_.body.push_back(instruction);
  return static_cast<tile::ValueId>(function_.body.size()) - 1;
}

tile::ValueId FormulaWriter::converted(tile::ValueId value, DType type) {
  return function_.type_of(value) == type ? value : append({tile::Opcode::cast, type, {value}});
}

tile::ValueId FormulaWriter::argument(const Tensor& tensor, Scalar number, DType type) {
  if (const tile::ValueId* made = values_.find(buffer_of(tensor))) return converted(*made, type);
  for (std::size_t i = 0; i < in_.size(); ++i) {
    const bool is_same = tensor.defined() ? is_same_operand(tensor, in_[i])
                                          : !in_[i].defined() && number == numbers_[i];
    if (is_same && function_.type_of(parameters_[i]) == type) return parameters_[i];
  }
  in_.push_back(tensor);
  numbers_.push_back(number);
  parameters_.push_back(append({tile::Opcode::parameter, type, {}, function_.parameter_count++}));
  return parameters_.back();
}

void FormulaWriter::add(const Step& step) {
  if (const std::optional<Formula> formula = formula_of(step)) add(step, *formula);
}

void FormulaWriter::add(const Step& step, const Formula& formula) {
  const tile::Function& function = formula.function();
  const Formula::Numbers& numbers = formula.numbers();
  SmallVector<tile::ValueId, 32> renamed;
  for (const tile::Instruction& instruction : function.body) {
    if (instruction.opcode == tile::Opcode::parameter) {
      const std::size_t position = renamed.size();
      renamed.push_back(argument(step.in[position], numbers[position], instruction.type));
      continue;
    }
    renamed.push_back(append(instruction));
    for (tile::ValueId& operand : function_.body.back().operands) operand = renamed[operand];
  }
  for (std::size_t i = 0; i < step.out.size(); ++i) {
    values_[buffer_of(step.out[i])] =
        converted(renamed[function.results[i]], tile::tile_dtype(step.out[i].dtype()));
  }
  caller_ = step.caller;
  parts_.insert(parts_.end(), step.parts.begin(), step.parts.end());
}

std::shared_ptr<const FusedMap> FormulaWriter::make_op(const Tensors& results) {
  function_.results.clear();
  for (const Tensor& result : results) function_.results.push_back(values_[buffer_of(result)]);
  Signature signature;
  add_function(function_, signature);
  // Layers that repeat, and plans for other sizes, share a program, which is compiled only once.
  auto& programs = made_once([] { return Interned<const MapProgram>(); });
  const auto program = programs.find_or_add(signature.take(), [&] {
    return std::make_shared<const MapProgram>("fused", tile::with_parameters_first(function_));
  });
  return std::make_shared<FusedMap>(program, numbers_, specs_of(results));
}

Step FormulaWriter::finish(const Tensors& results) {
  return {make_op(results), in_, results, caller_, parts_};
}

}  // namespace weft::plan
