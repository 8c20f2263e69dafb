#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "gpu/lowering/layout.h"
#include "gpu/lowering/window.h"
#include "gpu/lowering/writer.h"

namespace weft::gpu {

/// A tile whose elements are computed on demand.
struct TileSource {
  DType type;
  Shape shape;
  /// The layout in which they are cheapest to get.
  Layout layout;
  /// Writes what one element takes, and gives an expression for it.
  std::function<std::string(const Index&)> at;
};

/// Writes the operations in which threads pass values to each other. Each has the whole of shared
/// memory for as long as it lasts. They note their accesses, and leave barriers to
/// `place_barriers`.
class Cooperation {
 public:
  Cooperation(Writer& writer, int threads, const Capabilities& device)
      : writer_(writer),
        threads_(threads),
        warp_size_(device.warp_size),
        shared_bytes_(device.shared_memory_bytes) {}

  /// Computes every element, with no cooperation.
  HeldTile hold(const TileSource& source, const Layout& layout);

  /// The same tile in another layout.
  HeldTile exchange(const HeldTile& tile, const Layout& layout);
  HeldTile reduce(const TileSource& source, std::int64_t axis, tile::Opcode combiner);
  HeldTile scan(const TileSource& source, std::int64_t axis, tile::Opcode combiner);
  /// Adds the product of `a` and `b` to `sums`.
  void add_product(const HeldTile& sums, const TileSource& a, const TileSource& b);
  /// The same on tensor cores, for factors whose values `narrow` holds exactly.
  void add_narrow_product(const HeldTile& sums, const TileSource& a, const TileSource& b,
                          DType narrow);

  int shared_words() const { return shared_words_; }

 private:
  HeldTile declare(DType type, const Layout& layout);
  /// How many values fit in shared memory.
  std::int64_t capacity(DType type) const;
  void reserve(DType type, std::int64_t count);
  std::string read(DType type, const std::string& slot);
  void write(DType type, const std::string& slot, const std::string& value);

  /// Is given an element's row or column, its place in the window, and its value.
  using Put = std::function<void(const std::string&, const std::string&, const std::string&)>;
  void stage(const TileSource& factor, int inner_axis, const Window& window, const Put& put);

  void combine_pairs(const HeldTile& partial, int place, tile::Opcode combiner);
  void combine_across(const HeldTile& partial, const Layout& places, tile::Opcode combiner);
  void scan_across(const HeldTile& runs, const Layout& places, tile::Opcode combiner);

  Writer& writer_;
  int threads_;
  int warp_size_;
  std::int64_t shared_bytes_;
  int shared_words_ = 0;
};

}  // namespace weft::gpu
