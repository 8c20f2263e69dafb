#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <weft/models/sampling.h>
#include <weft/models/source.h>
#include <weft/models/tokenizer.h>
#include <weft/nn/containers.h>
#include <weft/plan.h>

#pragma GCC visibility push(default)

namespace weft::models {

struct GenerateOptions {
  std::int64_t max_tokens = 128;
  SamplingOptions sampling = {};
  /// Makes tokens that have come before less likely; 1 does not. By default it is the model's.
  std::optional<double> repetition_penalty = {};
  /// Each ends the text, and is left out of it. By default they are the model's.
  std::optional<Tokens> stop_tokens = {};
  /// Called with each new token. It returns whether to go on.
  std::function<bool(std::int64_t)> on_token = {};
};

/// A language model that continues text: GPT-2, or one of the Llama family. Its parameters have the
/// names that transformers gives them, and start frozen.
class Decoder : public nn::Module {
 public:
  explicit Decoder(const Source& source, const ModelOptions& options = {});

  /// The logits of the token after each of `ids`, from [batch, length] to [batch, length,
  /// vocabulary]. It has a gradient, and no dropout.
  Tensor operator()(const Tensor& ids) const;

  /// The tokens that follow `prompt`, until a stop token, `max_tokens` or the end of the context.
  /// An empty prompt stands for the model's start token. Threads may call it at once.
  Tokens generate(const Tokens& prompt, const GenerateOptions& options = {}) const;

  /// The most tokens that it can see.
  std::int64_t context_length() const;
  std::int64_t vocabulary_size() const;
  /// It holds a plan for each capacity of a `Sequence`.
  PlanCache plans() const;

  /// A linear layer inside a block.
  struct Projection {
    std::string name;
    std::int64_t in_features;
    std::int64_t out_features;
  };
  std::vector<Projection> projections() const;
  /// Adds `adapter(x)` to what a projection gives for `x`, as LoRA does. The adapter's parameters
  /// become the model's, under NAME.adapter. No other thread may be using the model.
  void add_adapter(const std::string& projection, const nn::Layer& adapter) const;

 private:
  friend class Sequence;
  struct Parts;

  explicit Decoder(std::shared_ptr<const Parts> parts);

  std::shared_ptr<const Parts> parts_;
};

/// The tokens that a decoder has read so far, as a cache of their keys and values.
class Sequence {
 public:
  /// It has room for `capacity` tokens. The cost of each follows those before it, and not the room.
  Sequence(const Decoder& decoder, std::int64_t capacity);
  Sequence(const Sequence&) = delete;
  Sequence& operator=(const Sequence&) = delete;
  Sequence(Sequence&&) = default;
  ~Sequence() = default;

  /// Reads further tokens, and gives the logits of the next one, [vocabulary].
  Tensor append(const Tokens& tokens);
  /// Forgets all but the first `size` tokens.
  void truncate(std::int64_t size);

  std::int64_t size() const { return size_; }
  std::int64_t capacity() const;

 private:
  Decoder decoder_;
  Tensor cache_;
  Tensor sliding_cache_;  // Of the layers with a sliding window.
  std::int64_t size_ = 0;
};

}  // namespace weft::models

#pragma GCC visibility pop
