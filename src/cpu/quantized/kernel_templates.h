// The integer kernels, written once for all instruction sets. A lane is an output, and the same
// four activations are broadcast to all lanes.
//
// An `Isa` has the vector types `Words`, `Ints` and `Floats`, a few conversions, and `Dot<zero
// point>`:
//
//   arithmetic          see `Arithmetic`
//   subtracted          how much of the zero point `part` takes off the codes
//   parts, part(c, p)   the codes as the multiply instruction takes them, in one vector or two
//   add(sums, w, x)     adds the products
//   total(sums)         the sums as 32-bit integers
//
// The files that include this are compiled for instructions that a processor may lack. So nothing
// here may call an inline function that other files use too, such as std::min: the linker could
// keep this copy for all of them.

#pragma once

#include <utility>

#include "cpu/quantized/byte_kernel.h"
#include "cpu/quantized/kernels.h"
#include "cpu/quantized/unpacking.h"

namespace weft::cpu {

// How far the loops over a block's groups and a group's words are unrolled. For the baseline, which
// few processors run, unrolling them would add almost a megabyte of code.
#if defined(__AVX2__) || defined(__ARM_FEATURE_DOTPROD)
constexpr int long_unrolling = 16;
#else
constexpr int long_unrolling = 1;
#endif

/// What the formats that can share tile kernels have in common.
template <class Isa, class Dot, int Group, bool HasStart, bool HasOffset>
struct TileKernels {
  using Words = typename Isa::Words;
  using Floats = typename Isa::Floats;
  using Step = ActivationStep<Dot::parts>;

  static constexpr int lanes = sizeof(Words) / 4;
  static constexpr int panel_vectors = panel_rows / lanes;
  static constexpr int vectors = Isa::tile_panels * panel_vectors;
  static constexpr int groups = step_columns / Group;
  static constexpr int words = Group / 4;

  struct Unpacked {
    Words codes[Dot::parts][words][vectors];
    Floats scales[vectors];
    Floats offsets[vectors];
  };
  static_assert(sizeof(Unpacked) * (most_kernel_columns / Group) <= most_unpacked_bytes);

  [[gnu::always_inline]] static Words start(const Step& x, int group) {
    return HasStart ? Words{} + x.starts[group] : Words{};
  }

  [[gnu::always_inline]] static Floats add_scaled(Floats result, Words sums, Floats scales,
                                                  Floats offsets, const Step& x, int group) {
    const Floats products = __builtin_convertvector(Dot::total(sums), Floats);
    result = Isa::multiply_add(products, scales * x.scale, result);
    return HasOffset ? Isa::multiply_add(offsets, x.sums[group] - Floats{}, result) : result;
  }

  /// `sums` is [tokens, Vectors].
  template <int Vectors>
  [[gnu::noinline]] static void store(const Floats* sums, int tokens, const TileResult& result) {
    if (result.columns < std::int64_t{Vectors} * lanes) {
      return store_partial_tile(reinterpret_cast<const float*>(sums), tokens, Vectors * lanes,
                                result);
    }
    const TileResult to = result;
    for (std::int64_t token = 0; token < tokens; ++token) {
      for (std::int64_t v = 0; v < Vectors; ++v) {
        Floats y = {};
        if (to.addend) std::memcpy(&y, to.addend + token * to.addend_stride + v * lanes, sizeof(y));
        y += *sums++;
        std::memcpy(to.y + token * to.stride + v * lanes, &y, sizeof(y));
      }
    }
  }

  /// The integer sums take up the registers. The float results are touched only once for each
  /// group, so they stay in memory.
  template <int Tokens>
  [[gnu::always_inline]] static void add_group(const Unpacked& weights, const Step* x, int group,
                                               Floats* results) {
    // Keeps the compiler from holding results in registers, and spilling sums in their place.
    asm volatile("" : : "r"(results) : "memory");
    Words sums[Tokens][vectors];
#pragma GCC unroll 8
    for (int token = 0; token < Tokens; ++token) {
#pragma GCC unroll 4
      for (int v = 0; v < vectors; ++v) sums[token][v] = start(x[token], group);
    }
#pragma GCC unroll long_unrolling
    for (int k = 0; k < Dot::parts * words; ++k) {
      const int part = k / words;
      const int i = k % words;
#pragma GCC unroll 8
      for (int token = 0; token < Tokens; ++token) {
        const Words four = Words{} + x[token].words[part][group * words + i];
#pragma GCC unroll 4
        for (int v = 0; v < vectors; ++v) {
          sums[token][v] = Dot::add(sums[token][v], weights.codes[part][i][v], four);
        }
      }
    }
#pragma GCC unroll 8
    for (int token = 0; token < Tokens; ++token) {
#pragma GCC unroll 4
      for (int v = 0; v < vectors; ++v) {
        Floats& result = results[token * vectors + v];
        result = add_scaled(result, sums[token][v], weights.scales[v],
                            HasOffset ? weights.offsets[v] : Floats{}, x[token], group);
      }
    }
  }

