#pragma once

#include <memory>
#include <optional>
#include <string>
#include <unordered_map>

#include "ops/elementwise/map_op.h"
#include "plan/graph.h"

namespace weft::plan {

/// A fused elementwise op, with one or more results of the same shape. As in `MapOp`, an undefined
/// input i stands for the scalar `numbers[i]`.
class FusedMap final : public PureOp {
 public:
  FusedMap(std::shared_ptr<const MapProgram> program, MapOp::Numbers numbers, Specs results)
      : program_(std::move(program)), numbers_(std::move(numbers)), results_(std::move(results)) {}

  const MapProgram& program() const { return *program_; }
  const MapOp::Numbers& numbers() const { return numbers_; }

  std::string_view name() const override { return program_->name(); }
  Specs outputs(const Specs& /*in*/) const override { return results_; }
  bool cpu(const Tensors& in, const Tensors& out) const override;
  bool portable(const Tensors& in, const Tensors& out) const override;
  Traits traits() const override {
    return {.elementwise = true, .pure = true, .sliced_output = true};
  }
  OpParameters parameters() const override;
  std::optional<Formula> formula(const Specs& /*in*/) const override {
    return Formula({program_, &program_->function()}, numbers_);
  }

 private:
  std::shared_ptr<const MapProgram> program_;
  MapOp::Numbers numbers_;
  Specs results_;
};

/// Nothing for a step that is not elementwise, works in place or can fail.
std::optional<Formula> formula_in_any_layout(const Step& step);
/// The same for a step whose result is contiguous, as fusion needs.
std::optional<Formula> formula_of(const Step& step);

/// Nothing for a step that is not pure.
std::optional<KnownOp> known_op_of(const Step& step);
bool is_known_as(const Step& step, KnownOp::Kind kind);

/// Whether its formula only changes the dtype.
bool is_conversion(const Step& step);

/// Nothing for a step that is not a plain reduction.
std::optional<AxisReduction> reduction_of(const Step& step);

/// Whether fusion may pass the result of `source` to `user` without narrowing it to its dtype.
/// Narrow integers must be stored, so that they wrap around. A 16-bit float may stay in f32 if
/// `source` is no explicit conversion, and `user` is a continuous function with a 16-bit float
/// result.
bool may_skip_narrowing(const Step& source, const Step& user);

/// Adds what is equal for two elementwise functions only if they compute the same.
void add_function(const tile::Function& function, Signature& signature);

/// Builds one fused elementwise function by inlining the formulas of several steps.
class FormulaWriter {
 public:
  /// Makes this the next parameter.
  void add_input(const Tensor& input) { argument(input, {}, tile::tile_dtype(input.dtype())); }
  /// Inlines the step's formula. An operand that an earlier added step produces must be that result
  /// itself, and no other view of it. All other operands become parameters.
  void add(const Step& step);
  /// The same with a given formula, for a step whose operands a pass has changed since the trace.
  void add(const Step& step, const Formula& formula);

  /// The op that gives these results, which are outputs of added steps, from `inputs()`.
  std::shared_ptr<const FusedMap> make_op(const Tensors& results);
  const Tensors& inputs() const { return in_; }
  /// That op as a step.
  Step finish(const Tensors& results);

 private:
  tile::ValueId append(const tile::Instruction& instruction);
  tile::ValueId converted(tile::ValueId value, DType type);
  tile::ValueId argument(const Tensor& tensor, Scalar number, DType type);

  tile::Function function_;
  Tensors in_;
  MapOp::Numbers numbers_;
  SmallVector<tile::ValueId, 16> parameters_;
  BufferMap<tile::ValueId> values_;
  std::string caller_;
  std::vector<std::string> parts_;
};

}  // namespace weft::plan
