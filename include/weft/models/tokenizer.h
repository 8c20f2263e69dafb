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
#include <weft/tensor.h>

#pragma GCC visibility push(default)

namespace weft::models {

/// Token ids.
using Tokens = std::vector<std::int64_t>;
/// The bytes [begin, end) of a text.
using TextRange = std::pair<std::size_t, std::size_t>;
/// Two texts that a model reads together, such as a question and its context.
using TextPair = std::pair<std::string, std::string>;

/// Which text of a pair that is too long loses tokens.
enum class Truncation : std::uint8_t { longest_first, only_first, only_second };

/// How a text becomes tokens.
struct EncodeOptions {
  /// Those that the tokenizer puts around a text, such as [CLS] and [SEP].
  bool add_special_tokens = true;
  /// Drops the end of the text, or its start if the model asks for that, so that there are at most
  /// so many tokens in all.
  std::optional<std::int64_t> max_length = {};
  /// Byte ranges [begin, end) of the text, in order, that hold what a user wrote. A control token
  /// that overlaps one is encoded as ordinary text. Those are the special tokens, and the added
  /// ones that are spelled like `<|user|>`. Others, such as `<think>`, still match.
  /// Of a pair, they are ranges of the first text. A batch takes none.
  std::vector<TextRange> plain_ranges = {};
  /// Where `max_length` cuts a pair.
  Truncation truncation = Truncation::longest_first;
  /// With it, what `max_length` cuts off goes to `Encoding::overflowing`, as further windows. Each
  /// repeats so many tokens of the one before it.
  std::optional<std::int64_t> stride = {};
};

/// The tokens of a text or of a pair, and where they come from. Each list has an item for each id.
struct Encoding {
  Tokens ids;
  /// What a model such as BERT tells the texts of a pair apart by.
  Tokens type_ids;
  /// In the token's own text, as it was given. A token that has only some bytes of a character gets
  /// all of them. The special tokens that the tokenizer adds have {0, 0}.
  std::vector<TextRange> offsets;
  /// Which word of its text a token is part of, or -1 if the tokenizer has added it.
  Tokens word_ids;
  /// 0 in the first text, 1 in the second, and -1 for a token that the tokenizer has added.
  Tokens sequence_ids;
  /// Whether `max_length` has cut something off.
  bool is_truncated = false;
  /// The further windows, if `EncodeOptions::stride` asks for them.
  std::vector<Encoding> overflowing;
};

/// Where padding goes.
enum class PaddingSide : std::uint8_t { right, left };

/// How `Tokenizer::pad` brings encodings to one length.
struct PaddingOptions {
  /// By default that of the longest encoding. A longer one is an error.
  std::optional<std::int64_t> length = {};
  /// The length is rounded up to a multiple of this.
  std::int64_t multiple_of = 1;
  /// By default the tokenizer's `padding_side`.
  std::optional<PaddingSide> side = {};
  /// By default the id of the tokenizer's `pad_token`.
  std::optional<std::int64_t> pad_id = {};
};

/// A model's inputs under transformers' names, as i64 tensors [encodings, length] on the CPU.
struct PaddedBatch {
  Tensor input_ids;
  Tensor token_type_ids;
  Tensor attention_mask;  ///< 1 for a token, and 0 for padding.
};

struct DecodeOptions {
  bool skip_special_tokens = false;
};

/// Turns text into token ids and back, as a model's tokenizer files or a GGUF file say. It is a
/// handle, which threads may share.
class Tokenizer {
 public:
  explicit Tokenizer(const Source& source);
  /// From the content of a tokenizer.json.
  static Tokenizer from_json(std::string_view json);
  /// From the content of a SentencePiece .model file. It gives SentencePiece's ids, so it adds no
  /// special tokens.
  static Tokenizer from_sentencepiece(std::string_view model);

  /// `text` must be UTF-8.
  Tokens encode(std::string_view text, const EncodeOptions& options = {}) const;
  /// The same ids, with their offsets, words and types.
  Encoding tokenize(std::string_view text, const EncodeOptions& options = {}) const;
  /// The same for two texts that a model reads together.
  Encoding tokenize_pair(std::string_view first, std::string_view second,
                         const EncodeOptions& options = {}) const;

  /// The ids of each of many texts, on all threads. An error names the text's index.
  std::vector<Tokens> encode_batch(const std::vector<std::string>& texts,
                                   const EncodeOptions& options = {}) const;
  /// `tokenize` for each of many texts, in the same way.
  std::vector<Encoding> tokenize_batch(const std::vector<std::string>& texts,
                                       const EncodeOptions& options = {}) const;
  /// `tokenize_pair` for each of many pairs, in the same way.
  std::vector<Encoding> tokenize_pairs(const std::vector<TextPair>& pairs,
                                       const EncodeOptions& options = {}) const;
  /// Brings encodings to one length. Their further windows are left out.
  PaddedBatch pad(const std::vector<Encoding>& encodings, const PaddingOptions& options = {}) const;

  /// Bytes that make no character give U+FFFD. An id past the vocabulary, which a model with a
  /// padded one can give, has no text.
  std::string decode(const Tokens& tokens, const DecodeOptions& options = {}) const;

  /// With the added tokens.
  std::int64_t vocabulary_size() const;
  /// The most tokens that the model reads, if the tokenizer's settings say so.
  std::optional<std::int64_t> model_max_length() const;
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
