#pragma once

#include <weft/nn/module.h>

#include "file/model_file.h"
#include "graph/graph.h"

namespace weft::onnx {

/// Reads the constants that the graph uses, to the host, and lets the nodes prepare them.
void load_constants(ModelFile& file, Graph& graph, ValueTable& values);

/// Moves the constants that do not stay on the host to `device`, and makes each a parameter or a
/// buffer of `module`. Returns one of them, which tells later where the module is. A model without
/// any gets an empty buffer for that.
Tensor register_weights(Graph& graph, ValueTable& values, Device device, nn::Module& module);

}  // namespace weft::onnx
