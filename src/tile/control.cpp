#include <weft/tile/control.h>
#include <weft/tile/math.h>

#include "tile/emitter.h"

namespace weft::tile {
namespace {

/// Builds a region. `body` is the user's code, so it runs outside any `Site`.
void build_region(const Instruction& opening, Location location, const Carried& carried,
                  const std::function<void(Value)>& body) {
  Values carries;
  const Value start = [&] {
    const Site site(location);
    std::vector<Instruction> initial;
    for (const Value& variable : carried) {
      initial.push_back(
          {Opcode::carry, variable.dtype(), {site->id_of(variable)}, {}, variable.shape()});
    }
    const Value opened = site->append(opening);
    for (const Instruction& carry : initial) carries.push_back(site->append(carry));
    return opened;
  }();
  for (std::size_t i = 0; i < carried.size(); ++i) carried[i].get() = carries[i];

  body(Emitter::adaptable(start));

  const Site site(location);
  std::vector<Instruction> yields;
  for (std::size_t i = 0; i < carried.size(); ++i) {
    const DType type = carries[i].dtype();
    const Shape shape = carries[i].shape();
    const Value next = site->expand(site->adapt(carried[i], type), shape);
    yields.push_back(
        {Opcode::yield, type, {site->id_of(carries[i]), site->id_of(next)}, {}, shape});
  }
  for (const Instruction& yield : yields) site->append(yield);
  site->append({Opcode::end, DType::boolean, {site->id_of(start)}});
  site->close_region(start);
  for (std::size_t i = 0; i < carried.size(); ++i) {
    const Instruction& yield = yields[i];
    carried[i].get() =
        site->append({Opcode::result, yield.type, {yield.operands[0]}, {}, yield.shape});
  }
}

ValueId scalar_operand(const Arg& x, DType type, const char* what) {
  const Site site(x.location);
  if (!x.shape().empty())
    site->misuse(ErrorKind::shape, "{} must be a scalar, got the tile {}", what, x.shape());
  const bool widens = type == DType::i64 && !Emitter::is_number(x) && x.dtype() == DType::i32;
  return site->id_of(widens ? cast(x, type) : site->adapt(x, type));
}

void when(const Arg& condition, const Carried& carried, const std::function<void()>& body) {
  const Instruction opening{Opcode::when,
                            DType::boolean,
                            {scalar_operand(condition, DType::boolean, "a branch's condition")}};
  build_region(opening, condition.location, carried, [&](const Value&) { body(); });
}

}  // namespace

Value block_id(int axis, Location location) {
  const Site site(location);
  if (axis < 0 || axis > 2)
    site->misuse(ErrorKind::shape, "a grid has the axes 0 to 2, and not {}", axis);
  return Emitter::adaptable(
      site->append({.opcode = Opcode::block_id, .type = DType::i64, .axes = {axis}}));
}

void loop(Arg begin, Arg end, std::int64_t step, const Carried& carried,
          const std::function<void(Value index)>& body) {
  if (step < 1)
    Site(begin.location)
        ->misuse(ErrorKind::argument, "a loop's step must be positive, got {}", step);
  const Instruction opening{Opcode::loop,
                            DType::i64,
                            {scalar_operand(begin, DType::i64, "a loop's bound"),
                             scalar_operand(end, DType::i64, "a loop's bound")},
                            step};
  build_region(opening, begin.location, carried, body);
}

void branch(Arg condition, const Carried& carried, const std::function<void()>& then,
            const std::function<void()>& otherwise) {
  // The else branch is a second `when`. If the first does not run, the carried variables reach the
  // second unchanged.
  when(condition, carried, then);
  if (!otherwise) return;
  const Value opposite = [&] {
    const Site site(condition.location);
    return ~site->adapt(condition, DType::boolean);
  }();
  when(Arg(opposite, condition.location), carried, otherwise);
}

void check(Arg condition, std::string_view message, ErrorKind kind) {
  Site(condition.location)->check(condition, {kind, std::string(message)});
}

}  // namespace weft::tile