  template <int Tokens>
  static void multiply(const std::byte* unpacked, std::int64_t steps, const std::byte* activations,
                       const TileResult& result, const NextWeights& next) {
    const auto* weights = reinterpret_cast<const Unpacked*>(unpacked);
    const auto* x = reinterpret_cast<const Step*>(activations);
    Floats results[Tokens * vectors];
#pragma GCC unroll 32
    for (Floats& each : results) each = Floats{};
    for (std::int64_t token = 0; token < Tokens; ++token) {
      __builtin_prefetch(result.y + token * result.stride, 1);
    }
    const std::int64_t bytes_per_step = next.bytes_per_step;
    std::int64_t fetched = 0;
    for (std::int64_t step = 0; step < steps; ++step, x += Tokens) {
      for (; fetched < (step + 1) * bytes_per_step; fetched += 64) {
#pragma GCC unroll 4
        for (const std::byte* panel : next.panels) __builtin_prefetch(panel + fetched, 0, 2);
      }
#pragma GCC unroll 1
      for (int group = 0; group < groups; ++group) add_group<Tokens>(*weights++, x, group, results);
    }
    store<vectors>(results, Tokens, result);
  }
};

template <class Isa, Encoding Kind>
struct KernelsOfFormat {
  using Words = typename Isa::Words;
  using Floats = typename Isa::Floats;
  using Format = unpacking::Format<Isa, Kind>;
  using Dot = typename Isa::template Dot<Format::zero_point>;
  static constexpr int zero_point = Format::zero_point - Dot::subtracted;
  using Tile = TileKernels<Isa, Dot, Format::group, zero_point != 0, Format::has_offset>;

  static constexpr int block_steps = Format::layout.size / step_columns;
  static constexpr int block_groups = Format::layout.size / Format::group;
  static constexpr std::int64_t panel_block_bytes = panel_rows * Format::layout.bytes;
  static constexpr std::int64_t block_lines = (panel_block_bytes + 63) / 64;

  /// Prefetches the share of one group, as panel `own` works on its block at `offset`.
  [[gnu::always_inline]] static void prefetch(const TaskPanels& panels, std::int64_t own,
                                              std::int64_t offset, int group) {
    if constexpr (block_groups == 1) {
      constexpr std::int64_t distance = 448;  // It covers the latency of main memory.
#pragma GCC unroll 16
      for (std::int64_t line = 0; line < block_lines; ++line) {
        __builtin_prefetch(panels[own] + offset + distance + 64 * line);
      }
    } else {
      // Whole blocks are too long to alternate, so each fetches a quarter of all four next ones.
      constexpr std::int64_t quarter = panel_block_bytes / task_panels;
      constexpr std::int64_t lines = (quarter + 63) / 64 * task_panels;
      offset += panel_block_bytes + 256 + own * quarter;
#pragma GCC unroll long_unrolling
      for (std::int64_t i = lines * group / block_groups; i < lines * (group + 1) / block_groups;
           ++i) {
        __builtin_prefetch(panels[i % task_panels] + offset + i / task_panels * 64);
      }
    }
  }

  [[gnu::always_inline]] static Floats offset_of(const Format& blocks, int group) {
    if constexpr (Format::has_offset) return blocks.offset(group);
    return Floats{};
  }

