#pragma once

#include <functional>
#include <string>
#include <vector>

#include <weft/nn/module.h>

#pragma GCC visibility push(default)

namespace weft::nn {

struct QuantizeOptions {
  /// Chooses weights by their names in the state dict, such as "blocks.0.up.weight".
  std::function<bool(const std::string&)> filter = {};
  /// Whether `Embedding` layers are quantized too. One that is tied to a `Linear` always is.
  bool embeddings = false;
};

/// Quantizes and freezes the weights of the `Linear` layers in `module`, and others that came from
/// `add_weight`, in place. Returns the names of those that it changed.
///
/// It passes over a weight that is quantized already, and a tied one that the filter refuses under
/// one of its names or that is also a plain parameter. It works one weight at a time, so after an
/// error each is whole, in its old form or its new one.
std::vector<std::string> quantize(const Module& module, const BlockFormat& format,
                                  const QuantizeOptions& options = {});

}  // namespace weft::nn

#pragma GCC visibility pop
