// Adds an architecture that weft does not have, Meta's OPT, with the public blocks alone. It says
// what the checkpoint calls each part and how the parts connect. Downloading, loading, the KV
// cache, plans, sampling and beam search come with the blocks.
//
//   own_architecture facebook/opt-125m "The loom is" [BEAMS]

#include <iostream>
#include <string>
#include <vector>

#include <weft/models.h>
#include <weft/weft.h>

using namespace weft;
using namespace weft::models;

namespace {

constexpr LayerNames opt_layer = {.attention = {.norm = "self_attn_layer_norm",
                                                .query = "self_attn.q_proj",
                                                .key = "self_attn.k_proj",
                                                .value = "self_attn.v_proj",
                                                .output = "self_attn.out_proj"},
                                  .mlp = {.norm = "final_layer_norm", .up = "fc1", .down = "fc2"}};

/// OPT's table of positions starts with so many unused rows.
constexpr std::int64_t position_offset = 2;

LayerSettings read_layer_settings(const Json& config) {
  // What this program does not implement is refused, and not passed over.
  config.require_off({"_remove_final_layer_norm"});
  for (const char* key : {"do_layer_norm_before", "tie_word_embeddings"}) {
    if (!config[key].flag(true)) config[key].refuse_as_unsupported();
  }
  const std::int64_t width = config["hidden_size"].integer(1, max_width);
  return {.width = width,
          .heads = read_heads(config["num_attention_heads"], width, 12),
          .inner = config["ffn_dim"].integer(1, max_width),
          .activation = read_activation(config["activation_function"], "relu"),
          .is_pre_norm = true,
          .is_causal = true};
}

/// Its parts have the names that they have in the checkpoint, after "model.decoder.".
class Opt : public nn::Module {
 public:
  explicit Opt(const Json& config)
      : settings_(read_layer_settings(config)),
        context_(config["max_position_embeddings"].integer(1, max_rows)),
        tokens_(add("embed_tokens",
                    nn::Embedding(config["vocab_size"].integer(1, max_rows), settings_.width))),
        positions_(
            add("embed_positions", nn::Embedding(context_ + position_offset, settings_.width))),
        norm_(add("final_layer_norm", make_norm(settings_.width, settings_.norm))) {
    for (std::int64_t i = 0; i < config["num_hidden_layers"].integer(1, max_layers); ++i) {
      layers_.push_back(
          add_at(*this, "layers." + std::to_string(i), TransformerLayer(opt_layer, settings_)));
    }
  }

  CacheLayout cache_layout() const {
    return {std::ssize(layers_), settings_.heads, settings_.width / settings_.heads, context_};
  }

  /// The logits of the token after `ids`, which follow the tokens in the cache.
  Tensor operator()(const Tensor& ids, KvCache& cache) const {
    Tensor x = tokens_(ids) + positions_(cache.positions() + position_offset);
    for (const TransformerLayer& layer : layers_) x = layer(x, {.cache = &cache});
    return nn::Weight(tokens_.weight).linear(norm_(x.select(1, -1)));
  }

 private:
  LayerSettings settings_;
  std::int64_t context_;
  nn::Embedding tokens_;
  nn::Embedding positions_;
  nn::Layer norm_;
  std::vector<TransformerLayer> layers_;
};

/// The head is left out, since it is the table of tokens again.
std::string name_in_opt(const std::string& name) {
  constexpr std::string_view body = "decoder.";
  const std::size_t start = name.find(body);
  return start == std::string::npos ? "" : name.substr(start + body.size());
}

Opt load_opt(const Source& source, const ModelOptions& options = {}) {
  const nn::NoInit no_init;
  Opt model(read_config(source, options, {"opt"}));
  take_weights(model, renamed(source.weights(), name_in_opt), source, options);
  return model;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3 && argc != 4) {
    std::cerr << "usage: own_architecture MODEL PROMPT [BEAMS]\n";
    return 2;
  }
  const Source source(argv[1]);
  const Opt model = load_opt(source);
  const Tokenizer tokenizer(source);
  const TokenGenerator generator(source, model, model.cache_layout(), model);

  GenerateOptions options = {.max_tokens = 40};
  options.tokenizer = tokenizer;
  options.on_text = [](std::string_view piece) { return bool(std::cout << piece << std::flush); };
  if (argc == 4) options.search.beams = std::stoll(argv[3]);
  std::cout << argv[2];
  generator.complete(tokenizer.encode(argv[2]), options);
  std::cout << '\n';
} catch (const std::exception& error) {
  std::cerr << "own_architecture: " << error.what() << '\n';
  return 1;
}
