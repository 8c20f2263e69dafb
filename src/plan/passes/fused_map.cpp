#include "plan/passes/fused_map.h"

#include <algorithm>
#include <bit>

#include "tile/simplify.h"

namespace weft::plan {
namespace {

bool is_same_number(Scalar a, Scalar b) {
  if (a.dtype() != b.dtype()) return false;
  if (!is_floating_point(a.dtype())) return a.to_integer() == b.to_integer();
  return std::bit_cast<std::uint64_t>(a.to_double()) == std::bit_cast<std::uint64_t>(b.to_double());
}

/// Whether a function's load and store convert as `Tensor::to` does, and as fast.
bool is_plain_conversion(const Spec& from, const Spec& to) {
  const auto is_computed_as = [&](auto accepts) {
    return accepts(from.dtype) && accepts(to.dtype);
  };
  const auto itself = [](DType dtype) { return tile::tile_dtype(dtype) == dtype; };
  const auto f32 = [](DType dtype) { return tile::tile_dtype(dtype) == DType::f32; };
  if (from.dtype == DType::f8 || to.dtype == DType::f8 || !from.is_contiguous()) return false;
  return from.dtype != to.dtype && (is_computed_as(itself) || is_computed_as(f32));
}

bool gives_halves(const Step& step) {
  return step.out[0].dtype() == DType::f16 || step.out[0].dtype() == DType::bf16;
}

/// Whether a small change to the operands changes the result only a little.
bool is_continuous(const Step& step) {
  using enum tile::Opcode;
  const auto leaps = [](const tile::Instruction& instruction) {
    const tile::Opcode code = instruction.opcode;
    return is_comparison(code) || (code >= floor && code <= trunc) || code == rem || code == cast ||
           code == bit_cast;
  };
  const std::optional<Formula> formula = formula_of(step);
  return formula && std::ranges::none_of(formula->function.body, leaps);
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

std::optional<Formula> formula_of(const Step& step) {
  if (step.out.empty()) return {};
  if (const auto* fused = dynamic_cast<const FusedMap*>(step.op.get())) {
    return Formula{fused->program().function(), fused->numbers()};
  }
  if (const auto* map = dynamic_cast<const MapOp*>(step.op.get())) {
    if (!map->program().function().failures.empty()) return {};
    return Formula{map->program().function(), map->numbers()};
  }
  if (!step.is_built_in("copy") || !is_plain_conversion(step.in[0].spec(), step.out[0].spec())) {
    return {};
  }
  const tile::Instruction parameter{
      tile::Opcode::parameter, tile::tile_dtype(step.in[0].dtype()), {}, 0};
  return Formula{{.body = {parameter}, .parameter_count = 1, .results = {0}}, {Scalar()}};
}

bool may_stay_unstored(const Step& source, const Step& user) {
  const DType dtype = source.out[0].dtype();
  return tile::tile_dtype(dtype) == dtype || (gives_halves(source) && !source.is_built_in("copy") &&
                                              gives_halves(user) && is_continuous(user));
}

tile::ValueId FormulaWriter::append(const tile::Instruction& instruction) {
  function_.body.push_back(instruction);
  return static_cast<tile::ValueId>(function_.body.size()) - 1;
}

tile::ValueId FormulaWriter::converted(tile::ValueId value, DType type) {
  return function_.type_of(value) == type ? value : append({tile::Opcode::cast, type, {value}});
}

tile::ValueId FormulaWriter::argument(const Tensor& tensor, Scalar number, DType type) {
  if (const auto made = values_.find(buffer_of(tensor)); made != values_.end()) {
    return converted(made->second, type);
  }
  for (std::size_t i = 0; i < in_.size(); ++i) {
    const bool is_same = tensor.defined()
                             ? is_same_operand(tensor, in_[i])
                             : !in_[i].defined() && is_same_number(number, numbers_[i]);
    if (is_same && function_.type_of(parameters_[i]) == type) return parameters_[i];
  }
  in_.push_back(tensor);
  numbers_.push_back(number);
  parameters_.push_back(append({tile::Opcode::parameter, type, {}, function_.parameter_count++}));
  return parameters_.back();
}

void FormulaWriter::add(const Step& step) {
  const auto [function, numbers] = formula_of(step).value_or(Formula());
  std::vector<tile::ValueId> renamed;
  for (tile::Instruction instruction : function.body) {
    if (instruction.opcode == tile::Opcode::parameter) {
      const std::size_t position = renamed.size();
      renamed.push_back(argument(step.in[position], numbers[position], instruction.type));
      continue;
    }
    for (tile::ValueId& operand : instruction.operands) operand = renamed[operand];
    renamed.push_back(append(instruction));
  }
  for (std::size_t i = 0; i < step.out.size(); ++i) {
    values_[buffer_of(step.out[i])] =
        converted(renamed[function.results[i]], tile::tile_dtype(step.out[i].dtype()));
  }
  caller_ = step.caller;
  parts_.insert(parts_.end(), step.parts.begin(), step.parts.end());
}

Step FormulaWriter::finish(const Tensors& results) const {
  tile::Function function = function_;
  Specs specs;
  for (const Tensor& result : results) {
    function.results.push_back(value_of(result));
    specs.push_back(result.spec());
  }
  return {std::make_shared<FusedMap>(tile::with_parameters_first(function), numbers_, specs), in_,
          results, caller_, parts_};
}

}  // namespace weft::plan
