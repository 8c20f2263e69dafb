#pragma once

#include <memory>
#include <vector>

#include "plan/constant.h"
#include "plan/graph.h"

// Each pass preserves the graph's results. None merges, drops or reorders an in-place write, a
// random draw or an op that is not pure. They know an op only by the public members of `Op`.

namespace weft::plan {

/// Dead code elimination: drops the pure steps whose results nothing needs.
void drop_dead_steps(Graph& graph);

/// Common subexpression elimination: merges equal pure steps on the same inputs.
void merge_common_steps(Graph& graph);

/// The buffers whose values change only when a captured tensor is changed between calls.
Buffers find_constants(const Graph& graph, const Usage& usage);

/// Moves a constant scale and shift of each channel, such as a batch norm, into the weights of the
/// step before it, such as a convolution.
void fold_channel_affines(Graph& graph);

/// Replaces attention, norms, GELU and linear layers that are written out in other ops by the fused
/// ops, and moves zero padding into the op after it.
void recognize_patterns(Graph& graph);

/// Moves a 1 x 1 convolution before the upsampling of its input, or of some of its channels.
void convolve_before_upsampling(Graph& graph);

/// Keeps images in the channels-last layout between the steps that are faster in it, and turns the
/// transpositions around such results into strides.
void choose_layouts(Graph& graph);

/// Replaces each step that has constant inputs by its op's `prepacked` form, if there is one.
void pack_weights(Graph& graph);

/// Constant folding: moves the steps that compute constants out of the graph, into the `Constant`s
/// that it returns, each after those that it reads. The remaining steps read their storage.
std::vector<std::shared_ptr<Constant>> fold_constants(Graph& graph);

/// Fuses reductions along the last axis with the elementwise steps next to them.
void fuse_rows(Graph& graph);

/// Fuses each chain of elementwise ops of the same shape into one step.
void fuse_maps(Graph& graph);

/// Fuses an elementwise step into the op that produces its input, if that op supports epilogues.
void fuse_epilogues(Graph& graph);

/// Has the steps that give a concatenation's parts write straight into its result.
void concatenate_in_place(Graph& graph);

}  // namespace weft::plan
