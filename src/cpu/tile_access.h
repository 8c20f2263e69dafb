#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include <weft/tensor.h>

#include "cpu/instruction_loops.h"

// A kernel's loads and stores. Nothing here touches an element outside the tensor.

namespace weft::cpu {

/// A tile-shaped box in a tensor, which may reach past its edges.
class Box {
 public:
  /// `origin` holds a uniform i64 for each axis of the tensor, and `tile` spans the last ones.
  Box(const Tensor& tensor, std::span<const Block> origin, const Shape& tile);

  bool is_whole() const { return is_whole_; }

  /// The box's own memory, if that is just what a tile of this type would be. Otherwise null.
  void* direct(DType type) const { return is_whole_ && is_dense_ && type == dtype_ ? first_ : nullptr; }

  // These pass over the tile's elements that are outside the tensor.
  void read(void* tile, DType type) const;
  void write(const void* tile, DType type) const;

 private:
  template <class Copy>
  void for_each_row(void* tile, DType type, const Copy& copy) const;

  const Shape& tile_;
  const std::int64_t* strides_;  // Of the axes that the tile spans.
  DType dtype_;
  // The part that is inside. Without any, `first_` is null.
  std::byte* first_ = nullptr;
  std::array<std::int64_t, max_rank> sizes_;
  std::int64_t first_in_tile_ = 0;
  bool is_whole_ = false;
  bool is_dense_ = true;
};

/// The elements of a tensor that tiles of coordinates name.
class Places {
 public:
  /// `room` holds 16 bytes for each of the `count` elements. Those that `mask` rules out, if it is
  /// given, count as outside.
  Places(const Tensor& tensor, std::span<const Block> coordinates, const Block* mask, std::int64_t count, std::byte* room);

  void gather(void* tile, DType type, Block fill) const;
  void scatter(const void* tile, DType type) const;
  /// The tile has the tensor's dtype.
  void add(const void* tile) const;

 private:
  void* first_;
  DType dtype_;
  std::int64_t count_;
  std::int64_t* offsets_;
  void* staged_;
};

}  // namespace weft::cpu
