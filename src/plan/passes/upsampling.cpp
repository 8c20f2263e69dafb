// A 1 x 1 convolution acts within each pixel, and upsampling within each channel, so they commute.
// Feature pyramids and segmentation heads upsample, concatenate and then convolve. It is cheaper to
// convolve each part while it is small, and to add the upsampled results.

#include <weft/ops.h>

#include "dispatch/execute.h"
#include "plan/passes/fused_map.h"
#include "plan/passes/matcher.h"
#include "plan/passes/passes.h"

namespace weft::plan {
namespace {

/// Upsampling one more channel of a pixel, and adding it, costs as much as so many multiply-adds.
constexpr std::int64_t cost_of_a_channel = 32;

/// The step that gives exactly `operand`, if it is of this kind and nothing else reads its result.
const Step* sole_source(const Matcher& matcher, const Tensor& operand, KnownOp::Kind kind) {
  const int source = matcher.producer_of(operand);
  if (source < 0 || matcher.only_reader_of(source) < 0) return nullptr;
  const Step& step = matcher.step(source);
  return is_known_as(step, kind) && is_same_operand(step.out[0], operand) ? &step : nullptr;
}

/// Some of the convolution's input channels.
struct ChannelPart {
  Tensor image;
  const Step* upsampling;  ///< If it is set, `image` is its input.
  std::int64_t first;
};

void convolve_parts_first(Matcher& matcher, int position) {
  const Step& convolution = matcher.step(position);
  const Tensor& weight = convolution.in[1];
  const Tensor& bias = convolution.in[2];
  const Step* joining = sole_source(matcher, convolution.in[0], KnownOp::Kind::concatenation);
  if (joining && known_op_of(*joining)->axis != 1) return;

  std::vector<ChannelPart> parts;
  Tensors leaves = {weight, bias};
  std::int64_t first = 0;
  for (const Tensor& image : joining ? joining->in : Tensors{convolution.in[0]}) {
    if (image.dim() != 4 || image.dtype() != weight.dtype() || image.numel() == 0) return;
    const Step* upsampling = sole_source(matcher, image, KnownOp::Kind::resampling);
    const bool gains = upsampling && 2 * upsampling->in[0].numel() <= image.numel() &&
                       image.size(1) >= 2 * cost_of_a_channel;
    parts.push_back({gains ? upsampling->in[0] : image, gains ? upsampling : nullptr, first});
    leaves.push_back(parts.back().image);
    first += image.size(1);
  }
  if (std::ranges::none_of(parts, &ChannelPart::upsampling)) return;

  // The parts of the full size come last, so that the sum is their epilogue.
  std::ranges::sort(parts, {}, [](auto& part) { return std::pair(!part.upsampling, part.first); });
  matcher.replace(position, leaves, [&] {
    Tensors terms;
    for (const auto& [image, upsampling, channel] : parts) {
      // Upsampling keeps a constant as it is, so any part may take the bias.
      const Tensor term =
          conv2d(image, weight.narrow(1, channel, image.size(1)), terms.empty() ? bias : Tensor());
      terms.push_back(upsampling ? apply_again(upsampling->op, {term})[0] : term);
    }
    Tensor total = terms.back();
    for (std::size_t i = 0; i + 1 < terms.size(); ++i) total = total + terms[i];
    return Tensors{total};
  });
}

}  // namespace

void convolve_before_upsampling(Graph& graph) {
  const auto resamples = [](const Step& step) {
    return is_known_as(step, KnownOp::Kind::resampling);
  };
  if (std::ranges::none_of(graph.steps, resamples)) return;
  Matcher matcher(graph);
  for (int position = 0; position < matcher.size(); ++position) {
    const Step& step = matcher.step(position);
    // In fewer bits, the partial sums would be rounded too coarsely.
    if (is_known_as(step, KnownOp::Kind::pointwise_convolution) &&
        size_of(step.out[0].dtype()) >= 4)
      convolve_parts_first(matcher, position);
  }
  matcher.finish();
}

}  // namespace weft::plan
