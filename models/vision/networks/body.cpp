#include "vision/networks/body.h"

#include <numeric>

#include <weft/models/loading.h>
#include <weft/ops.h>

namespace weft::models::vision {
namespace {

constexpr std::int64_t max_stages = 16;
constexpr std::int64_t max_stage_depth = 128;

void read_numbers(std::vector<std::int64_t>& numbers, const Json& list, std::int64_t least,
                  std::int64_t most) {
  if (!list) return;
  numbers.clear();
  for (const Json& item : list.items()) numbers.push_back(item.integer(least, most));
}

}  // namespace

Step plain_step(const nn::Layer& layer) {
  return [layer](const Tensor& x, bool) { return layer(x); };
}

Step dropout_step(const nn::Module& owner, double probability) {
  return [owner, probability](const Tensor& x, bool is_inference) {
    return probability > 0 && !is_inference && owner.is_training() ? dropout(x, probability) : x;
  };
}

Step in_turn(std::vector<Step> steps) {
  return [steps = std::move(steps)](Tensor x, bool is_inference) {
    for (const Step& step : steps) x = step(x, is_inference);
    return x;
  };
}

Step as_call_of(const nn::Module& owner, std::vector<Step> steps) {
  return [owner, all = in_turn(std::move(steps))](const Tensor& x, bool is_inference) {
    return owner.call(x, [&](const Tensor& input) { return all(input, is_inference); });
  };
}

void Stages::read(const Json& depth_list, const Json& width_list) {
  read_numbers(depths, depth_list, 1, max_stage_depth);
  read_numbers(widths, width_list, 4, max_width);
  if (depths.empty() || std::ssize(depths) > max_stages || depths.size() != widths.size())
    depth_list.refuse("and should have 1 to 16 numbers, as many as there are widths");
}

double Stages::drop_path_at(std::size_t stage, std::int64_t block, double most) const {
  const auto first = depths.begin();
  const std::int64_t place =
      std::accumulate(first, first + static_cast<std::ptrdiff_t>(stage), block);
  const std::int64_t last = std::accumulate(first, depths.end(), std::int64_t{-1});
  return place == 0 ? 0 : most * static_cast<double>(place) / static_cast<double>(last);
}

}  // namespace weft::models::vision
