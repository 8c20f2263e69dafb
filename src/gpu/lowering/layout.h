#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <weft/driver.h>

#include "tile/ir.h"

// Which thread holds which element of a tile. All sizes are powers of two, so an element's position
// in row-major order is a list of bits, and each axis is a range of that list. A reshape keeps the
// list, a permutation reorders it, and a broadcast or a reduction adds or drops bits.

namespace weft::gpu {

inline constexpr int in_register = -1;

/// The number of consecutive elements in a vectorized load or store.
inline constexpr int vector_width = 4;

/// For each bit of a position, lowest first: the bit of the thread id that it equals, or
/// `in_register` if it selects among a thread's registers. Threads whose ids differ only in bits
/// that are not listed hold copies of the same elements.
using Layout = std::vector<int>;

/// A bit of a u32 variable.
struct Bit {
  std::string variable;
  int place;
};

/// A position in a tile, as bits of variables in the generated code, lowest first.
using Index = std::vector<Bit>;

/// The base-2 logarithm of a power of two.
int bits_in(std::int64_t size);

/// The range of a position's bits that belongs to one axis.
struct AxisBits {
  AxisBits(const Shape& shape, std::int64_t axis);

  template <class T>
  std::vector<T> of(const std::vector<T>& bits) const {
    return {bits.begin() + first, bits.begin() + first + count};
  }

  template <class T>
  std::vector<T> removed_from(std::vector<T> bits) const {
    bits.erase(bits.begin() + first, bits.begin() + first + count);
    return bits;
  }

  int first = 0;
  int count;
};

/// How many elements each thread holds.
int register_count(const Layout& layout);

/// The position of a thread's element number `counter`.
Index index_at(const Layout& layout, const std::string& counter);

/// The layout in which each thread already holds the elements that it accesses by `index`.
Layout layout_of(const Index& index);

/// The position as an expression of type u32.
std::string to_expression(const Index& index);

/// A condition that is true in just one of the threads that hold copies of the same elements. Empty
/// if the layout has no copies.
std::string is_first_owner(const Layout& layout, int threads);

/// For each bit of the position in the operand of a broadcast, reshape or permutation, which bit of
/// the position in the result it is.
std::vector<int> operand_bits(const tile::Instruction& view, const Shape& operand_shape);

/// Whether an access is a load or a store of a rectangular box, and not a gather or a scatter.
bool is_box(const tile::Instruction& access);

/// A tile that is materialized in the threads' registers.
struct RegisterTile {
  /// The variable or array element at `index`, which must be one that the thread holds.
  std::string at(const Index& index) const;
  /// The thread's element number `counter`.
  std::string element(std::string_view counter) const;

  DType type;
  std::string name;
  Layout layout;
};

/// A kernel's number of threads, and a layout for each shape. Tiles of one shape share a layout, so
/// operating on them element by element takes no exchange between threads.
class Layouts {
 public:
  Layouts(const tile::Function& function, const Capabilities& device);

  int threads() const { return threads_; }
  Layout of(const Shape& shape) const;

  /// Whether this is a load or a store that moves `vector_width` elements at a time.
  bool is_vectorized(const tile::Instruction& instruction) const;
  /// If this `dot` is for the tensor cores, the dtype of its factors.
  std::optional<DType> mma_dtype(tile::ValueId dot) const;

 private:
  Layout in_register_blocks(const Shape& shape) const;
  void choose_vectorized_shapes(const tile::Function& function);

  int threads_;
  std::map<tile::ValueId, DType> mma_products_;
  std::vector<std::pair<Shape, Layout>> chosen_;  // The first entry for a shape wins.
  std::vector<Shape> vectorized_shapes_;          // `chosen_` takes precedence.
};

}  // namespace weft::gpu
