// Kernels whose blocks each take one row, which the CPU runs in a way of their own.

#include <algorithm>
#include <limits>

#include <weft/index.h>

#include "tile/on_each_device.h"

namespace weft::row_test {
namespace {

using test::matches;
using tile::In;
using tile::Out;
using tile::Value;
using Whole = tile::Scalar<std::int64_t>;

constexpr std::int64_t tile_width = 64;
constexpr std::int64_t rows = 37;

class RowKernel : public test::OnEachDevice {};

// What lies past the tensor's edge is 3, and takes part in each reduction.
const tile::Kernel mix("mix", [](Out y, Out totals, In x, In weight, Whole start) {
  const Value row = tile::block_id(0) - 1;
  const Value v = x.load({tile::block_id(1), row, start}, {1, tile_width}, 3);
  const Value w = weight.load({start}, {tile_width}, 2);
  const Value total = sum(v * w, 1) + amax(v - w, 1) - amin(where(v > 0, v, w), 1) + sum(v * 2, 1);
  totals.store({tile::block_id(1), row, 0}, total);
  y.store({tile::block_id(1), row, start}, (v + cast(row, v.dtype())) * total);
});

TEST_P(RowKernel, TakesAnyWidthStartStrideAndDtype) {
  manual_seed(1);
  for (const DType dtype : {DType::f32, DType::i64, DType::i16}) {
    for (const auto& [width, start, step] : {std::array<std::int64_t, 3>{64, 0, 1},
                                             {48, 0, 1},
                                             {1, 0, 1},
                                             {50, 0, 2},
                                             {100, 20, 1},
                                             {40, -8, 1},
                                             {10, 10, 1}}) {
      const auto stepped = [&](const Tensor& t) { return t(Slice{}, Slice{}, Slice{0, {}, step}); };
      const Tensor x = randint(-2, 3, {2, rows, width * step}).to(dtype);
      const Tensor weight = randint(-2, 3, {width}).to(dtype);
      const Tensor y = blank(x.shape(), dtype);
      const Tensor totals = blank({2, rows, 1}, dtype);
      // The first and the last block of the grid lie outside.
      mix.launch({rows + 2, 2}, stepped(y), totals, stepped(put(x)), put(weight), start);

      const auto seen = [&](const Tensor& t, int fill) {
        const Tensor padded = full({2, rows, width + 2 * tile_width}, fill, {dtype});
        padded.narrow(2, tile_width, width).copy_(t);
        return padded.narrow(2, tile_width + start, tile_width);
      };
      const Tensor v = seen(stepped(x), 3);
      const Tensor w = seen(weight, 2);
      const Tensor total =
          (sum(v * (w + 2), 2).to(dtype) + amax(v - w, 2) - amin(where(v > 0, v, w), 2))
              .unsqueeze(2);
      EXPECT_TRUE(matches(totals.to(Device()), total)) << dtype << ", " << width;

      const Tensor padded = zeros({2, rows, width + 2 * tile_width}, {dtype});
      padded.narrow(2, tile_width + start, tile_width)
          .copy_((v + arange(rows).to(dtype).unsqueeze(1)) * total);
      const Tensor expected = zeros_like(x);
      stepped(expected).copy_(padded.narrow(2, tile_width, width));
      EXPECT_TRUE(matches(y.to(Device()), expected)) << dtype << ", " << width;
    }
  }
}

TEST_P(RowKernel, ReducesOnlyWhatAMaskLeaves) {
  const tile::Kernel masked("masked", [](Out y, In x, In weight, Whole limit) {
    const tile::Values origin = {tile::block_id(0), 0};
    const Value v = x.load(origin, {1, tile_width}, 3) * weight.load({0}, {tile_width}, 1);
    const Value is_kept = tile::arange(tile_width) < limit;
    const double lowest = -std::numeric_limits<double>::infinity();
    y.store(origin,
            v + sum(where(is_kept, v * v, 0), 1) + maximum(amax(where(is_kept, v, lowest), 1), -9));
  });
  manual_seed(2);
  for (const std::int64_t width : {5, 37, 48}) {
    for (const std::int64_t limit : {-1, 1, 37, 50, 99}) {
      const Tensor x = randint(-2, 3, {rows, width}).to(DType::f32);
      const Tensor weight = randint(-2, 3, {width}).to(DType::f32);
      const Tensor y = blank(x.shape(), DType::f32);
      masked.launch({rows}, y, put(x), put(weight), limit);
      const Tensor kept = pad(x * weight, {0, tile_width - width}, {.value = 3})
                              .narrow(1, 0, std::clamp<std::int64_t>(limit, 0, tile_width));
      const Tensor total = sum(kept * kept, 1) + amax(pad(kept, {0, 1}, {.value = -9}), 1);
      EXPECT_TRUE(matches(y.to(Device()), x * weight + total.unsqueeze(1)))
          << width << " " << limit;
    }
  }
}

TEST_P(RowKernel, ReadsWhatItsBlockHasWritten) {
  const tile::Kernel twice("twice", [](Out y, In scale) {
    const Value row = tile::block_id(0);
    const Value before = y.load({row, 0}, {1, 32});
    y.store({row, 0}, before * scale.load({row}, {}, 5));
    y.store({row, 0}, y.load({row, 0}, {1, 32}) + before);
  });
  const Tensor y = put(ones({3, 32}));
  twice.launch({3}, y, put(tensor({2.0, 3.0})));
  EXPECT_TRUE(matches(y.to(Device()), tensor({{3.0}, {4.0}, {6.0}}).expand({3, 32})));
}

INSTANTIATE_TEST_SUITE_P(, RowKernel, testing::ValuesIn(Device::all()), RowKernel::name_of);

}  // namespace
}  // namespace weft::row_test
