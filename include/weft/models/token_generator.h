// Generation for any decoder, with a KV cache and through plans. See docs/own-architectures.md.

#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include <weft/models/generation.h>
#include <weft/models/kv_cache.h>
#include <weft/models/source.h>
#include <weft/nn/module.h>
#include <weft/plan.h>

#pragma GCC visibility push(default)

namespace weft::models {

/// The sizes of a decoder's KV cache.
struct CacheLayout {
  std::int64_t layers = 0;
  std::int64_t heads = 0;  ///< Of the keys and values.
  std::int64_t head_features = 0;
  std::int64_t context_length = 0;  ///< The most tokens that the decoder can see.
};

/// What an encoder has made of some texts: the keys and values that each layer of the decoder
/// attends to. `TokenGenerator::remember` makes it.
class Memory {
 public:
  /// None, for a decoder without an encoder. It counts as one text.
  Memory() = default;

  std::int64_t texts() const { return lengths_.defined() ? lengths_.size(0) : 1; }

 private:
  friend class TokenGenerator;

  Tensors keys_values_;
  Tensor lengths_;
};

/// Runs a decoder token by token: greedy, sampled or with beams. Threads may share it.
class TokenGenerator {
 public:
  /// Takes ids of [rows, length], and gives the logits after each row's last token as
  /// [rows, vocabulary]. It runs only while a plan is traced, as for `compile`.
  using Network = std::function<Tensor(const Tensor& ids, KvCache& cache)>;

  /// The source has the stop tokens and the other defaults. The cache has the dtype and the device
  /// of `model`, which holds the network's weights.
  TokenGenerator(const Source& source, const nn::Module& model, const CacheLayout& layout,
                 Network network);

  /// Continues a prompt. An empty one stands for the model's start token.
  GenerateResult complete(const Tokens& prompt, const GenerateOptions& options = {}) const;

  /// Stores what `project(layer)` gives for each layer: keys and values, each
  /// [texts, heads, length, features]. The texts have these lengths, and padding after those.
  Memory remember(const std::vector<std::int64_t>& lengths,
                  const std::function<Tensors(std::int64_t layer)>& project) const;
  /// Writes a text that starts with `prompt` for each text of the memory, all as one batch.
  std::vector<GenerateResult> complete_each(const Memory& memory, const Tokens& prompt,
                                            const GenerateOptions& options = {}) const;
  /// The logits of the token after `prompt`, [texts, vocabulary].
  Tensor logits_after(const Tokens& prompt, const Memory& memory = {}) const;

  /// The `max_new_tokens` of the model's settings, or what its `max_length` leaves after a prompt.
  std::optional<std::int64_t> default_max_tokens(std::int64_t prompt_size) const;
  /// How many beams a text gets with these options and the model's settings.
  std::int64_t beams_for(const GenerateOptions& options) const;
  PlanCache plans() const;

 private:
  struct Parts;
  class Rows;

  std::vector<GenerateResult> run(const Memory& memory, const Tokens& prompt,
                                  const GenerateOptions& options, bool continues_text) const;

  std::shared_ptr<const Parts> parts_;
};

}  // namespace weft::models

#pragma GCC visibility pop
