// The exact product of two matrices of bytes, written once for all instruction sets, on the terms
// of kernel_templates.h. A register tile is a few rows by one panel of weights, for the whole
// depth.

#pragma once

#include <cstring>
#include <utility>

#include "cpu/quantized/kernels.h"

namespace weft::cpu {

template <class Isa>
struct KernelsOfBytes {
  using Words = typename Isa::Words;
  using Dot = typename Isa::template Dot<128>;

  static constexpr int lanes = sizeof(Words) / 4;
  static constexpr int width = Isa::tile_panels * panel_rows;
  static constexpr int vectors = width / lanes;
  /// As many as leave registers for the operands.
  static constexpr int tile_rows = lanes == 16 ? 8 : (lanes == 8 && Dot::parts == 1 ? 6 : 4);

  [[gnu::always_inline]] static Words load(const std::uint32_t* from) {
    Words words;
    std::memcpy(&words, from, sizeof(words));
    return words;
  }

  static std::uint32_t prepare_row(const std::uint8_t* from, std::int64_t count, std::uint8_t flip,
                                   std::uint32_t* to) {
    using Element [[gnu::may_alias]] =
        std::conditional_t<Dot::parts == 1, std::int8_t, std::int16_t>;
    auto* const elements = reinterpret_cast<Element*>(to);
    const auto place_of = [](std::int64_t i) {
      return Dot::parts == 1 ? i : (i & ~3) + (i & 1) * 2 + (i >> 1 & 1);
    };
    std::uint32_t sum = 0;
    for (std::int64_t i = 0; i < count; ++i) {
      const int value = (from[i] ^ flip ^ 0x80) - 0x80;
      elements[place_of(i)] = static_cast<Element>(value);
      sum += value;
    }
    for (std::int64_t i = count; i % 4 != 0; ++i) elements[place_of(i)] = 0;
    return sum;
  }

  template <int Rows>
  static void multiply(const ByteTile& tile) {
    Words sums[Rows][vectors] = {};
    const std::uint32_t* const x = tile.rows;
    const std::int64_t stride = tile.row_stride;
    for (std::int64_t word = 0; word < tile.words; ++word) {
      __builtin_prefetch(tile.prefetch + word * tile.prefetch_step, 0, 2);
#pragma GCC unroll 2
      for (int part = 0; part < Dot::parts; ++part) {
        Words codes[vectors];
#pragma GCC unroll 4
        for (int v = 0; v < vectors; ++v)
          codes[v] = Dot::part(load(tile.panel + word * width + v * lanes), part);
#pragma GCC unroll 8
        for (int i = 0; i < Rows; ++i) {
          const Words factor = Words{} + x[i * stride + word * Dot::parts + part];
#pragma GCC unroll 4
          for (int v = 0; v < vectors; ++v) sums[i][v] = Dot::add(sums[i][v], codes[v], factor);
        }
      }
    }
#pragma GCC unroll 4
    for (int v = 0; v < vectors; ++v) {
      const Words column_sums = load(tile.panel + tile.words * width + v * lanes);
      const Words column_zeros = load(tile.column_zeros + v * lanes);
#pragma GCC unroll 8
      for (int i = 0; i < Rows; ++i) {
        const Words result = Words(Dot::total(sums[i][v])) - column_zeros * tile.row_sums[i] -
                             column_sums * tile.row_zeros[i];
        std::memcpy(tile.result + i * tile.result_stride + v * lanes, &result, sizeof(result));
      }
    }
  }

  static consteval ByteKernels table() {
    ByteKernels kernels{Dot::parts, Dot::subtracted, tile_rows, prepare_row, {}};
    [&]<int... Counts>(std::integer_sequence<int, Counts...>) {
      ((kernels.multiply[Counts] = multiply<Counts + 1>), ...);
    }(std::make_integer_sequence<int, tile_rows>());
    return kernels;
  }
};

}  // namespace weft::cpu
