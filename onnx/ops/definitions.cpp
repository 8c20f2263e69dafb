#include "ops/definitions.h"

#include <unordered_map>

namespace weft::onnx {

const Definition* find_definition(std::string_view name) {
  static const auto by_name = [] {
    std::unordered_map<std::string_view, Definition> all;
    for (const auto family :
         {activation_ops,    arithmetic_ops,      attention_ops, control_flow_ops,
          convolution_ops,   creation_ops,        detection_ops, fused_attention_ops,
          indexing_ops,      integer_product_ops, loss_ops,      n_gram_ops,
          normalization_ops, packing_ops,         pooling_ops,   product_ops,
          quantization_ops,  recurrent_ops,       reduction_ops, resizing_ops,
          sequence_ops,      shape_ops,           signal_ops,    weight_block_ops}) {
      for (const Definition& definition : family()) all.emplace(definition.name, definition);
    }
    return all;
  }();
  const auto found = by_name.find(name);
  return found == by_name.end() ? nullptr : &found->second;
}

}  // namespace weft::onnx
