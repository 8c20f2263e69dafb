#pragma once

#include "plan/graph.h"

namespace weft::plan {

/// Whether it is a batch of images, or a slice of one, whose channels are innermost in memory.
bool has_channels_innermost(const Tensor& operand);

ChannelsLast support_for_channels_last(const Step& step, const Buffers& constants);

/// The steps that gain more from the channels-last layout than they lose by transposing to it and
/// from it.
PointerSet<Step> find_channels_last_steps(const Graph& graph, const Buffers& constants);

}  // namespace weft::plan