  /// Adds one block position of a panel, for one token. `V` counts the panel's vectors.
  template <std::int64_t... V>
  [[gnu::always_inline]] static void add_blocks(const TaskPanels& panels, std::int64_t own,
                                                std::int64_t offset, const typename Tile::Step* x,
                                                Floats* totals,
                                                std::integer_sequence<std::int64_t, V...>) {
    const Format rows[] = {Format{{panels[own] + offset, V * Tile::lanes}}...};
    Floats results[] = {totals[V]...};
#pragma GCC unroll long_unrolling
    for (int g = 0; g < block_groups; ++g) {
      prefetch(panels, own, offset, g);
      const int step = g / Tile::groups;
      const int group = g % Tile::groups;
      Words sums[] = {(void(V), Tile::start(x[step], group))...};
#pragma GCC unroll 8
      for (int k = 0; k < Tile::words; ++k) {
        // Most formats keep the codes of k and k + 4 in one word.
        const int i = Tile::groups == 1 ? k / 2 + k % 2 * 4 : group * Tile::words + k;
        const Words codes[] = {rows[V].codes(step, i)...};
#pragma GCC unroll 2
        for (int part = 0; part < Dot::parts; ++part) {
          const Words four = Words{} + x[step].words[part][i];
          ((sums[V] = Dot::add(sums[V], Dot::part(codes[V], part), four)), ...);
        }
      }
      ((results[V] = Tile::add_scaled(results[V], sums[V], rows[V].scale(g), offset_of(rows[V], g),
                                      x[step], group)),
       ...);
      // Loading a word again is cheaper than the spill that comes of keeping it for a later group.
      asm volatile("" : : : "memory");
    }
    ((totals[V] = results[V]), ...);
  }

  static void multiply_row(const TaskPanels& panels, std::int64_t count, std::int64_t blocks,
                           const std::byte* activations, const TileResult* results) {
    const auto* x = reinterpret_cast<const typename Tile::Step*>(activations);
    Floats totals[task_panels][Tile::panel_vectors] = {};
    for (std::int64_t block = 0; block < blocks; ++block, x += block_steps) {
#pragma GCC unroll 1
      for (std::int64_t own = 0; own < count; ++own) {
        add_blocks(panels, own, block * panel_block_bytes, x, totals[own],
                   std::make_integer_sequence<std::int64_t, Tile::panel_vectors>());
      }
    }
    for (std::int64_t own = 0; own < count; ++own) {
      Tile::template store<Tile::panel_vectors>(totals[own], 1, results[own]);
    }
  }

  static void unpack(const std::byte* const* panels, std::int64_t blocks, std::byte* to) {
    auto* unpacked = reinterpret_cast<typename Tile::Unpacked*>(to);
    for (std::int64_t block = 0; block < blocks; ++block, unpacked += block_groups) {
#pragma GCC unroll 1
      for (std::int64_t v = 0; v < Tile::vectors; ++v) {
        const Format rows{{panels[v / Tile::panel_vectors] + block * panel_block_bytes,
                           v % Tile::panel_vectors * Tile::lanes}};
#pragma GCC unroll long_unrolling
        for (int g = 0; g < block_groups; ++g) {
#pragma GCC unroll 8
          for (int i = 0; i < Tile::words; ++i) {
            const Words codes = rows.codes(g / Tile::groups, g % Tile::groups * Tile::words + i);
#pragma GCC unroll 2
            for (int part = 0; part < Dot::parts; ++part) {
              unpacked[g].codes[part][i][v] = Dot::part(codes, part);
            }
          }
          unpacked[g].scales[v] = rows.scale(g);
          if constexpr (Format::has_offset) unpacked[g].offsets[v] = rows.offset(g);
        }
      }
    }
  }

  template <int... Counts>
  static consteval FormatKernels table(std::integer_sequence<int, Counts...>) {
    return {{Dot::arithmetic, Format::group, zero_point},
            multiply_row,
            unpack,
            {Tile::template multiply<Counts + 1>...}};
  }
};

template <class Isa>
consteval IntegerKernels integer_kernels_for() {
  return []<std::size_t... Positions>(std::index_sequence<Positions...>) consteval {
    return IntegerKernels{Isa::tile_panels,
                          {KernelsOfFormat<Isa, block_layouts[Positions].encoding>::table(
                              std::make_integer_sequence<int, tile_tokens>())...},
                          KernelsOfBytes<Isa>::table()};
  }(std::make_index_sequence<block_layouts.size()>());
}

}  // namespace weft::cpu
