#pragma once

// Enough of CUDA Tile C++ for masked loads, sums and stores along one axis.

#define __tile_global__ __global__
#define __tile__

namespace cuda::tiles {

inline stand_in::Index bid() { return stand_in::now.block; }

template <int Size>
struct shape {};

struct extents {
  long long count;
};

template <class T>
struct tensor_span {
  T* first;
  extents sizes;
};

template <class T, int Size>
struct tile {
  friend tile operator+(tile a, const tile& b) {
    for (int i = 0; i < Size; ++i) a.values[i] += b.values[i];
    return a;
  }

  T values[Size];
};

template <class T, int Size>
struct partition_view {
  using Tile = tile<decltype(+T()), Size>;

  Tile load_masked(long long number) const {
    Tile loaded = {};
    for (int i = 0; i < Size && number * Size + i < span.sizes.count; ++i) {
      loaded.values[i] = span.first[number * Size + i];
    }
    return loaded;
  }

  void store_masked(const Tile& stored, long long number) const {
    for (int i = 0; i < Size && number * Size + i < span.sizes.count; ++i) {
      span.first[number * Size + i] = stored.values[i];
    }
  }

  tensor_span<T> span;
  shape<Size> tile_shape;
};

template <class T>
tensor_span(T*, extents) -> tensor_span<T>;
template <class T, int Size>
partition_view(tensor_span<T>, shape<Size>) -> partition_view<T, Size>;

}  // namespace cuda::tiles
