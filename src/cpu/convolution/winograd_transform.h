// The linear maps of Winograd's F(4 x 4, 3 x 3), for one panel_width() of channels at a time:
//
//   output tile = output(input(input tile) * filter(3 x 3 taps)), where * is element by element.

#pragma once

#include <cstdint>

namespace weft::cpu {

enum class TileTransform : uint8_t {
  input,           ///< 6 x 6 to 6 x 6
  filter,          ///< 3 x 3 to 6 x 6
  output,          ///< 6 x 6 to 4 x 4
  output_adjoint,  ///< 4 x 4 to 6 x 6
  filter_adjoint,  ///< 6 x 6 to 3 x 3
};

/// Square tiles, each element of which is a panel_width() of adjacent floats.
template <class T>
struct Tiles {
  T* data = nullptr;
  int64_t tile_stride = 0;
  int64_t row_stride = 0;
  int64_t column_stride = 0;
};

/// Transforms `count` tiles. `output` and `filter_adjoint`, which leave the Winograd domain, add
/// `bias`, which is panel_width() floats or null.
void transform_tiles(TileTransform transform, int64_t count, const Tiles<const float>& from,
                     const Tiles<float>& to, const float* bias = nullptr);

}  // namespace weft::cpu
