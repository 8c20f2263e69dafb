#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <weft/models/generation.h>
#include <weft/models/source.h>
#include <weft/models/tokenizer.h>
#include <weft/nn/containers.h>
#include <weft/plan.h>

#pragma GCC visibility push(default)

namespace weft::models {

class Generation;

/// A language model that continues text, from a folder or a GGUF file. docs/models.md lists the
/// families. Its parameters have the names that transformers gives them, and start frozen.
class Decoder : public nn::Module {
 public:
  explicit Decoder(const Source& source, const ModelOptions& options = {});

  /// The logits of the token after each of `ids`, from [batch, length] to [batch, length,
  /// vocabulary]. It has a gradient, and no dropout.
  Tensor operator()(const Tensor& ids) const;

  /// The tokens that follow `prompt`, until a stop token, `max_tokens` or the end of the context.
  /// An empty prompt stands for the model's start token. Threads may call it at once.
  Tokens generate(const Tokens& prompt, const GenerateOptions& options = {}) const;
  /// The same, with the text, the log-probabilities and the reason for the end.
  GenerateResult complete(const Tokens& prompt, const GenerateOptions& options = {}) const;
  /// Continues several texts as one `Batch`, from which each drops out at its end.
  std::vector<GenerateResult> complete_batch(const std::vector<GenerateRequest>& requests) const;

  /// The most tokens that it can see.
  std::int64_t context_length() const;
  std::int64_t vocabulary_size() const;
  /// The plans that read one token for each member of a `Batch`, or for a `Sequence`.
  PlanCache plans() const;

  /// A linear layer inside a block, other than a router or an expert.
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
  friend class Batch;
  friend class Chat;
  struct Parts;

  explicit Decoder(std::shared_ptr<const Parts> parts);

  const Generation& generation() const;

  std::shared_ptr<const Parts> parts_;
};

/// Several texts that a decoder reads side by side, as a cache of their keys and values. A `step`
/// reads the weights once for all of them. A call that throws leaves every member at its old size.
class Batch {
 public:
  /// Each member has room for `capacity` tokens. Time and memory follow the tokens that were read,
  /// and not the room.
  Batch(const Decoder& decoder, std::int64_t members, std::int64_t capacity);
  Batch(const Batch&) = delete;
  Batch& operator=(const Batch&) = delete;
  Batch(Batch&&) = default;
  ~Batch() = default;

  /// Reads further tokens of one member, and gives the logits of its next one, [vocabulary].
  Tensor append(std::int64_t member, const Tokens& tokens);
  /// The same, with the logits after every one of the tokens, [count, vocabulary].
  Tensor append_all(std::int64_t member, const Tokens& tokens);
  /// Reads one token for each member, and gives the logits of the next ones, [members, vocabulary].
  Tensor step(const Tokens& tokens);
  /// Forgets all but a member's first `size` tokens.
  void truncate(std::int64_t member, std::int64_t size);
  /// Gives the member `to` the tokens of `from` in the place of its own, without reading them
  /// again.
  void copy(std::int64_t from, std::int64_t to);
  /// Drops a member. Those after it move down by one.
  void remove(std::int64_t member);

  std::int64_t members() const { return std::ssize(members_); }
  std::int64_t size(std::int64_t member) const;
  std::int64_t capacity() const { return capacity_; }

 private:
  struct Member {
    Tokens tokens;
    /// Whether the cache holds them with LongRoPE's angles for long texts. It is empty if it holds
    /// some of each, since reading them again has failed.
    std::optional<bool> is_long = false;
  };

  void require_member(std::int64_t member) const;
  void require_room(std::int64_t member, std::int64_t count) const;
  Tensor read(std::int64_t member, const Tokens& tokens, bool wants_all);
  Tensors caches_of(std::int64_t member) const;
  /// Makes the cache fit for a member to grow to `length` tokens.
  void prepare(std::int64_t member, std::int64_t length);
  void grow(std::int64_t room);

  Decoder decoder_;
  std::int64_t capacity_;
  std::vector<Member> members_;
  Tensors caches_;  // One for each layer.
};

/// The tokens of one text that a decoder has read so far: a `Batch` of one.
class Sequence {
 public:
  /// It has room for `capacity` tokens. Time and memory follow the tokens that were read, and not
  /// the room.
  Sequence(const Decoder& decoder, std::int64_t capacity) : batch_(decoder, 1, capacity) {}

  /// Reads further tokens, and gives the logits of the next one, [vocabulary].
  Tensor append(const Tokens& tokens) { return batch_.append(0, tokens); }
  /// The same, with the logits after every one of the tokens, [count, vocabulary].
  Tensor append_all(const Tokens& tokens) { return batch_.append_all(0, tokens); }
  /// Forgets all but the first `size` tokens.
  void truncate(std::int64_t size) { batch_.truncate(0, size); }

  std::int64_t size() const { return batch_.size(0); }
  std::int64_t capacity() const { return batch_.capacity(); }

 private:
  Batch batch_;
};

}  // namespace weft::models

#pragma GCC visibility pop
