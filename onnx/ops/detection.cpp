// The ops of object detectors. The host reads their boxes.

#include <algorithm>
#include <cmath>
#include <numeric>

#include <weft/cancellation.h>

#include "ops/definitions.h"

namespace weft::onnx {
namespace {

struct Box {
  Box(const float* values, bool is_centered) {
    for (int i = 0; i < 2; ++i) {
      const float first = is_centered ? values[i] - values[i + 2] / 2 : values[i];
      const float second = is_centered ? values[i] + values[i + 2] / 2 : values[i + 2];
      low[i] = std::min(first, second);
      high[i] = std::max(first, second);
    }
  }

  float area() const { return (high[0] - low[0]) * (high[1] - low[1]); }

  /// The intersection over the union.
  float overlap(const Box& other) const {
    float shared = 1;
    for (int i = 0; i < 2; ++i)
      shared *= std::max(std::min(high[i], other.high[i]) - std::max(low[i], other.low[i]), 0.0F);
    return shared > 0 ? shared / (area() + other.area() - shared) : 0;
  }

  float low[2];
  float high[2];
};

NodeFunction suppress_non_maxima(NodeReader& node) {
  return [is_centered = node.flag("center_point_box")](const Call& call) {
    const Shape sizes = call.spec(1).shape;
    if (sizes.size() != 3 || call.spec(0).shape != Shape{sizes[0], sizes[2], 4})
      fail(ErrorKind::shape, "the boxes {} do not go with the scores {}", call.spec(0),
           call.spec(1));
    const std::vector<float> boxes = call.host(0).to_vector<float>();
    const std::vector<float> all_scores = call.host(1).to_vector<float>();
    const std::int64_t most = call.has(2) ? call.integer(2) : 0;
    const double most_overlap = call.has(3) ? call.number(3) : 0;
    const double least_score = call.has(4) ? call.number(4) : -infinity;
    std::vector<std::int64_t> selected;
    for (std::int64_t list = 0; list < sizes[0] * sizes[1] && sizes[2] > 0; ++list) {
      const std::int64_t image = list / sizes[1];
      const float* scores = all_scores.data() + list * sizes[2];
      std::vector<std::int64_t> order;
      for (std::int64_t i = 0; i < sizes[2]; ++i) {
        if (scores[i] > least_score || (!call.has(4) && !std::isnan(scores[i]))) order.push_back(i);
      }
      std::ranges::sort(order, {}, [&](std::int64_t i) { return std::pair(-scores[i], i); });
      std::vector<Box> kept;
      for (auto next = order.begin(); next != order.end() && std::ssize(kept) < most; ++next) {
        throw_if_cancelled();
        const Box box(&boxes[4 * (image * sizes[2] + *next)], is_centered);
        if (std::ranges::any_of(
                kept, [&](const Box& other) { return box.overlap(other) > most_overlap; }))
          continue;
        kept.push_back(box);
        selected.insert(selected.end(), {image, list % sizes[1], *next});
      }
    }
    return call.constant(selected).view({std::ssize(selected) / 3, 3});
  };
}

/// The two inputs around each sample of a region along one axis, and their weights.
struct Samples {
  Samples(double start, double length, std::int64_t bins, std::int64_t per_bin, std::int64_t size) {
    const double count = per_bin > 0 ? static_cast<double>(per_bin)
                                     : std::max(std::ceil(length / static_cast<double>(bins)), 0.0);
    if (!(count * static_cast<double>(bins) <= 1 << 20) || !std::isfinite(start + length))
      fail(ErrorKind::argument, "a region of the length {} has too many samples", length);
    in_bin = static_cast<std::int64_t>(count);
    const auto last = static_cast<double>(size - 1);
    for (std::int64_t i = 0; i < bins * in_bin; ++i) {
      const double place =
          start + (static_cast<double>(i) + 0.5) * length / static_cast<double>(bins * in_bin);
      const double inside = std::clamp(place, 0.0, last);
      const double share = inside - std::floor(inside);
      const double counts = place >= -1 && place <= last + 1 ? 1 : 0;
      const auto below = static_cast<std::int64_t>(inside);
      sources.insert(sources.end(), {below, std::min(below + 1, size - 1)});
      weights.insert(weights.end(), {counts * (1 - share), counts * share});
    }
  }

