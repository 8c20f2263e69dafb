#include "gpu/lowering/cooperation.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "core/fail.h"
#include "gpu/lowering/expressions.h"

namespace weft::gpu {
namespace {

using tile::Opcode;

/// A reduction combines up to 2^3 threads between two barriers.
constexpr int bits_per_stage = 3;
constexpr int largest_unrolled_block = 64;

int words_in(DType type) { return size_of(type) == 8 ? 2 : 1; }

std::string combine(Opcode combiner, DType type, const std::string& a, const std::string& b) {
  return operation(combiner, type, type, {a, b});
}

/// The largest power of two up to `count` that is at most `limit`, or else 1.
int fitting(std::int64_t count, std::int64_t limit) {
  return static_cast<int>(std::bit_floor<std::uint64_t>(std::clamp<std::int64_t>(limit, 1, count)));
}

/// Positions that are handled `size` at a time, in one round after another.
struct Window {
  /// Empty if there is a single round.
  std::string holds(const Index& index) const {
    if (std::ssize(index) == bits_in(size)) return "";
    return fmt::format("{} == {}", to_expression({index.begin() + bits_in(size), index.end()}),
                       round);
  }
  std::string offset(const Index& index) const {
    return to_expression({index.begin(), index.begin() + bits_in(size)});
  }

