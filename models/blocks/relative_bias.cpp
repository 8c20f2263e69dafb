#include <weft/models/transformer_layer.h>

#include <algorithm>
#include <cmath>
#include <vector>

#include <weft/ops.h>

#include "fail.h"

namespace weft::models {
namespace {

/// `distance` is the key's position minus the query's. The arithmetic is in f32, as transformers'
/// is, since its rounding decides the buckets' edges.
std::int64_t distance_bucket(std::int64_t distance, std::int64_t buckets,
                             const RelativeBiasOptions& options) {
  if (options.is_bidirectional) buckets /= 2;
  const std::int64_t side = options.is_bidirectional && distance > 0 ? buckets : 0;
  const std::int64_t size =
      options.is_bidirectional ? std::abs(distance) : std::max<std::int64_t>(-distance, 0);
  const std::int64_t exact = buckets / 2;
  if (size < exact) return side + size;
  const auto whole_range = static_cast<float>(
      std::log(static_cast<double>(options.max_distance) / static_cast<double>(exact)));
  const float share = std::log(static_cast<float>(size) / static_cast<float>(exact)) / whole_range;
  const auto coarse = static_cast<std::int64_t>(share * static_cast<float>(buckets - exact));
  return side + std::min(exact + coarse, buckets - 1);
}

}  // namespace

Tensor relative_position_bias(const nn::Embedding& table, const Tensor& query_positions,
                              const Tensor& key_positions, const RelativeBiasOptions& options) {
  const std::int64_t buckets = table.weight.size(0);
  const std::int64_t exact = buckets / (options.is_bidirectional ? 4 : 2);
  const std::int64_t reach = options.max_distance;
  if (exact < 1 || reach <= exact || reach > max_rows) {
    fail(ErrorKind::argument,
         "a relative position bias cannot have {} buckets for a distance of {}", buckets, reach);
  }
  std::vector<std::int64_t> by_distance;
  for (std::int64_t distance = -reach; distance <= reach; ++distance)
    by_distance.push_back(distance_bucket(distance, buckets, options));
  const Tensor biases = table(tensor(by_distance, {.device = key_positions.device()})).t();
  const Tensor distances = key_positions.unsqueeze(0) - query_positions.unsqueeze(1);
  const Tensor columns = clamp(distances, -reach, reach) + reach;
  return index_select(biases, 1, columns.flatten()).unflatten(1, columns.shape());
}

}  // namespace weft::models
