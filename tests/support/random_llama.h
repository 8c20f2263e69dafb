#pragma once

#include <cmath>

#include <weft/io/files.h>
#include <weft/ops.h>

#include "support/scratch_folder.h"

namespace weft::test {

/// A folder with a Llama of random f32 weights, whose rows are long enough for blocks. It has 2
/// layers, 300 tokens, and 2 heads of keys and values with width / 4 features each.
class RandomLlama : public ScratchFolder {
 public:
  explicit RandomLlama(std::int64_t width = 64) {
    write("config.json", R"({"model_type": "llama", "vocab_size": 300, "num_hidden_layers": 2,
        "num_attention_heads": 4, "num_key_value_heads": 2, "hidden_size": )" +
                             std::to_string(width) + R"(, "intermediate_size": )" +
                             std::to_string(width) + "}");
    manual_seed(0);
    const auto matrix = [&](std::int64_t rows) { return randn({rows, width}) / std::sqrt(width); };
    StateDict weights;
    weights["model.embed_tokens.weight"] = randn({300, width});
    weights["model.norm.weight"] = ones({width});
    weights["lm_head.weight"] = matrix(300);
    for (const std::string layer : {"model.layers.0.", "model.layers.1."}) {
      for (const char* name : {"input_layernorm", "post_attention_layernorm"})
        weights[layer + name + ".weight"] = ones({width});
      for (const char* name : {"self_attn.k", "self_attn.v"})
        weights[layer + name + "_proj.weight"] = matrix(width / 2);
      for (const char* name : {"self_attn.q", "self_attn.o", "mlp.gate", "mlp.up", "mlp.down"})
        weights[layer + name + "_proj.weight"] = matrix(width);
    }
    save(*this / "model.safetensors", weights);
  }
};

}  // namespace weft::test
