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
// in row-major order is a list of bits, and each axis is a stretch of that list. A reshape keeps
// the list, a permutation reorders it, and a broadcast or a reduction adds or drops bits.

namespace weft::gpu {

inline constexpr int in_register = -1;

/// How many neighbouring elements a wide load or store moves.
inline constexpr int run_length = 4;

/// For each bit of a position, lowest first: the bit of the thread's number that it equals, or
/// `in_register` if it chooses among a thread's own elements. Threads whose numbers differ only in
/// bits that are not listed hold the same elements.
using Layout = std::vector<int>;

/// A bit of a u32 variable.
struct Bit {
  std::string variable;
  int place;
};

/// A position as the generated code knows it, lowest bit first.
using Index = std::vector<Bit>;

/// The base-2 logarithm of a power of two.
int bits_in(std::int64_t size);

/// The stretch of a position's bits that is one axis.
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

/// The layout in which each thread holds the elements that it reaches by `index`.
Layout layout_of(const Index& index);

/// An expression of type u32.
std::string to_expression(const Index& index);

/// A condition that picks one among the threads that hold the same elements. Empty if none do.
std::string is_first_holder(const Layout& layout, int threads);

/// For each bit of the position in the operand of a broadcast, reshape or permutation, which bit of
/// the position in the result it is.
std::vector<int> operand_bits(const tile::Instruction& view, const Shape& operand_shape);

/// Whether an access is to a box of a tensor, and not to elements by their coordinates.
bool is_box(const tile::Instruction& access);

/// A tile that lies in the threads' variables.
struct HeldTile {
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

  /// Whether this is a load or a store whose elements each thread holds in runs.
  bool moves_runs(const tile::Instruction& instruction) const;
  /// If this `dot` is for the tensor cores, the dtype of its factors.
  std::optional<DType> narrow_factors(tile::ValueId dot) const;

 private:
  Layout in_register_blocks(const Shape& shape) const;
  void choose_runs(const tile::Function& function);

  int threads_;
  std::map<tile::ValueId, DType> narrow_products_;
  std::vector<std::pair<Shape, Layout>> chosen_;  // The first for a shape counts.
  std::vector<Shape> in_runs_;                    // Unless a layout is chosen.
};

}  // namespace weft::gpu
