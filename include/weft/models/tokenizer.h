#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <weft/models/source.h>

#pragma GCC visibility push(default)

namespace weft::models {

using Tokens = std::vector<std::int64_t>;

struct EncodeOptions {
  /// Those that the tokenizer puts around a text, such as [CLS] and [SEP].
  bool add_special_tokens = true;
  /// Drops the end of the text, or its start if the model asks for that, so that there are at most
  /// so many tokens in all.
  std::optional<std::int64_t> max_length = {};
  /// Byte ranges [begin, end) of the text, in order, that hold what a user wrote. A control token
  /// that overlaps one is encoded as ordinary text. Those are the special tokens, and the added
  /// ones that are spelled like `<|user|>`. Others, such as `<think>`, still match.
  std::vector<std::pair<std::size_t, std::size_t>> plain_ranges = {};
};

struct DecodeOptions {
  bool skip_special_tokens = false;
};

/// Turns text into token ids and back, as a tokenizer.json or a GGUF file says. It is a handle,
/// which threads may share.
class Tokenizer {
 public:
  explicit Tokenizer(const Source& source);
  /// From the content of a tokenizer.json.
  static Tokenizer from_json(std::string_view json);

  /// `text` must be UTF-8.
  Tokens encode(std::string_view text, const EncodeOptions& options = {}) const;
  /// Bytes that make no character give U+FFFD. An id past the vocabulary, which a model with a
  /// padded one can give, has no text.
  std::string decode(const Tokens& tokens, const DecodeOptions& options = {}) const;

  /// With the added tokens.
  std::int64_t vocabulary_size() const;
  std::optional<std::int64_t> token_to_id(std::string_view token) const;
  std::optional<std::string> id_to_token(std::int64_t id) const;
  /// The text of each token that has a role, under the name by which chat templates know it, such
  /// as "bos_token", "eos_token", "unk_token" or "pad_token".
  std::map<std::string, std::string> named_tokens() const;

  /// The Jinja source of the model's chat template, if it has one of this name. Some models have a
  /// second one, "tool_use". A damaged template is an error here, and not in the constructor.
  std::optional<std::string> chat_template(const std::string& name = "default") const;

 private:
  friend class TextStream;
  struct Pipeline;

  explicit Tokenizer(std::shared_ptr<const Pipeline> pipeline) : pipeline_(std::move(pipeline)) {}

  std::shared_ptr<const Pipeline> pipeline_;
};

/// Decodes tokens as they come. It holds back only the start of a character that further tokens can
/// complete; bytes that can make none give U+FFFD at once.
class TextStream {
 public:
  /// The text continues that of `prompt`, which is not repeated.
  explicit TextStream(Tokenizer tokenizer, const Tokens& prompt = {},
                      const DecodeOptions& options = {});

  /// The text that this token completes, which may be none.
  std::string put(std::int64_t token);
  /// What is still held back.
  std::string finish();

 private:
  // It holds the state of the decoding. Its flag says that no more tokens follow.
  std::function<std::string(const Tokens&, bool)> decode_;
};

}  // namespace weft::models

#pragma GCC visibility pop
