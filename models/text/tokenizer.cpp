#include <weft/models/tokenizer.h>

#include <algorithm>
#include <map>
#include <utility>

#include "fail.h"
#include "text/settings.h"
#include "text/subwords.h"
#include "text/unicode.h"

namespace weft::models {

/// The file's own padding and length of truncation do not apply. Nor do they in transformers, where
/// each call says what it wants.
struct Tokenizer::Pipeline {
  explicit Pipeline(const TokenizerFiles& files)
      : vocabulary(files.file["model"]),
        frame(read_post_processor(files.file["post_processor"])),
        keeps_end(truncates_left(files)),
        in_raw_text(files.settings["split_special_tokens"].flag(false)),
        in_normal_text(in_raw_text) {
    const StageSettings stages(files);
    normalize = read_normalizer(stages.normalizer, stages.overrides);
    encode_words = read_pre_tokenizer(
        stages.pre_tokenizer, stages.overrides,
        [model = read_subword_model(files.file["model"], vocabulary)](
            std::string_view word, bool, TokenBuffer& tokens) { model(word, tokens); });
    fresh_detokenizer = read_detokenizer(stages.decoder, stages.overrides);
    for (AddedToken& token : added_tokens_in(files)) add(std::move(token));
  }

  void add(AddedToken read) {
    const std::int64_t unused =
        std::max(vocabulary.size(), added.empty() ? 0 : added.rbegin()->first + 1);
    const std::int64_t id = read.id < 0 ? vocabulary.id_of(read.content).value_or(unused) : read.id;
    read.id = id;
    const AddedToken& token = added.try_emplace(id, std::move(read)).first->second;
    token.is_normalized ? in_normal_text.add(normalize(token.content), token)
                        : in_raw_text.add(token.content, token);
  }

  void encode(std::string_view text, TokenBuffer& tokens) const {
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
      in_normal_text.split(normalize(part), std::cref(add_normal));
      return add_token(token);
    };
    in_raw_text.split(text, std::cref(add_raw));
  }

  std::optional<std::string> token_of(std::int64_t id) const {
    if (const auto found = added.find(id); found != added.end()) {
      const AddedToken& token = found->second;
      return token.is_normalized ? normalize(token.content) : token.content;
    }
    const std::string* token = vocabulary.token_of(id);
    return token ? std::optional(*token) : std::nullopt;
  }

  std::string decode(const Tokens& tokens, const DecodeOptions& options, Detokenizer& detokenize,
                     bool is_last) const {
    Words words;
    for (const std::int64_t id : tokens) {
      if (id < 0) fail(ErrorKind::index, "{} is no token's id", id);
      const auto found = added.find(id);
      if (options.skip_special_tokens && found != added.end() && found->second.is_special) continue;
      if (std::optional<std::string> token = token_of(id)) words.push_back(std::move(*token));
    }
    std::string text;
    for (const std::string& part : detokenize(std::move(words), is_last)) text += part;
    return text;
  }

  Vocabulary vocabulary;
  Normalizer normalize;
  WordEncoder encode_words;
  Frame frame;
  Detokenizer fresh_detokenizer;  ///< Only its copies are called.
  bool keeps_end;                 ///< Of a text that is too long.
  std::map<std::int64_t, AddedToken> added;
  AddedTokenFinder in_raw_text;
  AddedTokenFinder in_normal_text;
};

Tokenizer::Tokenizer(const Source& source)
    : Tokenizer(std::make_shared<const Pipeline>(TokenizerFiles(source))) {}

Tokenizer Tokenizer::from_json(std::string_view json) {
  return Tokenizer(
      std::make_shared<const Pipeline>(TokenizerFiles(Json::parse(json, "tokenizer.json"))));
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
  pipeline_->encode(text, buffer);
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
  const Vocabulary& vocabulary = pipeline_->vocabulary;
  return vocabulary.size() + std::ranges::count_if(pipeline_->added, [&](const auto& entry) {
           return !vocabulary.id_of(entry.second.content);
         });
}

std::optional<std::int64_t> Tokenizer::token_to_id(std::string_view token) const {
  for (const auto& [id, added] : pipeline_->added) {
    if (added.content == token) return id;
  }
  return pipeline_->vocabulary.id_of(token);
}

std::optional<std::string> Tokenizer::id_to_token(std::int64_t id) const {
  return pipeline_->token_of(id);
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
