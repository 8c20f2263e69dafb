#include <weft/models/tokenizer.h>

#include <algorithm>
#include <map>
#include <utility>

#include <weft/ops/creation.h>
#include <weft/threads.h>

#include "fail.h"
#include "text/gguf/reading.h"
#include "text/pipeline.h"
#include "text/settings.h"

namespace weft::models {
namespace {

TextsByName no_chat_templates() { return {}; }

/// What `encode` gives for each item, on all threads. Errors call an item by `noun`.
template <class Item, class Encode>
auto encode_each(const std::vector<Item>& items, const EncodeOptions& options,
                 std::string_view noun, const Encode& encode) {
  if (!options.plain_ranges.empty())
    fail(ErrorKind::argument, "plain_ranges belong to one text, so a batch takes none");
  std::vector<decltype(encode(items[0]))> results(items.size());
  parallel_for(std::ssize(items), 1, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t i = begin; i < end; ++i) {
      try {
        results[i] = encode(items[i]);
      } catch (const Error& error) {
        if (error.is_transient() || items.size() == 1) throw;
        fail(error.kind(), "{}[{}]: {}", noun, i, error.what());
      }
    }
  });
  return results;
}

std::int64_t padded_length(const std::vector<Encoding>& encodings, const PaddingOptions& options) {
  constexpr std::int64_t most = max_token_id;
  if (options.multiple_of < 1 || options.multiple_of > most)
    fail(ErrorKind::argument, "multiple_of is {}, and must be from 1 to {}", options.multiple_of,
         most);
  std::int64_t length = options.length.value_or(0);
  if (length < 0 || length > most)
    fail(ErrorKind::argument, "length is {}, and must be from 0 to {}", length, most);
  for (std::size_t i = 0; i < encodings.size(); ++i) {
    const Encoding& each = encodings[i];
    if (!each.type_ids.empty() && each.type_ids.size() != each.ids.size()) {
      fail(ErrorKind::argument, "encodings[{}] has {} ids and {} type ids", i, each.ids.size(),
           each.type_ids.size());
    }
    if (options.length && std::ssize(each.ids) > length) {
      fail(ErrorKind::argument,
           "encodings[{}] has {} tokens, and length is {}; tokenize with that max_length", i,
           each.ids.size(), length);
    }
    length = std::max<std::int64_t>(length, std::ssize(each.ids));
  }
  return (length + options.multiple_of - 1) / options.multiple_of * options.multiple_of;
}

}  // namespace

Tokenizer::Tokenizer(const Source& source) {
  if (const std::shared_ptr<const gguf::Header> header = source.gguf_header()) {
    const GgufSettings metadata(header, *source.gguf_path());
    pipeline_ = std::make_shared<const Pipeline>(read_tokenizer(metadata),
                                                 [&] { return read_chat_templates(metadata); });
    return;
  }
  const TokenizerFiles files(source);
  pipeline_ = std::make_shared<const Pipeline>(
      read_tokenizer(files), [&] { return read_chat_templates(source, files.settings); });
}

Tokenizer Tokenizer::from_json(std::string_view json) {
  const TokenizerFiles files(Json::parse(json, "tokenizer.json"));
  return Tokenizer(std::make_shared<const Pipeline>(read_tokenizer(files), no_chat_templates));
}

Tokenizer Tokenizer::from_sentencepiece(std::string_view model) {
  const TokenizerFiles files = TokenizerFiles::of_sentence_piece(model, "the .model file");
  return Tokenizer(std::make_shared<const Pipeline>(read_tokenizer(files), no_chat_templates));
}

Tokens Tokenizer::encode(std::string_view text, const EncodeOptions& options) const {
  return pipeline_->encode(std::array{text}, options, /*is_detailed=*/false).ids;
}

Encoding Tokenizer::tokenize(std::string_view text, const EncodeOptions& options) const {
  return pipeline_->encode(std::array{text}, options, /*is_detailed=*/true);
}

Encoding Tokenizer::tokenize_pair(std::string_view first, std::string_view second,
                                  const EncodeOptions& options) const {
  return pipeline_->encode(std::array{first, second}, options, /*is_detailed=*/true);
}

std::vector<Tokens> Tokenizer::encode_batch(const std::vector<std::string>& texts,
                                            const EncodeOptions& options) const {
  return encode_each(texts, options, "texts",
                     [&](const std::string& text) { return encode(text, options); });
}

