// A lane runs Philox on one counter, with each 32-bit word in the low half of an i64. That gives
// the bits of four neighbouring elements, or of two 64-bit ones.

#include "ops/portable/random.h"

#include <array>
#include <cmath>
#include <numbers>

#include <weft/tile.h>

#include "core/immortal.h"
#include "core/tensor_impl.h"
#include "ops/portable/parts/kernel_body.h"
#include "ops/portable/parts/lanes.h"
#include "ops/portable/parts/unsigned_math.h"

namespace weft::portable {
namespace {

using tile::Out;
using tile::Value;
using tile::Values;
using PhiloxWords = std::array<Value, 4>;

/// Each attempt is rejected with a probability below 1/2, so in practice the limit is never
/// reached.
constexpr int most_attempts = 128;

constexpr std::int64_t as_signed(std::uint64_t bits) { return static_cast<std::int64_t>(bits); }

PhiloxWords philox(const Value& seed, const Value& number, const Value& block) {
  PhiloxWords words{low_half(block), high_half(block), low_half(number), high_half(number)};
  for (std::int64_t round = 0; round < 10; ++round) {
    const Value key0 = low_half(seed + round * 0x9E3779B9);
    const Value key1 = low_half(high_half(seed) + round * 0xBB67AE85);
    const Value product0 = words[0] * 0xD2511F53;
    const Value product1 = words[2] * 0xCD9E8D57;
    words = {high_half(product1) ^ words[1] ^ key0, low_half(product1),
             high_half(product0) ^ words[3] ^ key1, low_half(product0)};
  }
  return words;
}

Value joined(const Value& low, const Value& high) { return low | (high << 32); }

/// The bits of each of a lane's elements, as integers as wide as the tiles of `out`.
Values bits_for(const Out& out, const Value& seed, const Value& number) {
  const PhiloxWords words = philox(seed, number, lane_numbers());
  if (out.dtype() == DType::f64) return {joined(words[0], words[1]), joined(words[2], words[3])};
  Values bits;
  for (const Value& word : words) bits.push_back(cast(word, DType::i32));
  return bits;
}

void store_elements(const Out& out, const Values& elements) {
  const std::int64_t count = std::ssize(elements);
  for (std::int64_t i = 0; i < count; ++i) out.scatter({lane_numbers() * count + i}, elements[i]);
}

/// Launches a kernel that uses `bits_for`.
template <class... Rest>
void fill_floats(const tile::Kernel& kernel, const Tensor& out, cpu::Draw draw, Rest... rest) {
  if (out.numel() == 0) return;
  kernel.launch(lane_grid(ceil_div(out.numel(), out.dtype() == DType::f64 ? 2 : 4)), out.flatten(),
                as_signed(draw.seed), as_signed(draw.number), rest...);
}

int digits_of(DType dtype) {
  if (size_of(dtype) == 2) return dtype == DType::f16 ? 11 : 8;
  return dtype == DType::f32 ? 24 : 53;
}

/// The Box-Muller transform. It uses each bit as the CPU's does, so that the results match.
Values normal_pair(const Value& first, const Value& second, DType dtype) {
  const int digits = bit_count(first) - 1;
  const double step = std::ldexp(1, -digits);
  const Value distance = sqrt(-2 * log((cast(top_bits(first, digits), dtype) + 0.5) * step));
  const Value radius = where((first & 1) != 0, -distance, distance);
  const Value angle = cast(second | 1, dtype) * (step * std::numbers::pi / 4);
  const Value x = radius * cos(angle);
  const Value y = radius * sin(angle);
  const Value swapped = (second & 1) != 0;
  return {where(swapped, y, x), where(swapped, x, y)};
}

/// Lemire's method. A product whose lower half is below `surplus` is rejected, and drawn again.
void draw_integers(const Out& out, const Value& seed, const Value& number, const Value& low,
                   const Value& range, const Value& surplus) {
  const Value position = lane_numbers();
  const PhiloxWords words = philox(seed, number, position >> 1);
  Value bits = where((position & 1) == 0, joined(words[0], words[1]), joined(words[2], words[3]));
  const auto rejected = [&] { return is_below(bits * range, surplus); };
  Value pending = reshape(any(rejected(), 0), {});
  tile::branch(pending, {bits, pending}, [&] {
    tile::loop(1, most_attempts, 1, {bits, pending}, [&](Value attempt) {
      tile::branch(pending, {bits, pending}, [&] {
        const PhiloxWords fresh =
            philox(seed + attempt * as_signed(0x9E3779B97F4A7C15), number, position);
        bits = where(rejected(), joined(fresh[0], fresh[1]), bits);
        pending = reshape(any(rejected(), 0), {});
      });
    });
  });
  out.store({first_lane()}, low + multiply_high(bits, range));
}

}  // namespace

void fill_uniform(const Tensor& out, cpu::Draw draw) {
  static const Immortal<tile::Kernel> kernel("rand", [](Out y, Integer seed, Integer number) {
    const int digits = digits_of(y.dtype());
    Values elements = bits_for(y, seed, number);
    for (Value& x : elements)
      x = cast(top_bits(x, digits), y.tile_dtype()) * std::ldexp(1, -digits);
    store_elements(y, elements);
  });
  fill_floats(*kernel, out, draw);
}

void fill_normal(const Tensor& out, cpu::Draw draw) {
  static const Immortal<tile::Kernel> kernel("randn", [](Out y, Integer seed, Integer number) {
    const Values bits = bits_for(y, seed, number);
    Values elements;
    for (std::size_t i = 0; i < bits.size(); i += 2) {
      for (const Value& x : normal_pair(bits[i], bits[i + 1], y.tile_dtype()))
        elements.push_back(x);
    }
    store_elements(y, elements);
  });
  fill_floats(*kernel, out, draw);
}

void fill_dropout_mask(const Tensor& out, cpu::Draw draw, double p) {
  static const Immortal<tile::Kernel> kernel(
      "dropout_mask",
      [](Out y, Integer seed, Integer number, Integer threshold, tile::Number kept) {
        Values elements = bits_for(y, seed, number);
        for (Value& x : elements) {
          const Value is_dropped = is_below(x, cast(threshold >> (64 - bit_count(x)), x.dtype()));
          x = where(is_dropped, 0, cast(kept, y.tile_dtype()));
        }
        store_elements(y, elements);
      });
  // Only p = 1 is too large for the threshold, and then the kept value is 0 too.
  const auto threshold = static_cast<std::uint64_t>(p < 1 ? std::ldexp(p, 64) : 0);
  fill_floats(*kernel, out, draw, as_signed(threshold), p < 1 ? 1 / (1 - p) : 0);
}

void fill_integers(const Tensor& out, cpu::Draw draw, std::int64_t low, std::int64_t high) {
  static const Immortal<tile::Kernel> kernel(
      "randint", [](Out y, Integer seed, Integer number, Integer least, Integer range,
                    Integer surplus) { draw_integers(y, seed, number, least, range, surplus); });
  if (out.numel() == 0) return;
  const std::uint64_t range = static_cast<std::uint64_t>(high) - static_cast<std::uint64_t>(low);
  // The kernel is large, so all dtypes share one variant.
  const Tensor wide =
      out.dtype() == DType::i64 ? out : allocate_tensor({DType::i64, out.shape(), out.device()});
  kernel->launch(lane_grid(out.numel()), wide.flatten(), as_signed(draw.seed),
                 as_signed(draw.number), low, as_signed(range), as_signed(-range % range));
  if (!wide.is_same(out)) out.copy_(wide.to(out.dtype()));
}

}  // namespace weft::portable
