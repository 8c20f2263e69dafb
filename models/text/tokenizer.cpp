#include <weft/models/tokenizer.h>

#include <algorithm>
#include <exception>
#include <map>
#include <utility>

#include "fail.h"
#include "text/gguf/reading.h"
#include "text/settings.h"
#include "text/unicode.h"

namespace weft::models {

struct Tokenizer::Pipeline : TokenizerParts {
  Pipeline(TokenizerParts parts, const std::function<TextsByName()>& read_templates)
      : TokenizerParts(std::move(parts)),
        in_raw_text(splits_special_tokens),
        in_normal_text(splits_special_tokens) {
    for (const AddedToken& token : added) {
      added_by_id.emplace(token.id, &token);
      token.is_normalized ? in_normal_text.add(normalize(token.content), token)
                          : in_raw_text.add(token.content, token);
      if (token.is_control()) control_ids.push_back(token.id);
    }
    std::ranges::sort(control_ids);
    try {
      chat_templates = read_templates();
    } catch (const Error& error) {
      // Most programs need no template, so only those that ask for one hear of a damaged one.
      if (error.kind() != ErrorKind::format && error.kind() != ErrorKind::io) throw;
      template_error = std::current_exception();
    }
  }

  static std::shared_ptr<const Pipeline> read(const Source& source) {
    if (const std::shared_ptr<const gguf::Header> header = source.gguf_header()) {
      const GgufSettings metadata(header, *source.gguf_path());
      return std::make_shared<const Pipeline>(read_tokenizer(metadata),
                                              [&] { return read_chat_templates(metadata); });
    }
    const TokenizerFiles files(source);
    return std::make_shared<const Pipeline>(
        read_tokenizer(files), [&] { return read_chat_templates(source, files.settings); });
  }

  void encode(std::string_view text, const PlainRanges& plain, TokenBuffer& tokens) const {
    bool starts_text = true;
    const auto add_token = [&](const AddedToken* token) {
      if (token) tokens.push(token->id);
      return tokens.room() > 0;
    };
    const auto add_normal = [&](std::string_view part, const AddedToken* token) {
      if (!part.empty()) encode_words(part, starts_text, tokens);
      starts_text = false;
      return add_token(token);
    };
    const auto add_raw = [&](std::string_view part, const AddedToken* token) {
      const PlainRanges inner = plain.within(part, text);
      const std::string normal = normalize(part);
      // Words do not know their place in the text, so this holds for all of the part.
      tokens.forbid(std::span(control_ids).first(inner.empty() ? 0 : control_ids.size()));
      in_normal_text.split(normal,
                           in_normal_text.finds_control()
                               ? inner.normalized(part, normal, normalize)
                               : PlainRanges(),
                           std::cref(add_normal));
      return add_token(token);
    };
    in_raw_text.split(text, plain, std::cref(add_raw));
  }

  /// Null if it is no added token's.
  const AddedToken* added_with(std::int64_t id) const {
    const auto found = added_by_id.find(id);
    return found == added_by_id.end() ? nullptr : found->second;
  }

  std::optional<std::string> token_of(std::int64_t id) const {
    if (const AddedToken* token = added_with(id))
      return token->is_normalized ? normalize(token->content) : token->content;
    return std::optional<std::string>(vocabulary->token_of(id));
  }

  std::string decode(const Tokens& tokens, const DecodeOptions& options, Detokenizer& detokenize,
                     bool is_last) const {
    Words words;
    for (const std::int64_t id : tokens) {
      if (id < 0) fail(ErrorKind::index, "{} is no token's id", id);
      const AddedToken* as_added = added_with(id);
      if (options.skip_special_tokens && as_added && as_added->is_special) continue;
      if (std::optional<std::string> token = token_of(id))
        words.push_back(spell && !as_added ? spell(id, *token) : std::move(*token));
    }
    std::string text;
    for (const std::string& part : detokenize(std::move(words), is_last)) text += part;
    return text;
  }

  std::map<std::int64_t, const AddedToken*> added_by_id;
  Tokens control_ids;  ///< Sorted.
  AddedTokenFinder in_raw_text;
  AddedTokenFinder in_normal_text;
  TextsByName chat_templates;
  std::exception_ptr template_error;
};

Tokenizer::Tokenizer(const Source& source) : Tokenizer(Pipeline::read(source)) {}

Tokenizer Tokenizer::from_json(std::string_view json) {
  const TokenizerFiles files(Json::parse(json, "tokenizer.json"));
  return Tokenizer(
      std::make_shared<const Pipeline>(read_tokenizer(files), [] { return TextsByName(); }));
}

Tokens Tokenizer::encode(std::string_view text, const EncodeOptions& options) const {
  if (const std::size_t valid = valid_length(text); valid < text.size()) {
    fail(ErrorKind::argument, "the text is not UTF-8: it has the byte {:#04x} at offset {}",
         static_cast<unsigned char>(text[valid]), valid);
  }
  const Frame frame = options.add_special_tokens ? pipeline_->frame : Frame();
  const std::int64_t special = std::ssize(frame.before) + std::ssize(frame.after);
  if (options.max_length && *options.max_length < special) {
    fail(ErrorKind::argument, "max_length is {}, and the special tokens alone are {}",
         *options.max_length, special);
  }
  TokenBuffer buffer(options.max_length ? *options.max_length - special : INT64_MAX,
                     pipeline_->keeps_end);
  pipeline_->encode(text, PlainRanges(options.plain_ranges, text), buffer);
  Tokens tokens = buffer.take();
  tokens.insert(tokens.begin(), frame.before.begin(), frame.before.end());
  tokens.insert(tokens.end(), frame.after.begin(), frame.after.end());
  return tokens;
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
