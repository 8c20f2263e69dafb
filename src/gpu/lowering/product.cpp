// The matrix products of `Cooperation`. Both factors are staged in shared memory, in chunks along
// the inner axis that are as long as fits.

#include "core/fail.h"
#include "gpu/lowering/cooperation.h"
#include "gpu/lowering/tensor_cores.h"

namespace weft::gpu {
namespace {

Unroll unrolling_for(const RegisterTile& sums) {
  constexpr int largest_unrolled_block = 64;
  return register_count(sums.layout) <= largest_unrolled_block ? Unroll::always : Unroll::free;
}

}  // namespace

void Cooperation::stage(const TileSource& factor, int inner_axis, const Chunk& chunk,
                        const Put& put) {
  const AxisBits inner_bits(factor.shape, inner_axis);
  writer_.branch(is_first_owner(factor.layout, threads_), [&] {
    writer_.repeat(register_count(factor.layout), [&](const std::string& i) {
      const Index index = index_at(factor.layout, i);
      const Index k = inner_bits.of(index);
      writer_.branch(chunk.holds(k), [&] {
        put(to_expression(inner_bits.removed_from(index)), chunk.offset(k), factor.at(index));
      });
    });
  });
}

// For each step along the inner axis, a thread reads one value for each of its rows and columns,
// and updates its whole block of sums.

void Cooperation::add_product(const RegisterTile& sums, const TileSource& a, const TileSource& b) {
  const DType type = sums.type;
  const std::int64_t rows = a.shape[0];
  const std::int64_t inner = a.shape[1];
  const std::int64_t columns = b.shape[1];
  const int depth = chunk_size(inner, capacity(type) / (rows + columns));
  // Padding the rows to an odd length avoids bank conflicts along a column.
  const int padding = (rows + columns) * depth + rows + depth <= capacity(type) ? 1 : 0;
  const std::int64_t b_start = rows * (depth + padding);
  reserve(type, b_start + depth * (columns + padding));
  const auto a_slot = [&](const std::string& row, const std::string& k) {
    return fmt::format("{} * {}u + {}", row, depth + padding, k);
  };
  const auto b_slot = [&](const std::string& column, const std::string& k) {
    return fmt::format("{}u + {} * {}u + {}", b_start, k, columns + padding, column);
  };

  const auto put_at = [&](const auto& slot) {
    return [&](const std::string& line, const std::string& k, const std::string& value) {
      write(type, slot(line, k), value);
    };
  };

  const Unroll unroll = unrolling_for(sums);
  const auto fetch = [&](const AxisBits& bits, const std::string& k, const auto& slot) {
    RegisterTile line = declare(type, bits.of(sums.layout));
    const auto fetch_one = [&](const std::string& i) {
      writer_.assign(line.element(i), read(type, slot(to_expression(index_at(line.layout, i)), k)));
    };
    writer_.repeat(register_count(line.layout), fetch_one, unroll);
    return line;
  };

  const AxisBits row_bits({rows, columns}, 0);
  const AxisBits column_bits({rows, columns}, 1);
  const auto add_outer_product = [&](const std::string& k) {
    const RegisterTile left = fetch(row_bits, k, a_slot);
    const RegisterTile right = fetch(column_bits, k, b_slot);
    const auto add_one = [&](const std::string& i) {
      const Index index = index_at(sums.layout, i);
      writer_.assign(sums.element(i),
                     fmt::format("multiply_add_{}({}, {}, {})", type, left.at(row_bits.of(index)),
                                 right.at(column_bits.of(index)), sums.element(i)));
    };
    writer_.repeat(register_count(sums.layout), add_one, unroll);
  };

  writer_.repeat_collectively(static_cast<int>(inner / depth), [&](const std::string& round) {
    writer_.open({Statement::Kind::group});
    stage(a, 1, {depth, round}, put_at(a_slot));
    stage(b, 0, {depth, round}, put_at(b_slot));
    writer_.close();
    writer_.repeat(depth, add_outer_product, Unroll::never);
  });
}

// For tensor cores, each row of `a` and each column of `b` is one line of 16-bit values, so a word
// holds two neighbours along the inner axis, as the instruction wants them. Each instruction takes
// 8 such words of a line. A thread reads the words `thread_id % 4` and `thread_id % 4 + 4`, of the
// line `thread_id / 4 % 8`.

void Cooperation::add_mma_product(const RegisterTile& sums, const TileSource& a,
                                  const TileSource& b, DType narrow) {
  const std::int64_t rows = a.shape[0];
  const std::int64_t inner = a.shape[1];
  const std::int64_t columns = b.shape[1];
  const std::int64_t lines = rows + columns;
  const int depth = chunk_size(inner, 2 * (capacity(DType::u32) / lines - mma::line_padding));
  const int pitch = depth / 2 + mma::line_padding;
  reserve(DType::u32, lines * pitch);

  const auto put_from = [&](std::int64_t first_line) {
    return [&, first_line](const std::string& line, const std::string& k, const std::string& x) {
      writer_.call(fmt::format("write_shared_16(({}u + {}) * {}u + {}, encode_{}({}))", first_line,
                               line, 2 * pitch, k, narrow, x),
                   {{shared_memory, Access::Kind::write}});
    };
  };

  const Unroll unroll = unrolling_for(sums);
  const auto fetch = [&](const Layout& layout, std::int64_t first_line, const std::string& step) {
    std::array halves = {declare(DType::u32, layout), declare(DType::u32, layout)};
    const auto fetch_one = [&](const std::string& i) {
      for (int half = 0; half < 2; ++half) {
        writer_.assign(halves[half].element(i),
                       fmt::format("read_shared_32(({}u + {}) * {}u + {} * 8u + {}u + {})",
                                   first_line, to_expression(index_at(layout, i)), pitch, step,
                                   4 * half, "(thread_id & 3u)"),
                       {{shared_memory, Access::Kind::read}});
      }
    };
    writer_.repeat(register_count(layout), fetch_one, unroll);
    return halves;
  };

  const Layout row_layout = AxisBits({rows, columns}, 0).of(sums.layout);
  Layout column_layout = AxisBits({rows, columns}, 1).of(sums.layout);
  std::copy(mma::line_in_warp.begin(), mma::line_in_warp.end(), column_layout.begin());
  const int across = register_count(column_layout);

  const auto add_step = [&](const std::string& step) {
    const auto left = fetch(row_layout, 0, step);
    const auto right = fetch(column_layout, rows, step);
    const auto add_block = [&](const std::string& block) {
      const std::string column = fmt::format("{} % {}u", block, across);
      std::string totals;
      std::array<std::string, 2> factors;
      // A thread has two neighbouring sums in each of two rows, which are 8 apart.
      for (int lower = 0; lower < 2; ++lower) {
        const std::string row = fmt::format("({} / {}u * 2u + {}u)", block, across, lower);
        for (int i = 0; i < 2; ++i) {
          totals += sums.element(fmt::format("({} * {}u + {}) * 2u + {}u", row, across, column, i));
          totals += ", ";
          factors[i] += left[i].element(row) + ", ";
        }
      }
      writer_.call(fmt::format("mma_{}({}{}{}{}, {})", narrow, totals, factors[0], factors[1],
                               right[0].element(column), right[1].element(column)));
    };
    writer_.repeat(register_count(sums.layout) / 4, add_block, unroll);
  };

  writer_.repeat_collectively(static_cast<int>(inner / depth), [&](const std::string& round) {
    writer_.open({Statement::Kind::group});
    stage(a, 1, {depth, round}, put_from(0));
    stage(b, 0, {depth, round}, put_from(rows));
    writer_.close();
    writer_.repeat(depth / mma::depth, add_step);
  });
}

}  // namespace weft::gpu
