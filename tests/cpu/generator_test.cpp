// Generated code beside the interpreter, on the target that this process runs.

#include "cpu/generator/generator.h"

#include <gtest/gtest.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <bit>
#include <cmath>
#include <cstring>
#include <random>

#include <weft/ops.h>
#include <weft/tile.h>

#include "core/dtypes.h"
#include "cpu/copy/convert.h"
#include "cpu/interpreter/interpreter.h"
#include "support/expect.h"
#include "support/new_process.h"

namespace weft::test::generator_test {
namespace {

using tile::Opcode;
using tile::ValueId;

constexpr std::array types = {DType::f32, DType::f32, DType::f64,
                              DType::i32, DType::i64, DType::boolean};

/// Bytes that end where a page begins that may not be touched, since no sanitizer sees generated
/// code.
class GuardedBytes {
 public:
  explicit GuardedBytes(std::int64_t size) {
    pages_ = static_cast<std::byte*>(
        mmap(nullptr, 2 * capacity, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    mprotect(pages_ + capacity, capacity, PROT_NONE);
    bytes = {pages_ + capacity - size, static_cast<std::size_t>(size)};
  }
  GuardedBytes(const GuardedBytes&) = delete;
  GuardedBytes& operator=(const GuardedBytes&) = delete;
  ~GuardedBytes() { munmap(pages_, 2 * capacity); }

  std::span<std::byte> bytes;

 private:
  static constexpr std::int64_t capacity = 64 << 10;
  std::byte* pages_;
};

class RandomFunction {
 public:
  /// With `reduces`, values stay small whole numbers, which every order of additions sums exactly.
  RandomFunction(unsigned seed, bool reduces) : random_(seed), reduces_(reduces) {
    function.parameter_count = 1 + below(seed % 8 == 0 ? 24 : 4);
    for (int i = 0; i < function.parameter_count; ++i) {
      const DType type = types[below(types.size())];
      forms.push_back({stored_dtype(type), below(4) == 0});
      add({Opcode::parameter, type, {}, i}, forms.back().is_uniform);
    }
    for (int steps = 1 + below(seed % 4 == 0 ? 60 : 8); steps > 0; --steps) add_step();
    for (int count = 1 + below(seed % 4 == 0 ? 30 : 3), i = 0; i < count; ++i) {
      const ValueId result = i == 0 ? last() : below(function.body.size());
      function.results.push_back(result);
      forms.push_back(
          {stored_dtype(function.type_of(result)), is_uniform_[result] && below(2) == 0});
    }
  }

  void expect_as_interpreted(const cpu::RowKernel& generated, const cpu::RowKernel& interpreted) {
    const std::int64_t rows = 1 + below(3);
    const std::int64_t length = 1 + below(below(2) == 0 ? 20 : 200);
    std::vector<std::unique_ptr<GuardedBytes>> memory;
    std::array<std::vector<cpu::Stream>, 2> streams;
    const auto count_of = [&](std::size_t i) { return rows * (forms[i].is_uniform ? 1 : length); };
    for (std::size_t i = 0; i < forms.size(); ++i) {
      const std::int64_t bytes = count_of(i) * size_of(forms[i].dtype);
      const bool is_input = std::cmp_less(i, function.parameter_count);
      for (std::size_t side = 0; side < 2; ++side) {
        if (side == 0 || !is_input) memory.push_back(std::make_unique<GuardedBytes>(bytes));
        streams[side].push_back({memory.back()->bytes.data(), bytes / rows});
      }
      if (is_input) fill(memory.back()->bytes, forms[i].dtype);
    }
    generated.run(streams[0].data(), rows, length);
    interpreted.run(streams[1].data(), rows, length);

    for (std::size_t i = function.parameter_count; i < forms.size(); ++i) {
      const DType dtype = forms[i].dtype;
      for (std::int64_t at = 0; at < count_of(i); ++at) {
        const auto element = [&](int side) { return streams[side][i].data + at * size_of(dtype); };
        if (std::memcmp(element(0), element(1), size_of(dtype)) == 0) continue;
        std::array<double, 2> values;
        for (const int side : {0, 1})
          cpu::convert(&values[side], DType::f64, element(side), dtype, 1);
        if (dtype == DType::boolean && values[0] == values[1]) continue;  // Any byte but 0 is true.
        // The sign of a sum's or an extreme's zero depends on the order.
        const bool are_zeros = reduces_ && values[0] == 0 && values[1] == 0;
        ASSERT_TRUE(are_zeros || (std::isnan(values[0]) && std::isnan(values[1])))
            << "stream " << i << " of " << dtype << " has " << values[0] << " at " << at << " of "
            << rows << " x " << length << ", expected " << values[1] << ", in\n"
            << to_string(function);
      }
    }
  }

  tile::Function function;
  std::vector<cpu::StreamForm> forms;

 private:
  int below(std::size_t limit) { return static_cast<int>(random_() % limit); }
  ValueId last() const { return static_cast<ValueId>(function.body.size()) - 1; }

  ValueId add(const tile::Instruction& instruction, bool is_uniform) {
    function.body.push_back(instruction);
    is_uniform_.push_back(is_uniform);
    return last();
  }

  ValueId apply(Opcode opcode, DType type, const SmallVector<ValueId, 4>& operands) {
    return add({opcode, type, operands},
               std::ranges::all_of(operands, [&](ValueId id) { return is_uniform_[id]; }));
  }

  DType stored_dtype(DType type) {
    const DType other = all_dtypes[below(all_dtypes.size())];
    return cpu::can_stream(other, type) ? other : type;
  }

  double number() {
    constexpr std::array notable = {0.0,    1.0,    0.5,    2.0,      88.7,
                                    710.0,  1e-40,  1e-310, 65520.0,  0x1p31,
                                    0x1p51, 0x1p63, 1e30,   HUGE_VAL, double{NAN}};
    if (reduces_) return below(7) - 3;
    if (below(4) == 0) return (below(2) == 0 ? 1 : -1) * notable[below(notable.size())];
    return std::normal_distribution<double>(0, below(2) == 0 ? 1 : 40)(random_);
  }

  void fill(std::span<std::byte> bytes, DType dtype) {
    const bool has_any_bits = !reduces_ && below(4) == 0;
    for (std::size_t at = 0; at < bytes.size(); at += size_of(dtype)) {
      const double value = number();
      const std::uint64_t bits = random_() >> (below(2) * below(64));
      cpu::convert(&bytes[at], dtype, &value, DType::f64, 1);
      if (has_any_bits) std::memcpy(&bytes[at], &bits, size_of(dtype));
    }
  }

  ValueId constant(DType type, double value) {
    const Scalar whole = static_cast<std::int64_t>(std::abs(value) < 1e9 ? value : 7);
    return add({Opcode::constant, type, {}, is_floating_point(type) ? Scalar(value) : whole}, true);
  }

  ValueId value_of(DType type) {
    if (type != DType::boolean && below(6) == 0) return constant(type, number());
    const ValueId id = below(2) == 0 ? last() : below(function.body.size());
    return function.type_of(id) == type ? id : apply(Opcode::cast, type, {id});
  }

  static bool takes(Opcode opcode, DType type) {
    const bool is_bitwise = opcode == Opcode::bit_not || opcode == Opcode::bit_and ||
                            opcode == Opcode::bit_or || opcode == Opcode::bit_xor;
    if (opcode == Opcode::select || opcode == Opcode::cast) return true;
    if (is_bitwise) return !is_floating_point(type);
    if (opcode == Opcode::shift_left || opcode == Opcode::shift_right) return is_integer(type);
    // Which NaN a float is may differ, so only integers show their bits.
    if (opcode == Opcode::bit_cast) return is_integer(type);
    const bool is_real = opcode == Opcode::atan2 || is_math_function(opcode) || is_rounding(opcode);
    return opcode != Opcode::check && (is_real ? is_floating_point(type) : type != DType::boolean);
  }

  void add_step() {
    const DType type = types[below(types.size())];
    if (reduces_) return add_exact_step(type == DType::boolean ? DType::f32 : type);
    Opcode opcode = Opcode::check;
    while (!is_elementwise(opcode) || !takes(opcode, type)) {
      opcode = static_cast<Opcode>(below(static_cast<int>(Opcode::select) + 1));
    }
    SmallVector<ValueId, 4> operands;
    for (int i = 0; i < operand_count(opcode); ++i) {
      operands.push_back(value_of(opcode == Opcode::select && i == 0 ? DType::boolean : type));
    }
    if (opcode == Opcode::expm1 && below(2) == 0) {
      operands[0] =
          apply(Opcode::min, type, {operands[0], constant(type, 0)});  // It has a shortcut.
    }
    const DType bits = type == DType::i32 ? DType::f32 : DType::f64;
    apply(opcode,
          is_comparison(opcode)        ? DType::boolean
          : opcode == Opcode::bit_cast ? bits
                                       : type,
          operands);
  }

  /// A remainder is costly enough to be kept from one pass to the next.
  void add_exact_step(DType type) {
    const Opcode opcode = std::array{Opcode::add, Opcode::min, Opcode::max}[below(3)];
    const ValueId operand = value_of(type);
    const ValueId result = below(3) == 0 ? add({.opcode = Opcode::reduce,
                                                .type = type,
                                                .operands = {operand},
                                                .combiner = opcode},
                                               true)
                                         : apply(opcode, type, {operand, value_of(type)});
    apply(Opcode::rem, type, {result, constant(type, 13)});
  }

  std::mt19937_64 random_;
  bool reduces_;
  std::vector<bool> is_uniform_;
};

class Generator : public testing::Test {
 protected:
  void SetUp() override {
    if (cpu::target() < cpu::Target::avx2) GTEST_SKIP() << "this target has no generator";
  }

  static void check_functions(unsigned count, bool reduces) {
    for (unsigned seed = 0; seed < count && !HasFailure(); ++seed) {
      SCOPED_TRACE(seed);
      RandomFunction made(seed, reduces);
      const auto generated = cpu::generate_kernel(made.function, made.forms, cpu::target());
      const auto interpreted = cpu::interpret_kernel(made.function, made.forms);
      ASSERT_TRUE(generated);
      for (int trial = 0; trial < 3; ++trial) made.expect_as_interpreted(*generated, *interpreted);
    }
  }
};

TEST_F(Generator, GivesTheInterpretersBitsForRandomFunctions) { check_functions(1500, false); }

TEST_F(Generator, ReducesRowsAsTheInterpreterDoes) { check_functions(400, true); }

TEST_F(Generator, ChecksOnlyTheElementsThatExist) {
  const tile::Function function = {
      .body = {{Opcode::parameter, DType::boolean}, {Opcode::check, DType::boolean, {0}, 1}},
      .parameter_count = 1,
      .failures = {{ErrorKind::shape, "unused"}, {ErrorKind::index, "one is false"}}};
  const std::array forms = {cpu::StreamForm{DType::boolean}};
  const auto kernel = cpu::generate_kernel(function, forms, cpu::target());
  for (std::size_t length = 1; length < 100; ++length) {
    std::vector<std::byte> truths(length + 1, std::byte{2});
    truths.back() = std::byte{0};
    const cpu::Stream stream = {truths.data()};
    kernel->run(&stream, 1, std::ssize(truths) - 1);
    EXPECT_TRUE(throws([&] { kernel->run(&stream, 1, std::ssize(truths)); }, ErrorKind::index,
                       {"one is false"}));
  }
}

TEST_F(Generator, SkipsACostlySideOnlyWhereNoElementNeedsIt) {
  for (const bool is_cheap_if_true : {true, false}) {
    // In place, a positive x becomes x + x, and any other exp(x).
    const tile::Function function = {
        .body = {{Opcode::parameter, DType::f32},
                 {Opcode::constant, DType::f32, {}, 0.0},
                 {Opcode::add, DType::f32, {0, 0}},
                 {Opcode::exp, DType::f32, {0}},
                 is_cheap_if_true ? tile::Instruction{Opcode::lt, DType::boolean, {1, 0}}
                                  : tile::Instruction{Opcode::le, DType::boolean, {0, 1}},
                 {Opcode::select, DType::f32, {4, 3 - is_cheap_if_true, 2 + is_cheap_if_true}}},
        .parameter_count = 1,
        .results = {5}};
    const std::array forms = {cpu::StreamForm{DType::f32}, cpu::StreamForm{DType::f32}};
    const auto kernel = cpu::generate_kernel(function, forms, cpu::target());
    constexpr int length = 300;
    for (int zero = 0; zero < length; ++zero) {
      std::vector<float> row(length, 3);
      std::vector<float> expected(length, 6);
      row[zero] = 0;
      expected[zero] = 1;
      const cpu::Stream both = {std::as_writable_bytes(std::span(row)).data()};
      kernel->run(std::array{both, both}.data(), 1, length);
      ASSERT_EQ(row, expected) << zero;
    }
  }
}

/// As SELinux or systemd's MemoryDenyWriteExecute do.
bool forbid_executable_pages() {
  sock_filter steps[] = {
      {BPF_LD | BPF_W | BPF_ABS, 0, 0, offsetof(seccomp_data, nr)},
      {BPF_JMP | BPF_JEQ | BPF_K, 0, 3, SYS_mprotect},
      {BPF_LD | BPF_W | BPF_ABS, 0, 0, offsetof(seccomp_data, args) + 2 * sizeof(std::uint64_t)},
      {BPF_JMP | BPF_JSET | BPF_K, 0, 1, PROT_EXEC},
      {BPF_RET | BPF_K, 0, 0, SECCOMP_RET_ERRNO | EACCES},
      {BPF_RET | BPF_K, 0, 0, SECCOMP_RET_ALLOW}};
  const sock_fprog program = {std::size(steps), steps};
  return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
         prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0;
}

TEST_F(Generator, DividesByOneNumberAsTheProcessorDoes) {
  std::mt19937 random(1);
  const auto any_float = [&] { return std::bit_cast<float>(static_cast<std::uint32_t>(random())); };
  std::vector<float> divisors = {3,        -7,      0x1.fffffep0F, 0x1.000002p0F, 0,
                                 INFINITY, 0x1p99F, 0x1.8p126F,    0x1.8p-140F,   NAN};
  while (divisors.size() < 300) divisors.push_back(any_float());
  for (const float divisor : divisors) {
    // Each row has one magnitude, so that the usual ones stay in the shortcut up to their last
    // step.
    constexpr std::int64_t width = 256;
    std::vector<float> dividends;
    for (int exponent = -150; exponent < 129; exponent += 2) {
      for (std::int64_t i = 1; i < width; ++i) {
        const float significand = 1 + std::ldexp(static_cast<float>(random() >> 9), -23);
        dividends.push_back(std::ldexp(i % 2 == 0 ? significand : -significand, exponent));
      }
      dividends.push_back(std::array{0.0F, -0.0F, INFINITY, NAN, any_float()}[random() % 5]);
    }
    const Tensor x = tensor(dividends).view({-1, width});
    const std::vector<float> got = (x / full({x.size(0), 1}, divisor)).to_vector<float>();
    for (std::size_t i = 0; i < got.size(); ++i) {
      const float expected = dividends[i] / divisor;
      if (std::bit_cast<std::uint32_t>(got[i]) == std::bit_cast<std::uint32_t>(expected)) continue;
      ASSERT_TRUE(std::isnan(got[i]) && std::isnan(expected)) << dividends[i] << " / " << divisor;
    }
  }
}

TEST_F(Generator, FindsANanAtEveryPlaceOfARowsMaximum) {
  constexpr std::int64_t width = 256;
  const tile::Kernel largest("largest", [](tile::Out y, tile::In x) {
    y.store({tile::block_id(0), 0}, amax(x.load({tile::block_id(0), 0}, {1, width}), 1));
  });
  const Tensor is_chosen = eye(width) > 0;
  const Tensor y = empty({width, 1});
  largest.launch({width}, y, where(is_chosen, 2, rand({width, width})));
  EXPECT_TRUE(all(y == 2).item<bool>());
  largest.launch({width}, y, where(is_chosen, NAN, rand({width, width})));
  EXPECT_TRUE(all(isnan(y)).item<bool>());
}

TEST_F(Generator, LeavesTheWorkToTheInterpreterWhereCodeMayNotBeMapped) {
  if (!message_from_first_process()) {
    EXPECT_EQ(rerun_in_new_process(), 0);
    return;
  }
  if (!forbid_executable_pages()) GTEST_SKIP() << "this system has no seccomp";
  const RandomFunction made(1, false);
  EXPECT_FALSE(cpu::generate_kernel(made.function, made.forms, cpu::target()));
  EXPECT_TRUE(has_values(leaky_relu(tensor({-2.0, 3.0}), 0.5) + 1, {0, 4}));
}

}  // namespace
}  // namespace weft::test::generator_test
