#include <weft/tile/math.h>
#include <weft/tile/memory.h>

#include "tile/emitter.h"

namespace weft::tile {
namespace {

Value as_coordinate(Emitter& emitter, const Value& x) {
  if (!Emitter::is_number(x) && !is_integer(x.dtype())) {
    emitter.misuse(ErrorKind::dtype, "coordinates must be integers, got {}", x.dtype());
  }
  return emitter.cast(x, DType::i64);
}

Values checked_coordinates(Emitter& emitter, const In& tensor, const Values& coordinates) {
  emitter.index_of(tensor);
  if (std::ssize(coordinates) != tensor.dim()) {
    emitter.misuse(ErrorKind::shape, "the tensor has {} axes, but {} coordinates are given",
                   tensor.dim(), coordinates.size());
  }
  Values wide;
  for (const Value& coordinate : coordinates) wide.push_back(as_coordinate(emitter, coordinate));
  return wide;
}

void require_scalar(const Emitter& emitter, const Value& x, const char* what) {
  if (!x.shape().empty())
    emitter.misuse(ErrorKind::shape, "{} must be a scalar, got the tile {}", what, x.shape());
}

Value emit_access(Emitter& emitter, Opcode opcode, const In& tensor, const Values& operands,
                  const Shape& shape) {
  Instruction instruction{.opcode = opcode,
                          .type = tensor.tile_dtype(),
                          .shape = shape,
                          .tensor = emitter.index_of(tensor)};
  for (const Value& operand : operands) instruction.operands.push_back(emitter.id_of(operand));
  return emitter.append(instruction);
}

/// A load or a store. `last` is the fill or the value.
Value access_box(Emitter& emitter, Opcode opcode, const In& tensor, const Values& origin,
                 const Value& last, const Shape& shape) {
  Values operands = checked_coordinates(emitter, tensor, origin);
  for (const Value& coordinate : operands) require_scalar(emitter, coordinate, "an origin");
  if (std::ssize(shape) > tensor.dim()) {
    emitter.misuse(ErrorKind::shape, "the tile {} has more axes than the tensor's {}", shape,
                   tensor.dim());
  }
  operands.push_back(last);
  return emit_access(emitter, opcode, tensor, operands, shape);
}

void write_scattered(Opcode opcode, const Out& tensor, const Values& coordinates, const Arg& value,
                     const Value& mask) {
  const Site site(value.location);
  Values operands = checked_coordinates(*site, tensor, coordinates);
  operands.push_back(cast(value, tensor.tile_dtype()));
  operands.push_back(site->adapt(mask, DType::boolean));
  const Shape shape = site->align(operands);
  emit_access(*site, opcode, tensor, operands, shape);
}

}  // namespace

DType In::tile_dtype() const { return tile::tile_dtype(dtype_); }

Value In::size(int axis, Location location) const {
  const Site site(location);
  const int index = site->index_of(*this);
  if (axis < -dim_ || axis >= dim_)
    site->misuse(ErrorKind::shape, "a tensor of {} axes has no axis {}", dim_, axis);
  return Emitter::adaptable(site->append({.opcode = Opcode::size,
                                          .type = DType::i64,
                                          .axes = {axis < 0 ? axis + dim_ : axis},
                                          .tensor = index}));
}

Value In::load(const Values& origin, const Shape& shape, const Value& fill,
               Location location) const {
  const Site site(location);
  require_scalar(*site, fill, "the fill");
  return access_box(*site, Opcode::load, *this, origin, site->adapt(fill, tile_dtype()), shape);
}

Value In::gather(const Values& coordinates, const Value& fill, Location location) const {
  const Site site(location);
  Values operands = checked_coordinates(*site, *this, coordinates);
  operands.push_back(site->adapt(fill, tile_dtype()));
  const Shape shape = site->align(operands);
  return emit_access(*site, Opcode::gather, *this, operands, shape);
}

Values In::unravel(Arg position) const {
  const Site site(position.location);
  size(0);  // Refuses a tensor without axes.
  Values coordinates(dim_, 0);
  Value rest = as_coordinate(*site, position);
  for (int axis = dim_ - 1; axis > 0; --axis) {
    const Value outer = rest / size(axis);
    coordinates[axis] = rest - outer * size(axis);
    rest = outer;
  }
  coordinates[0] = rest;
  return coordinates;
}

void Out::store(const Values& origin, Arg value) const {
  const Site site(value.location);
  access_box(*site, Opcode::store, *this, origin, cast(value, tile_dtype()), value.shape());
}

void Out::scatter(const Values& coordinates, Arg value, Arg mask) const {
  write_scattered(Opcode::scatter, *this, coordinates, value, mask);
}

void Out::atomic_add(const Values& coordinates, Arg value, Arg mask) const {
  const Site site(value.location);
  if (dtype_ != tile_dtype() || dtype_ == DType::boolean) {
    site->misuse(ErrorKind::dtype, "atomic_add takes f32, f64, i32 or i64, got {}", dtype_);
  }
  write_scattered(Opcode::atomic_add, *this, coordinates, value, mask);
}

}  // namespace weft::tile