  std::int64_t in_bin = 0;
  std::vector<std::int64_t> sources;
  std::vector<double> weights;
};

/// Stacks what `pool` gives for each region: [channels, rows, columns].
Tensor pool_regions(const Tensor& x, const Tensor& regions, std::int64_t numbers, const Shape& bins,
                    const std::function<Tensor(std::int64_t region)>& pool) {
  require_rank(x, 4, 4, "the input");
  if (regions.dim() != 2 || regions.size(1) != numbers || x.size(2) == 0 || x.size(3) == 0)
    fail(ErrorKind::shape, "the regions {} do not go with the input {}", regions.spec(), x.spec());
  Tensors pooled;
  for (std::int64_t region = 0; region < regions.size(0); ++region) pooled.push_back(pool(region));
  return pooled.empty() ? new_zeros(x, {0, x.size(1), bins[0], bins[1]})
                        : stack(pooled).to(x.dtype());
}

Tensor image_at(const Tensor& batch, double index) {
  if (!(index >= 0 && index < static_cast<double>(batch.size(0))))
    fail(ErrorKind::index, "a region is in image {} of {}", index, batch.size(0));
  return batch.select(0, static_cast<std::int64_t>(index));
}

NodeFunction align_regions(NodeReader& node) {
  const bool shifts =
      node.version() >= 16 && node.choice("coordinate_transformation_mode",
                                          {"half_pixel", "output_half_pixel"}) == "half_pixel";
  return [=, averages = node.choice("mode", {"avg", "max"}) == "avg",
          bins = Shape{node.count("output_height", 1, 1), node.count("output_width", 1, 1)},
          per_bin = node.count("sampling_ratio", 0, 0),
          scale = node.number("spatial_scale", 1)](const Call& call) {
    const Tensor x = widened(call[0]);
    const std::vector<double> corners = call.numbers(1);
    const std::vector<double> images = call.numbers(2);
    if (4 * images.size() != corners.size())
      fail(ErrorKind::shape, "the regions {} do not go with the indices {}", call.spec(1),
           call.spec(2));
    return pool_regions(call[0], call[1], 4, bins, [&](std::int64_t region) {
      Tensor patch = image_at(x, images[region]);
      std::int64_t count = 1;
      for (const int axis : {1, 2}) {
        const double* ends = &corners[4 * region + 2 - axis];
        const double length = (ends[2] - ends[0]) * scale;
        const Samples samples(ends[0] * scale - (shifts ? 0.5 : 0),
                              shifts ? length : std::max(length, 1.0), bins[axis - 1], per_bin,
                              x.size(axis + 1));
        if (samples.in_bin == 0) return new_zeros(x, {x.size(1), bins[0], bins[1]});
        count *= samples.in_bin;
        // Weights are not negative, so the largest weighted corner can be found an axis at a time
        // too.
        patch = (index_select(patch, axis, call.constant(samples.sources)) *
                 along_axis(call.constant(samples.weights, x.dtype()), axis, 3))
                    .unflatten(axis, {bins[axis - 1], 2 * samples.in_bin});
        patch = averages ? sum(patch, axis + 1) : amax(patch, axis + 1);
      }
      return averages ? patch / count : patch;
    });
  };
}

NodeFunction max_of_regions(NodeReader& node) {
  const Shape bins = node.counts("pooled_shape", 1);
  if (bins.size() != 2) fail(ErrorKind::format, "its pooled_shape must have two sizes");
  return [=, scale = node.number("spatial_scale", 1)](const Call& call) {
    const std::vector<double> numbers = call.numbers(1);
    return pool_regions(call[0], call[1], 5, bins, [&](std::int64_t region) {
      Tensor patch = image_at(call[0], numbers[5 * region]);
      for (const int axis : {1, 2}) {
        const double* ends = &numbers[5 * region + 3 - axis];
        const double start = std::round(ends[0] * scale);
        const auto step =
            static_cast<float>(std::max(std::round(ends[2] * scale) - start + 1, 1.0)) /
            static_cast<float>(bins[axis - 1]);
        const auto edge = [&](double offset) {
          const double place = std::min(start + offset, static_cast<double>(patch.size(axis)));
          return place > 0 ? static_cast<std::int64_t>(place) : 0;
        };
        Tensors maxima;
        for (std::int64_t bin = 0; bin < bins[axis - 1]; ++bin) {
          const Tensor part = patch.slice(axis, edge(std::floor(static_cast<float>(bin) * step)),
                                          edge(std::ceil(static_cast<float>(bin + 1) * step)));
          maxima.push_back(part.size(axis) == 0 ? sum(part, axis) : amax(part, axis));
        }
        patch = stack(maxima, axis);
      }
      return patch;
    });
  };
}

}  // namespace

Definitions detection_ops() {
  constexpr OpFacts driven = {.kind = OpKind::driven, .fixed = Positions::all()};
  return {
      {"MaxRoiPool", max_of_regions, 2, 2, driven},
      {"NonMaxSuppression", suppress_non_maxima, 2, 5, driven},
      {"RoiAlign", align_regions, 3, 3, driven},
  };
}

}  // namespace weft::onnx
