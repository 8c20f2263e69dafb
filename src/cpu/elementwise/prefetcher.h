#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include <weft/small_vector.h>

#include "cpu/cache_line.h"

namespace weft::cpu {

/// Prefetches the next block's memory while this block is computed.
///
/// An interpreter accesses tensors only in a block's first and last instructions, so without
/// prefetching, memory traffic and arithmetic would not overlap. The prefetches are spread over all
/// instructions, since a core stalls when more than a few are outstanding.
class Prefetcher {
 public:
  /// Smaller tensors are likely to be in the L2 cache already.
  static constexpr std::int64_t least_tensor_bytes = 256 << 10;

  void clear() { streams_.clear(); }
  void drop_finished() {
    const auto is_finished = [](const Stream& stream) { return stream.next >= stream.end; };
    streams_.resize(std::remove_if(streams_.begin(), streams_.end(), is_finished) -
                    streams_.begin());
  }
  /// Adds a range to prefetch. It may lie outside any allocation.
  void add(std::uintptr_t first, std::int64_t bytes) {
    if (streams_.size() < most_streams) streams_.push_back({first, first + bytes});
  }

  /// Fetches up to this much more of each range.
  void advance(std::int64_t bytes) {
    for (Stream& stream : streams_) {
      const std::uintptr_t end = std::min<std::uintptr_t>(stream.end, stream.next + bytes);
      std::uintptr_t next = stream.next;
#pragma GCC unroll 4
      for (; next < end; next += cache_line_bytes)
        __builtin_prefetch(reinterpret_cast<void*>(next), 0, 2);
      stream.next = next;
    }
  }

 private:
  static constexpr std::size_t most_streams = 8;

  struct Stream {
    std::uintptr_t next;
    std::uintptr_t end;
  };

  SmallVector<Stream, most_streams> streams_;
};

}  // namespace weft::cpu