  int size;
  std::string round;
};

}  // namespace

HeldTile Cooperation::declare(DType type, const Layout& layout) {
  return {type, writer_.array(type, register_count(layout)), layout};
}

std::int64_t Cooperation::capacity(DType type) const { return shared_bytes_ / 4 / words_in(type); }

void Cooperation::reserve(DType type, std::int64_t count) {
  if (count > capacity(type)) {
    fail(ErrorKind::unsupported,
         "the kernel needs {} bytes of shared memory, and the device has {}; use smaller tiles",
         count * words_in(type) * 4, shared_bytes_);
  }
  shared_words_ = std::max(shared_words_, static_cast<int>(count) * words_in(type));
}

std::string Cooperation::read(DType type, const std::string& slot) {
  return writer_.let(type, fmt::format("read_shared_{}({})", type, slot),
                     {{shared_memory, Access::Kind::read}});
}

void Cooperation::write(DType type, const std::string& slot, const std::string& value) {
  writer_.call(fmt::format("write_shared_{}({}, {})", type, slot, value),
               {{shared_memory, Access::Kind::write}});
}

HeldTile Cooperation::hold(const TileSource& source, const Layout& layout) {
  HeldTile held = declare(source.type, layout);
  writer_.repeat(register_count(layout), [&](const std::string& i) {
    writer_.assign(held.element(i), source.at(index_at(layout, i)));
  });
  return held;
}

HeldTile Cooperation::exchange(const HeldTile& tile, const Layout& layout) {
  const int count = 1 << layout.size();
  const int size = fitting(count, capacity(tile.type));
  reserve(tile.type, size);
  HeldTile result = declare(tile.type, layout);
  writer_.repeat_together(count / size, [&](const std::string& round) {
    const Window window{size, round};
    const auto slot = [&](const Index& index) { return "swizzle(" + window.offset(index) + ")"; };
    writer_.branch(is_first_holder(tile.layout, threads_), [&] {
      writer_.repeat(register_count(tile.layout), [&](const std::string& i) {
        const Index index = index_at(tile.layout, i);
        writer_.branch(window.holds(index),
                       [&] { write(tile.type, slot(index), tile.element(i)); });
      });
    });
    writer_.repeat(register_count(layout), [&](const std::string& i) {
      const Index index = index_at(layout, i);
      writer_.branch(window.holds(index),
                     [&] { writer_.assign(result.element(i), read(tile.type, slot(index))); });
    });
  });
  return result;
}

// A reduction first combines what each thread holds, and then small groups of threads at a time.

HeldTile Cooperation::reduce(const TileSource& source, std::int64_t axis, Opcode combiner) {
  const DType type = source.type;
  const AxisBits bits(source.shape, axis);
  const std::string identity = writer_.let(type, identity_of(combiner, type));
  const Layout layout = bits.removed_from(source.layout);
  HeldTile partial =
      hold({type, {}, {}, [&](const Index&) { return std::string(identity); }}, layout);
  writer_.repeat(register_count(source.layout), [&](const std::string& i) {
    const Index index = index_at(source.layout, i);
    const std::string total = partial.at(bits.removed_from(index));
    writer_.assign(total, combine(combiner, type, total, source.at(index)));
  });

  Layout places = bits.of(source.layout);
  std::erase(places, in_register);
  while (!places.empty()) {
    const auto stages = (std::ssize(places) + bits_per_stage - 1) / bits_per_stage;
    const auto stage_end = places.begin() + std::ssize(places) / stages;
    combine_across(partial, {places.begin(), stage_end}, combiner);
    places.erase(places.begin(), stage_end);
  }
  return partial;
}

/// Threads whose numbers differ only at `places` form a group. All of them combine the group's
/// values in the same order, so they agree to the bit, as they must if a branch depends on it.
void Cooperation::combine_across(const HeldTile& partial, const Layout& places, Opcode combiner) {
  const DType type = partial.type;
  const int count = register_count(partial.layout);
  const int batch = fitting(count, capacity(type) / threads_);
  reserve(type, std::int64_t{batch} * threads_);
  writer_.repeat_together(count / batch, [&](const std::string& round) {
    const auto total = [&](const std::string& i) {
      return partial.element(batch == count ? i : fmt::format("{} * {}u + {}", round, batch, i));
    };
    const auto slot = [&](const std::string& i, const std::string& thread) {
      return batch == 1 ? thread : fmt::format("{} * {}u + {}", i, threads_, thread);
    };
    writer_.repeat(batch, [&](const std::string& i) { write(type, slot(i, "thread"), total(i)); });
    writer_.repeat(batch, [&](const std::string& i) {
      const std::string sum = writer_.let(type, identity_of(combiner, type));
      const auto add_member = [&](const std::string& member) {
        Layout everyone(bits_in(threads_));
        std::iota(everyone.begin(), everyone.end(), 0);
        Index peer = index_at(everyone, "");
        for (int bit = 0; bit < std::ssize(places); ++bit) peer[places[bit]] = {member, bit};
        writer_.assign(sum, combine(combiner, type, sum, read(type, slot(i, to_expression(peer)))));
      };
      writer_.repeat(1 << places.size(), add_member, Unroll::never);
      writer_.assign(total(i), sum);
    });
  });
}

// For a scan each thread takes a run of neighbours along the axis and scans it alone. If the axis
// is longer than a run, the runs' totals are then scanned across threads.

HeldTile Cooperation::scan(const TileSource& source, std::int64_t axis, Opcode combiner) {
  const AxisBits bits(source.shape, axis);
  const int all_bits = bits_in(tile::count_of(source.shape));
  const int run_bits = std::clamp(all_bits - bits_in(threads_), 0, bits.count);
  Layout layout(all_bits, in_register);
  for (int bit = 0, next = 0; bit < all_bits && next < bits_in(threads_); ++bit) {
    if (bit < bits.first || bit >= bits.first + run_bits) layout[bit] = next++;
  }

  HeldTile runs = hold(source, layout);
  if (run_bits > 0) {
    const int stride = register_count({layout.begin(), layout.begin() + bits.first});
    writer_.repeat(register_count(layout), [&](const std::string& i) {
      writer_.branch(fmt::format("({} & {}u) != 0u", i, (stride << run_bits) - stride), [&] {
        const std::string previous = runs.element(fmt::format("{} - {}u", i, stride));
        writer_.assign(runs.element(i), combine(combiner, runs.type, previous, runs.element(i)));
      });
    });
  }
  Layout places = bits.of(layout);
  std::erase(places, in_register);
  if (!places.empty()) scan_across(runs, places, combiner);
  return runs;
}

/// Hillis and Steele's scan, over threads that hold one run each. `places` are consecutive.
void Cooperation::scan_across(const HeldTile& runs, const Layout& places, Opcode combiner) {
  const DType type = runs.type;
  const int count = register_count(runs.layout);
  const int stride = 1 << places.front();
  const std::string rank = to_expression(index_at(places, ""));
  reserve(type, threads_);

  const std::string total =
      count == 1 ? runs.name : writer_.let(type, runs.element(fmt::format("{}", count - 1)));
  writer_.repeat_together(static_cast<int>(places.size()), [&](const std::string& stage) {
    write(type, "thread", total);
    writer_.branch(fmt::format("{} >= 1u << {}", rank, stage), [&] {
      const std::string earlier = read(type, fmt::format("thread - ({}u << {})", stride, stage));
      writer_.assign(total, combine(combiner, type, earlier, total));
    });
  });
  if (count == 1) return;

  write(type, "thread", total);
  writer_.branch(rank + " != 0u", [&] {
    const std::string earlier = read(type, fmt::format("thread - {}u", stride));
    writer_.repeat(count, [&](const std::string& i) {
      writer_.assign(runs.element(i), combine(combiner, type, earlier, runs.element(i)));
    });
  });
}

// Both factors of a product go to shared memory, row by row, with as much of the inner axis at a
// time as fits. For each step along it, a thread reads one value for each of its rows and columns,
// and updates its whole block of sums.

void Cooperation::add_product(const HeldTile& sums, const TileSource& a, const TileSource& b) {
  const DType type = sums.type;
  const std::int64_t rows = a.shape[0];
  const std::int64_t inner = a.shape[1];
  const std::int64_t columns = b.shape[1];
  const int depth = fitting(inner, capacity(type) / (rows + columns));
  // Rows of odd length spread a column over the banks of shared memory.
  const int padding = (rows + columns) * depth + rows + depth <= capacity(type) ? 1 : 0;
  const std::int64_t b_start = rows * (depth + padding);
  reserve(type, b_start + depth * (columns + padding));
  const auto a_slot = [&](const std::string& row, const std::string& k) {
    return fmt::format("{} * {}u + {}", row, depth + padding, k);
  };
  const auto b_slot = [&](const std::string& column, const std::string& k) {
    return fmt::format("{}u + {} * {}u + {}", b_start, k, columns + padding, column);
  };

  const auto stage = [&](const TileSource& factor, int inner_axis, const Window& window,
                         const auto& slot) {
    const AxisBits inner_bits(factor.shape, inner_axis);
    writer_.branch(is_first_holder(factor.layout, threads_), [&] {
      writer_.repeat(register_count(factor.layout), [&](const std::string& i) {
        const Index index = index_at(factor.layout, i);
        const Index k = inner_bits.of(index);
        writer_.branch(window.holds(k), [&] {
          write(type, slot(to_expression(inner_bits.removed_from(index)), window.offset(k)),
                factor.at(index));
        });
      });
    });
  };

  const Unroll unroll =
      register_count(sums.layout) <= largest_unrolled_block ? Unroll::always : Unroll::free;
  const auto fetch = [&](const AxisBits& bits, const std::string& k, const auto& slot) {
    HeldTile line = declare(type, bits.of(sums.layout));
    const auto fetch_one = [&](const std::string& i) {
      writer_.assign(line.element(i), read(type, slot(to_expression(index_at(line.layout, i)), k)));
    };
    writer_.repeat(register_count(line.layout), fetch_one, unroll);
    return line;
  };

  const AxisBits row_bits({rows, columns}, 0);
  const AxisBits column_bits({rows, columns}, 1);
  const auto add_outer_product = [&](const std::string& k) {
    const HeldTile left = fetch(row_bits, k, a_slot);
    const HeldTile right = fetch(column_bits, k, b_slot);
    const auto add_one = [&](const std::string& i) {
      const Index index = index_at(sums.layout, i);
      writer_.assign(sums.element(i),
                     fmt::format("multiply_add_{}({}, {}, {})", type, left.at(row_bits.of(index)),
                                 right.at(column_bits.of(index)), sums.element(i)));
    };
    writer_.repeat(register_count(sums.layout), add_one, unroll);
  };

  writer_.repeat_together(static_cast<int>(inner / depth), [&](const std::string& round) {
    writer_.open({Statement::Kind::group});
    stage(a, 1, {depth, round}, a_slot);
    stage(b, 0, {depth, round}, b_slot);
    writer_.close();
    writer_.repeat(depth, add_outer_product, Unroll::never);
  });
}

}  // namespace weft::gpu
