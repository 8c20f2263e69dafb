#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "gpu/lowering/chunk.h"
#include "gpu/lowering/layout.h"
#include "gpu/lowering/writer.h"

namespace weft::gpu {

/// A tile whose elements are computed on demand.
struct TileSource {
  DType type;
  Shape shape;
  /// The layout in which they are cheapest to get.
  Layout layout;
  /// Emits the statements that compute one element, and returns an expression for it.
  std::function<std::string(const Index&)> at;
};

/// Emits the operations in which the threads of a block pass values to each other. Each may use all
/// of shared memory while it runs. They note their accesses, and leave the barriers to
/// `place_barriers`.
class Cooperation {
 public:
  Cooperation(Writer& writer, int threads, const Capabilities& device)
      : writer_(writer),
        threads_(threads),
        warp_size_(device.warp_size),
        shared_bytes_(device.shared_memory_bytes) {}

  /// Computes each thread's elements into its registers.
  RegisterTile materialize(const TileSource& source, const Layout& layout);

  /// Converts a tile to another layout, through shared memory.
  RegisterTile exchange(const RegisterTile& tile, const Layout& layout);
  RegisterTile reduce(const TileSource& source, std::int64_t axis, tile::Opcode combiner);
  RegisterTile scan(const TileSource& source, std::int64_t axis, tile::Opcode combiner);
  /// Adds the product of `a` and `b` to `sums`.
  void add_product(const RegisterTile& sums, const TileSource& a, const TileSource& b);
  /// The same on tensor cores, for factors whose values `narrow` holds exactly.
  void add_mma_product(const RegisterTile& sums, const TileSource& a, const TileSource& b,
                       DType narrow);

  int shared_words() const { return shared_words_; }

 private:
  RegisterTile declare(DType type, const Layout& layout);
  /// How many values fit in shared memory.
  std::int64_t capacity(DType type) const;
  void reserve(DType type, std::int64_t count);
  std::string read(DType type, const std::string& slot);
  void write(DType type, const std::string& slot, const std::string& value);

  /// Stores one element in shared memory, given its row or column, its offset in the chunk, and its
  /// value.
  using Put = std::function<void(const std::string&, const std::string&, const std::string&)>;
  void stage(const TileSource& factor, int inner_axis, const Chunk& chunk, const Put& put);

  void combine_by_shuffle(const RegisterTile& partial, int place, tile::Opcode combiner);
  void combine_in_shared_memory(const RegisterTile& partial, const Layout& places,
                                tile::Opcode combiner);
  void scan_across(const RegisterTile& runs, const Layout& places, tile::Opcode combiner);

  Writer& writer_;
  int threads_;
  int warp_size_;
  std::int64_t shared_bytes_;
  int shared_words_ = 0;
};

}  // namespace weft::gpu