std::vector<Encoding> Tokenizer::tokenize_batch(const std::vector<std::string>& texts,
                                                const EncodeOptions& options) const {
  return encode_each(texts, options, "texts",
                     [&](const std::string& text) { return tokenize(text, options); });
}

std::vector<Encoding> Tokenizer::tokenize_pairs(const std::vector<TextPair>& pairs,
                                                const EncodeOptions& options) const {
  return encode_each(pairs, options, "pairs", [&](const TextPair& pair) {
    return tokenize_pair(pair.first, pair.second, options);
  });
}

PaddedBatch Tokenizer::pad(const std::vector<Encoding>& encodings,
                           const PaddingOptions& options) const {
  const std::int64_t length = padded_length(encodings, options);
  std::optional<std::int64_t> pad_id = options.pad_id;
  if (const auto named = pipeline_->named_tokens.find("pad_token");
      !pad_id && named != pipeline_->named_tokens.end())
    pad_id = token_to_id(named->second);
  const auto is_short = [&](const Encoding& each) { return std::ssize(each.ids) < length; };
  if (!pad_id && std::ranges::any_of(encodings, is_short))
    fail(ErrorKind::argument, "the tokenizer has no pad_token, so padding needs a pad_id");

  const Shape shape = {std::ssize(encodings), length};
  const TensorOptions integers = {DType::i64, Device()};
  const Tensor ids = full(shape, pad_id.value_or(0), integers);
  const Tensor type_ids = zeros(shape, integers);
  const Tensor mask = zeros(shape, integers);
  const std::array values = {ids.span<std::int64_t>(), type_ids.span<std::int64_t>(),
                             mask.span<std::int64_t>()};
  const bool is_left = options.side.value_or(pipeline_->padding_side) == PaddingSide::left;
  for (std::int64_t row = 0; row < shape[0]; ++row) {
    const Encoding& each = encodings[row];
    const std::int64_t start = row * length + (is_left ? length - std::ssize(each.ids) : 0);
    std::ranges::copy(each.ids, values[0].begin() + start);
    std::ranges::copy(each.type_ids, values[1].begin() + start);
    std::fill_n(values[2].begin() + start, each.ids.size(), 1);
  }
  return {ids, type_ids, mask};
}

std::string Tokenizer::decode(const Tokens& tokens, const DecodeOptions& options) const {
  Detokenizer detokenize = pipeline_->fresh_detokenizer;
  return pipeline_->decode(tokens, options, detokenize, true);
}

std::int64_t Tokenizer::vocabulary_size() const {
  const Vocabulary& vocabulary = *pipeline_->vocabulary;
  return vocabulary.size() + std::ranges::count_if(pipeline_->added, [&](const AddedToken& token) {
           return !vocabulary.id_of(token.content);
         });
}

std::optional<std::int64_t> Tokenizer::model_max_length() const {
  return pipeline_->model_max_length;
}

std::optional<std::int64_t> Tokenizer::token_to_id(std::string_view token) const {
  for (const AddedToken& added : pipeline_->added) {
    if (added.content == token) return added.id;
  }
  return pipeline_->vocabulary->id_of(token);
}

std::optional<std::string> Tokenizer::id_to_token(std::int64_t id) const {
  return pipeline_->token_of(id);
}

std::map<std::string, std::string> Tokenizer::named_tokens() const {
  return pipeline_->named_tokens;
}

std::optional<std::string> Tokenizer::chat_template(const std::string& name) const {
  if (pipeline_->template_error) std::rethrow_exception(pipeline_->template_error);
  const auto found = pipeline_->chat_templates.find(name);
  return found == pipeline_->chat_templates.end() ? std::nullopt : std::optional(found->second);
}

TextStream::TextStream(Tokenizer tokenizer, const Tokens& prompt, const DecodeOptions& options) {
  Detokenizer fresh = tokenizer.pipeline_->fresh_detokenizer;
  decode_ = [pipeline = std::move(tokenizer.pipeline_), detokenize = std::move(fresh), options](
                const Tokens& tokens, bool is_last) mutable {
    return pipeline->decode(tokens, options, detokenize, is_last);
  };
  decode_(prompt, false);
}

std::string TextStream::put(std::int64_t token) { return decode_({token}, false); }

std::string TextStream::finish() { return decode_({}, true); }

}  // namespace weft::models
