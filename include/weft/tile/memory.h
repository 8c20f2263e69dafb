#pragma once

#include <cstdint>

#include <weft/tile/value.h>

#pragma GCC visibility push(default)

// Tensors as a kernel sees them. They may have any strides. Every access is checked against their
// sizes: outside them a load gives its fill value, and a store does nothing.

namespace weft::tile {

/// A tensor that the kernel reads. Its elements arrive in the dtype that they are computed in: f32
/// for narrow floats, i32 for narrow integers and i64 for u32.
class In {
 public:
  /// False if the launch passed an undefined tensor, in which case all else is an error.
  bool defined() const { return dim_ >= 0; }
  /// The dtype in memory.
  DType dtype() const { return dtype_; }
  /// The dtype of the tiles that loads give.
  DType tile_dtype() const;
  int dim() const { return dim_; }
  /// Known only at run time, as an i64 scalar.
  Value size(int axis, Location location = Location::current()) const;

  /// The box that starts at `origin`, which holds an integer scalar for each axis of the tensor. A
  /// `shape` with fewer axes than that spans the last ones. `fill` is a scalar.
  Value load(const Values& origin, const Shape& shape, const Value& fill = 0,
             Location location = Location::current()) const;

  /// The elements at `coordinates`: an integer tile for each axis, broadcast against each other.
  Value gather(const Values& coordinates, const Value& fill = 0,
               Location location = Location::current()) const;

  /// The coordinates of the elements with these numbers in row-major order. A number past the last
  /// element gives coordinates outside the tensor, which must have an axis.
  Values unravel(Arg position) const;

 protected:
  friend class Emitter;

  std::uint64_t kernel_ = 0;
  int index_ = 0;
  int dim_ = -1;
  DType dtype_ = DType::f32;
};

/// A tensor that the kernel writes, and may read. Values are converted as by `Tensor::to`. A block
/// sees its own earlier writes, and must not rely on those of other blocks.
class Out : public In {
 public:
  /// Writes `value` to the box of its shape that starts at `origin`.
  void store(const Values& origin, Arg value) const;

  /// Writes `value`, which broadcasts with the coordinates, where the bool `mask` holds. Of several
  /// writes to one element, any may win.
  void scatter(const Values& coordinates, Arg value, Arg mask = true) const;

  /// Like `scatter`, but adds, and no addition from any block is lost. For f32, f64, i32 and i64.
  void atomic_add(const Values& coordinates, Arg value, Arg mask = true) const;
};

}  // namespace weft::tile

#pragma GCC visibility pop
