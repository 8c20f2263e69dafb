#pragma once

#include <cstdint>
#include <source_location>
#include <type_traits>
#include <vector>

#include <weft/error.h>
#include <weft/scalar.h>
#include <weft/shape.h>

#pragma GCC visibility push(default)

namespace weft::tile {

/// The most elements that a tile may have.
inline constexpr std::int64_t max_tile_elements = 1 << 16;

/// The place in the user's source that an error names.
using Location = std::source_location;

/// A tile in a kernel that is being built: a small array whose dtype (bool, i32, i64, f32 or f64)
/// and shape are fixed, with a power of two for each size. Operating on values appends instructions
/// to the kernel, and computes nothing.
///
/// Operands broadcast, and must have one dtype. Plain numbers take the dtype of the tile beside
/// them, and so do block ids, sizes, loop indices and scalar arguments, except that a float never
/// becomes an integer unasked.
class Value {
 public:
  template <class T>
    requires std::is_arithmetic_v<T>
  Value(T number) : number_(number) {}
  explicit Value(weft::Scalar number) : number_(number) {}

  /// A plain number has none, which is an error.
  DType dtype(Location location = Location::current()) const;
  /// Empty for a scalar.
  Shape shape(Location location = Location::current()) const;

 private:
  friend class Emitter;

  weft::Scalar number_;
  std::uint64_t kernel_ = 0;  // 0 for a plain number.
  int id_ = 0;
  bool adapts_ = false;
};

using Values = std::vector<Value>;

/// A value as an operand. It notes where it was passed, since an operator can take no `Location`.
class Arg : public Value {
 public:
  Arg(const Value& value, Location at = Location::current()) : Value(value), location(at) {}
  template <class T>
    requires std::is_arithmetic_v<T>
  Arg(T number, Location at = Location::current()) : Value(number), location(at) {}

  Location location;
};

/// The smallest power of two that is at least `size`, which may be up to 2^62.
std::int64_t next_power_of_two(std::int64_t size);

}  // namespace weft::tile

#pragma GCC visibility pop
