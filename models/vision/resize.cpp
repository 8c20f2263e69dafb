// A separable filter, which widens where the image shrinks. To give Pillow's bytes it has that
// library's arithmetic: weights in fixed point, and a rounding to bytes after each of two passes.

#include "vision/resize.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <vector>

#include <weft/ops/creation.h>
#include <weft/ops/rearrange.h>
#include <weft/threads.h>

#include "fail.h"

namespace weft::models::vision {
namespace {

constexpr int fraction_bits = 22;
constexpr std::int32_t one_half = 1 << (fraction_bits - 1);
/// In a longer side, a pixel's weight may be too small for those bits.
constexpr std::int64_t max_source_side = 1 << 22;
constexpr std::int64_t max_result_pixels = 1 << 28;
constexpr std::int64_t rows_per_task = 32;

double sinc(double x) {
  return x == 0 ? 1 : std::sin(x * std::numbers::pi) / (x * std::numbers::pi);
}

/// The distance from which a filter is 0.
double radius_of(Filter filter) {
  if (filter == Filter::lanczos) return 3;
  return filter == Filter::bicubic ? 2 : 1;
}

double weight_at(Filter filter, double distance) {
  const double x = std::abs(distance);
  if (x >= radius_of(filter)) return 0;
  if (filter == Filter::bilinear) return 1 - x;
  if (filter == Filter::lanczos) return sinc(x) * sinc(x / 3);
  // Keys's cubic, with a = -1/2.
  return x < 1 ? (1.5 * x - 2.5) * x * x + 1 : (((x - 5) * x + 8) * x - 4) * -0.5;
}

/// The source pixels that make one of the result, along one axis.
struct Taps {
  std::int64_t first;
  std::vector<std::int32_t> weights;
};

/// For the pixels that are kept and lie within the resized axis.
std::vector<Taps> taps_along(std::int64_t source_size, const AxisResize& axis, Filter filter) {
  const double step = static_cast<double>(source_size) / static_cast<double>(axis.size);
  const double stretch = std::max(step, 1.0);
  const double reach = radius_of(filter) * stretch;
  std::vector<Taps> all;
  std::vector<double> weights;
  const std::int64_t stop = std::min(axis.start + axis.kept, axis.size);
  for (std::int64_t pixel = std::max<std::int64_t>(axis.start, 0); pixel < stop; ++pixel) {
    const double centre = (static_cast<double>(pixel) + 0.5) * step;
    const auto first = static_cast<std::int64_t>(std::max(std::floor(centre - reach + 0.5), 0.0));
    const std::int64_t end =
        std::min(static_cast<std::int64_t>(std::floor(centre + reach + 0.5)), source_size);
    weights.clear();
    double total = 0;
    for (std::int64_t at = first; at < end; ++at) {
      const double distance = (static_cast<double>(at) - centre + 0.5) * (1 / stretch);
      total += weights.emplace_back(weight_at(filter, distance));
    }
    Taps& taps = all.emplace_back(Taps{first, {}});
    for (const double weight : weights) {
      taps.weights.push_back(
          static_cast<std::int32_t>(std::lround(weight / total * (1 << fraction_bits))));
    }
  }
  return all;
}

std::uint8_t as_byte(std::int32_t sum) {
  return static_cast<std::uint8_t>(std::clamp(sum >> fraction_bits, 0, 255));
}

Tensor resize_columns(const Tensor& image, const std::vector<Taps>& columns) {
  Tensor result = empty({image.size(0), std::ssize(columns), 3}, {DType::u8, Device()});
  const std::uint8_t* const source = image.data<const std::uint8_t>();
  std::uint8_t* const target = result.data<std::uint8_t>();
  const std::int64_t row_bytes = image.size(1) * 3;
  parallel_for(image.size(0), rows_per_task, [&](std::int64_t begin, std::int64_t end) {
    std::uint8_t* out = target + begin * std::ssize(columns) * 3;
    for (std::int64_t row = begin; row < end; ++row) {
      for (const Taps& taps : columns) {
        const std::uint8_t* in = source + row * row_bytes + taps.first * 3;
        std::int32_t red = one_half;
        std::int32_t green = one_half;
        std::int32_t blue = one_half;
        for (const std::int32_t weight : taps.weights) {
          red += weight * *in++;
          green += weight * *in++;
          blue += weight * *in++;
        }
        *out++ = as_byte(red);
        *out++ = as_byte(green);
        *out++ = as_byte(blue);
      }
    }
  });
  return result;
}

/// `image` starts at the first row that the taps read.
Tensor resize_rows(const Tensor& image, const std::vector<Taps>& rows) {
  Tensor result = empty({std::ssize(rows), image.size(1), 3}, {DType::u8, Device()});
  const std::uint8_t* const source = image.data<const std::uint8_t>();
  std::uint8_t* const target = result.data<std::uint8_t>();
  const std::int64_t row_bytes = image.size(1) * 3;
  parallel_for(std::ssize(rows), rows_per_task, [&](std::int64_t begin, std::int64_t end) {
    std::vector<std::int32_t> sums;
    for (std::int64_t row = begin; row < end; ++row) {
      sums.assign(row_bytes, one_half);
      const std::uint8_t* in = source + (rows[row].first - rows[0].first) * row_bytes;
      for (const std::int32_t weight : rows[row].weights) {
        for (std::int32_t& sum : sums) sum += weight * *in++;
      }
      std::ranges::transform(sums, target + row * row_bytes, as_byte);
    }
  });
  return result;
}

/// The part of the resized image that is kept.
Tensor resize_within(const Tensor& image, const AxisResize& rows, const AxisResize& columns,
                     Filter filter) {
  const std::vector<Taps> down = taps_along(image.size(0), rows, filter);
  const std::vector<Taps> across = taps_along(image.size(1), columns, filter);
  const std::int64_t end = down.back().first + std::ssize(down.back().weights);
  const Tensor band = image.narrow(0, down[0].first, end - down[0].first).contiguous();
  // Widening a very tall image first would take far more memory than either it or the result has.
  const bool is_tall = image.size(0) > 100 * image.size(1) && rows.size < image.size(0);
  return is_tall ? resize_columns(resize_rows(band, down), across)
                 : resize_rows(resize_columns(band, across), down);
}

}  // namespace

Tensor resize(const Tensor& image, const AxisResize& rows, const AxisResize& columns,
              Filter filter) {
  if (std::max(image.size(0), image.size(1)) > max_source_side) {
    fail(ErrorKind::shape, "the image has {} x {} pixels, and the limit for a side is {}",
         image.size(1), image.size(0), max_source_side);
  }
  if (rows.kept > max_result_pixels / columns.kept) {
    fail(ErrorKind::shape, "the image would be resized to {} x {} pixels, and the limit is {}",
         columns.kept, rows.kept, max_result_pixels);
  }
  const Tensor inside = resize_within(image, rows, columns, filter);
  const std::int64_t top = std::max<std::int64_t>(-rows.start, 0);
  const std::int64_t left = std::max<std::int64_t>(-columns.start, 0);
  return pad(inside, {0, 0, left, columns.kept - left - inside.size(1), top,
                      rows.kept - top - inside.size(0)});
}

}  // namespace weft::models::vision
