#pragma once

#include <memory>
#include <vector>

#include "plan/constant.h"
#include "plan/graph.h"

// Each pass leaves a graph that computes the same. None merges, drops or reorders a write, a random
// draw or a user's op.

namespace weft::plan {

/// Drops the pure steps whose results nothing needs.
void drop_dead_steps(Graph& graph);

/// Computes once what two steps compute alike.
void merge_common_steps(Graph& graph);

/// The buffers whose values change only when a captured tensor is changed between calls.
Buffers find_constants(const Graph& graph);

/// Moves a constant batch norm into the weight and bias of the convolution before it.
void fold_batch_norms(Graph& graph);

/// Keeps the channels of images last from one convolution to the next, on the CPU, and packs those
/// convolutions' constant weights.
void choose_layouts(Graph& graph);

/// Has products on the CPU read constant weights in the order that their kernel wants.
void pack_weights(Graph& graph);

/// Takes the steps that give constants out of the graph. The rest read what this returns.
std::vector<std::shared_ptr<Constant>> fold_constants(Graph& graph);

/// Makes one step of reductions along the last axis and the elementwise steps next to them.
void fuse_rows(Graph& graph);

/// Makes one step of each chain of elementwise ops on one shape.
void fuse_maps(Graph& graph);

/// Moves the elementwise step after a product or a norm into that op's store.
void fuse_epilogues(Graph& graph);

}  // namespace weft::plan
