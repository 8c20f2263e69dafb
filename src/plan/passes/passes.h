#pragma once

#include <memory>
#include <vector>

#include "plan/constant.h"
#include "plan/graph.h"

// Each pass leaves a graph that computes the same. None merges, drops or reorders a write, a random
// draw or an op that is not pure. They know an op only by the public members of `Op`.

namespace weft::plan {

/// Drops the pure steps whose results nothing needs.
void drop_dead_steps(Graph& graph);

/// Computes once what two steps compute alike.
void merge_common_steps(Graph& graph);

/// The buffers whose values change only when a captured tensor is changed between calls.
Buffers find_constants(const Graph& graph);

/// Moves a constant scale and shift of each channel, such as a batch norm, into the weights of the
/// step before it, such as a convolution.
void fold_channel_affines(Graph& graph);

/// Keeps images in the channels-last layout between the steps that are faster in it.
void choose_layouts(Graph& graph);

/// Replaces each step that has constant inputs by its op's `prepacked` form, if there is one.
void pack_weights(Graph& graph);

/// Takes the steps that give constants out of the graph. The rest read what this returns.
std::vector<std::shared_ptr<Constant>> fold_constants(Graph& graph);

/// Makes one step of reductions along the last axis and the elementwise steps next to them.
void fuse_rows(Graph& graph);

/// Makes one step of each chain of elementwise ops on one shape.
void fuse_maps(Graph& graph);

/// Moves the elementwise step after an op that takes an epilogue into that op.
void fuse_epilogues(Graph& graph);

}  // namespace weft::plan
