// Seeded random programs. Each step is made twice: as tile instructions, and at once by tensor ops
// on the CPU. Values are kept to small integers, which every order of summation adds exactly, so
// the interpreter and each GPU must agree with those ops, and so with each other, to the bit.

#include <random>

#include "tile/on_each_device.h"

namespace weft::random_program_test {
namespace {

using tile::Value;

constexpr int modulus = 13;

struct TileAndTensor {
  Value tile;
  Tensor expected;
};

class RandomProgram {
 public:
  RandomProgram(unsigned seed, DType dtype) : random_(seed), dtype_(dtype) {
    // A view with gaps, a swap of axes and sizes that no tile matches.
    base_ = randint(0, modulus, {45, 75}, {.dtype = dtype, .generator = Generator(seed)});
    source_ = view_of(base_);
  }

  /// Launches the program, and compares each result that it stored.
  void check_on(Device device) {
    tile::Builder builder("random");
    input_ = builder.input(dtype_, 2);
    pool_ = {load()};
    for (int step = 0; step < 8; ++step) pool_.push_back(next(pool_, 0));

    tile::Arguments arguments = {view_of(base_.to(device))};
    Tensors outputs;
    for (const TileAndTensor& value : pool_) {
      builder.output(dtype_, 2).store({0, 0}, value.tile);
      outputs.push_back(zeros(value.expected.shape(), {dtype_, device}));
      arguments.emplace_back(outputs.back());
    }
    builder.finish().launch({1}, arguments);
    for (std::size_t i = 0; i < pool_.size(); ++i) {
      ASSERT_TRUE(test::matches(outputs[i], pool_[i].expected)) << "output " << i << " of\n"
                                                                << builder.ir();
    }
  }

 private:
  using Pool = std::vector<TileAndTensor>;

  static Tensor view_of(const Tensor& base) { return base.slice(1, 1, {}, 2).transpose(0, 1); }

  int below(int bound) { return static_cast<int>(random_() % bound); }
  std::int64_t any_size() { return std::int64_t{1} << below(7); }
  const TileAndTensor& any_of(const Pool& pool) {
    return pool[pool.size() - 1 - below(std::min(3, static_cast<int>(pool.size())))];
  }

  /// Back into [0, modulus), from values that are not negative.
  TileAndTensor reduced(const Value& tile, const Tensor& expected) const {
    return {tile % modulus, (expected % modulus).to(dtype_)};
  }

  TileAndTensor load(std::int64_t rows, std::int64_t columns) {
    const int row = below(40) - 10;
    const int column = below(50) - 10;
    const Tensor padded = pad(source_, {10, 128, 10, 128}, {.value = 5});
    const Tensor expected = padded.narrow(0, row + 10, rows).narrow(1, column + 10, columns);
    if (below(2) == 0) return {input_.load({row, column}, {rows, columns}, 5), expected};
    return {
        input_.gather({unsqueeze(tile::arange(rows), 1) + row, tile::arange(columns) + column}, 5),
        expected};
  }

  TileAndTensor load() {
    const std::int64_t rows = any_size();
    return load(rows, any_size());
  }

  /// A value that broadcasts to the shape of `a`.
  TileAndTensor partner(const TileAndTensor& a, const Pool& pool) {
    const TileAndTensor& other = any_of(pool);
    const auto fits = [&](int axis) {
      return other.expected.size(axis) == 1 || other.expected.size(axis) == a.expected.size(axis);
    };
    if (fits(0) && fits(1)) return other;
    const std::int64_t rows = below(3) == 0 ? 1 : a.expected.size(0);
    return load(rows, below(3) == 0 ? 1 : a.expected.size(1));
  }

  /// A loop whose rounds each make the same random steps, one of them under a branch.
  TileAndTensor looped(const TileAndTensor& a, const Pool& pool, int depth) {
    const int rounds = below(4);
    const int chosen = below(3);
    const TileAndTensor b = partner(a, pool);
    Value carried = a.tile;
    Tensor inner;
    tile::loop(0, rounds, 1, {carried}, [&](Value round) {
      const TileAndTensor made = next(pool, depth + 1);
      inner = amax(made.expected);
      carried = (carried * 2 + b.tile + amax(amax(made.tile, 0), 1)) % modulus;
      tile::branch(round == chosen, {carried}, [&] { carried = cumsum(carried, 1) % modulus; });
    });
    Tensor expected = a.expected;
    for (int round = 0; round < rounds; ++round) {
      expected = (expected * 2 + b.expected + inner) % modulus;
      if (round == chosen) expected = (cumsum(expected, 1) % modulus).to(dtype_);
    }
    return {carried, expected};
  }

  TileAndTensor next(const Pool& pool, int depth) {
    const TileAndTensor a = any_of(pool);
    const int axis = below(2);
    switch (below(depth < 2 ? 10 : 9)) {
      case 0: {
        const TileAndTensor b = partner(a, pool);
        return reduced(a.tile * b.tile + 3, a.expected * b.expected + 3);
      }
      case 1: {
        const TileAndTensor b = partner(a, pool);
        return {where(a.tile < b.tile, abs(a.tile - 7), maximum(b.tile, 4)),
                where(a.expected < b.expected, abs(a.expected - 7), maximum(b.expected, 4))};
      }
      case 2:
        return reduced(sum(a.tile, axis), sum(a.expected, axis, {true}));
      case 3:
        return reduced(a.tile - amin(a.tile, axis), a.expected - amin(a.expected, axis, {true}));
      case 4:
        return reduced(cumsum(a.tile, axis), cumsum(a.expected, axis));
      case 5:
        return {transpose(a.tile), a.expected.transpose(0, 1)};
      case 6: {
        const std::int64_t count = a.expected.numel();
        const std::int64_t rows = std::clamp<std::int64_t>(any_size(), (count + 63) / 64, count);
        return {reshape(a.tile, {rows, count / rows}), a.expected.reshape({rows, -1})};
      }
      case 7: {
        const TileAndTensor b = load(a.expected.size(1), any_size());
        return reduced(dot(a.tile, b.tile, 1), matmul(a.expected, b.expected) + 1);
      }
      case 8:
        return load();
      default:
        return looped(a, pool, depth);
    }
  }

  std::mt19937 random_;
  DType dtype_;
  Tensor base_;
  Tensor source_;
  tile::In input_;
  Pool pool_;
};

class RandomTilePrograms : public test::OnEachDevice {};

TEST_P(RandomTilePrograms, AgreeWithTensorOps) {
  // A GPU compiles each program, which takes a thousand times as long as interpreting it.
  const unsigned count = GetParam().is_cpu() ? 600 : 30;
  constexpr DType dtypes[] = {DType::f32, DType::i32, DType::i64};
  for (unsigned seed = 0; seed < count && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    RandomProgram(seed, dtypes[seed % 3]).check_on(GetParam());
  }
}

INSTANTIATE_TEST_SUITE_P(, RandomTilePrograms, testing::ValuesIn(Device::all()),
                         RandomTilePrograms::name_of);

}  // namespace
}  // namespace weft::random_program_test
