// What GPT-2 and Llama have in common.

#pragma once

#include <memory>
#include <optional>
#include <vector>

#include <weft/nn/containers.h>
#include <weft/nn/linear.h>

#include "networks/loading.h"

namespace weft::models {

/// A linear layer that can take an adapter.
class Projection : public nn::Module {
 public:
  enum class Order : std::uint8_t { out_in, in_out };

  Projection(std::int64_t in, std::int64_t out, bool has_bias, Order order = Order::out_in);

  Tensor operator()(const Tensor& x) const;
  /// [out, in], however it is stored.
  Tensor matrix() const { return order_ == Order::out_in ? weight : weight.transpose(0, 1); }
  void adapt(const nn::Layer& adapter);
  bool is_adapted() const { return adapter_->has_value(); }

  const Tensor weight;

 private:
  Tensor bias_;
  Order order_;
  std::shared_ptr<std::optional<nn::Layer>> adapter_ = std::make_shared<std::optional<nn::Layer>>();
};

/// A layer of attention. Those with a sliding window have a cache apart from the others.
struct AttentionLayer {
  std::int64_t index;       ///< In its cache.
  std::int64_t window = 0;  ///< How many tokens each one sees, with itself. 0 is all.
};

/// The keys and values of some layers, and where those of the new tokens go.
struct LayerCache {
  Tensor entries = {};  ///< [layers, 2, 1, shared heads, capacity, features]
  Tensor places = {};   ///< [length]
};

/// Where some tokens lie in their text, and what came before them.
struct Context {
  /// Causal attention in one layer, whose keys and values it adds to the cache. It takes [batch,
  /// heads, length, features], and joins the heads of the result.
  Tensor attend(AttentionLayer layer, const Tensor& query, const Tensor& key, const Tensor& value,
                double scale) const;

  Tensor positions;    ///< [length]
  Tensor text_length;  ///< Without axes. It counts the whole of a prompt that is read in parts.
  LayerCache full = {};
  /// It starts with the first token's window. If it is longer than one window, it ends with the
  /// last token.
  LayerCache sliding = {};
};

/// From [batch, length, heads * features] to [batch, heads, length, features].
inline Tensor split_heads(const Tensor& x, std::int64_t features) {
  return x.unflatten(-1, {x.size(-1) / features, features}).transpose(1, 2);
}

struct LanguageModel : nn::Module {
  struct Sizes {
    std::int64_t vocabulary, context, layers, width, shared_heads, head_features;
    std::int64_t sliding_layers, window;  ///< How many of the layers have a window, and its length.
  };

  explicit LanguageModel(const Sizes& its_sizes) : sizes(its_sizes) {}
  virtual ~LanguageModel() = default;

  /// From ids, [batch, length], to what `head` takes.
  virtual Tensor states(const Tensor& ids, const Context& context) const = 0;
  virtual std::vector<Projection> projections() const = 0;

  /// Adds the head, and loads all weights. The head is the embedding itself if the config allows
  /// that and the checkpoint has no other.
  void finish(const nn::Embedding& embedding, const std::string& embedding_name, bool may_tie,
              const StateDict& weights, const Source& source, const ModelOptions& options);

  const Sizes sizes;
  std::optional<nn::Linear> head;
};

std::shared_ptr<LanguageModel> load_gpt2(const Json& config, const Source& source,
                                         const ModelOptions& options);
std::shared_ptr<LanguageModel> load_llama(const Json& config, const Source& source,
                                          const ModelOptions& options);

}  // namespace weft::models
