#include "plan/passes/channels_last.h"

#include <algorithm>

#include "plan/passes/fused_map.h"
#include "plan/passes/rewriting.h"

namespace weft::plan {
namespace {

/// Whether the step's weights outweigh its images, so that transposing those costs next to nothing.
bool is_bound_by_weights(const Step& step, const Buffers& constants) {
  std::int64_t weights = 0;
  for (const Tensor& input : step.in) {
    if (input.defined() && constants.contains(buffer_of(input))) weights += input.numel();
  }
  return weights >= step.in[0].numel() + step.out[0].numel();
}

/// Whether `operand` views `image` with the channels as its last axis, as a linear layer would.
bool reads_channels_last(const Tensor& operand, const Tensor& image) {
  return operand.dim() > 1 && operand.size(-1) == image.size(1) &&
         operand.stride(-1) == image.stride(1);
}

}  // namespace

bool has_channels_innermost(const Tensor& operand) {
  return operand.defined() && operand.dim() >= 3 && operand.size(1) > 1 && operand.stride(1) == 1 &&
         !operand.is_contiguous();
}

ChannelsLast support_for_channels_last(const Step& step, const Buffers& constants) {
  if (step.in.empty() || step.out.size() != 1 || step.out[0].dim() < 3 || !step.is_pure() ||
      constants.contains(buffer_of(step.out[0]))) {
    return ChannelsLast::unsupported;
  }
  return step.op->channels_last(specs_of(step.in), constant_inputs(step, constants));
}

// A faster step is chosen if its input has that layout, or if its result is wanted in it: by a
// transposing view, or by another faster step, directly or through steps that keep the layout.
PointerSet<Step> find_channels_last_steps(const Graph& graph, const Buffers& constants) {
  PointerSet<Step> chosen;
  // The faster steps, flagged, and those that keep the layout of their results.
  std::vector<std::pair<const Step*, bool>> carriers;
  BufferMap<Tensor> carried;
  Buffers wanted;
  for (const Step& step : graph.steps) {
    bool is_fed = false;
    for (const Tensor& input : step.in) {
      const Tensor* image = carried.find(buffer_of(input));
      is_fed = is_fed || image;
      if (image && reads_channels_last(input, *image)) wanted.insert(buffer_of(input));
    }
    const ChannelsLast support = support_for_channels_last(step, constants);
    const bool is_faster = support == ChannelsLast::faster;
    if (is_faster &&
        (is_fed || has_channels_innermost(step.in[0]) || is_bound_by_weights(step, constants))) {
      chosen.insert(&step);
    }
    const auto keeps_layout = [&] {
      return support == ChannelsLast::supported ||
             (step.out.size() == 1 && step.out[0].dim() >= 3 && formula_in_any_layout(step));
    };
    if (is_faster || (is_fed && keeps_layout())) {
      carriers.emplace_back(&step, is_faster);
      carried[buffer_of(step.out[0])] = step.out[0];
    }
  }
  for (auto carrier = carriers.rbegin(); carrier != carriers.rend(); ++carrier) {
    const auto [step, is_faster] = *carrier;
    const bool is_wanted = wanted.contains(buffer_of(step->out[0]));
    if (is_faster && is_wanted) chosen.insert(step);
    if (!is_faster && !is_wanted) continue;
    for (const Tensor& input : step->in) wanted.insert(buffer_of(input));
  }
  return chosen;
}

}  // namespace weft::plan
