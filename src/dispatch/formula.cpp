#include "dispatch/formula.h"

#include <algorithm>

#include "core/fail.h"
#include "tile/emitter.h"

namespace weft {

tile::Function trace_expression(const std::function<tile::Values(const tile::Values&)>& lambda,
                                const char* what, const std::vector<DType>& parameter_types,
                                std::size_t count, DType type) {
  tile::Emitter emitter(parameter_types);
  tile::Values results = lambda(emitter.parameters());
  if (results.size() != count) {
    fail(ErrorKind::argument, "the {} gave {} values, and must give {}", what, results.size(),
         count);
  }
  for (tile::Value& result : results) {
    if (tile::Emitter::is_number(result)) result = emitter.cast(result, type);
  }
  tile::Function function = emitter.finish(results);
  for (const tile::Instruction& instruction : function.body) {
    const tile::Opcode opcode = instruction.opcode;
    if (!is_elementwise(opcode) && group_of(opcode) != tile::OpcodeGroup::input) {
      fail(ErrorKind::argument, "the {} uses {}, which is not elementwise; write a tile::Kernel",
           what, to_string(opcode));
    }
  }
  return function;
}

Formula::Formula(const Specs& in, const std::function<tile::Value(const tile::Values&)>& expression)
    : numbers_(in.size()) {
  if (in.empty()) fail(ErrorKind::argument, "a formula needs at least one input");
  std::vector<DType> types;
  for (const Spec& input : in) types.push_back(tile::tile_dtype(input.dtype));
  const auto as_list = [&](const tile::Values& values) { return tile::Values{expression(values)}; };
  function_ =
      std::make_shared<tile::Function>(trace_expression(as_list, "formula", types, 1, types[0]));
}

InputAxes broadcast_input_axes(const Specs& in, int axis) {
  int rank = 0;
  for (const Spec& input : in) rank = std::max(rank, input.dim());
  InputAxes axes;
  for (const Spec& input : in) {
    const int own = axis - (rank - input.dim());
    axes.push_back(own >= 0 && input.shape[own] != 1 ? std::optional(own) : std::nullopt);
  }
  return axes;
}

}  // namespace weft
