#include <weft/models/tokenizer.h>

#include <algorithm>
#include <set>

#include "fail.h"
#include "text/settings.h"
#include "text/subwords.h"
#include "text/unicode.h"

namespace weft::models {
namespace {

/// A model that weft lacks is named before its vocabulary can look damaged.
Json vocabulary_in(const Json& model) {
  if (!model) model.refuse("so this is no tokenizer.json");
  is_byte_pair_model(model);
  return model["vocab"];
}

}  // namespace

/// The file's own truncation and padding do not apply. Nor do they in transformers, where each call
/// says what it wants.
struct Tokenizer::Pipeline {
  Pipeline(const Json& file, const Json& settings)
      : vocabulary(vocabulary_in(file["model"])),
        normalize(read_normalizer(file["normalizer"])),
        pre_tokenize(read_pre_tokenizer(file["pre_tokenizer"])),
        add_subwords(read_subword_model(file["model"], vocabulary)),
        frame(read_post_processor(file["post_processor"])),
        detokenize(read_detokenizer(file["decoder"])),
        keeps_end(settings["truncation_side"].text("right") == "left") {
    require_agreement(settings, file);
    for (const Json& description : file["added_tokens"].items())
      add({description, description["id"].integer(0, max_token_id)});
    std::set<std::string> known;
    for (const auto& [id, token] : added) known.insert(token.content);
    for (AddedToken& token : tokens_named_in(settings)) {
      if (!known.insert(token.content).second) continue;
      if (token.id < 0) {
        const std::int64_t unused =
            std::max(vocabulary.size(), added.empty() ? 0 : added.rbegin()->first + 1);
        token.id = vocabulary.id_of(token.content).value_or(unused);
      }
      add(token);
    }
  }

  void add(const AddedToken& read) {
    const AddedToken& token = added.try_emplace(read.id, read).first->second;
    token.is_normalized ? in_normal_text.add(normalize(token.content), token)
                        : in_raw_text.add(token.content, token);
  }

  Tokens encode(std::string_view text) const {
    Tokens tokens;
    bool starts_text = true;
    for (const auto& [raw, raw_token] : in_raw_text.split(text)) {
      const std::string normal = normalize(raw);
      for (const auto& [part, token] : in_normal_text.split(normal)) {
        if (!part.empty()) {
          for (const std::string& word : pre_tokenize({std::string(part)}, starts_text))
            add_subwords(word, tokens);
        }
        if (token) tokens.push_back(token->id);
        starts_text = false;
      }
      if (raw_token) tokens.push_back(raw_token->id);
    }
    return tokens;
  }

  Vocabulary vocabulary;
  Normalizer normalize;
  PreTokenizer pre_tokenize;
  SubwordModel add_subwords;
  Frame frame;
  Detokenizer detokenize;
  bool keeps_end;  ///< Of a text that is too long.
  std::map<std::int64_t, AddedToken> added;
  AddedTokenFinder in_raw_text;
  AddedTokenFinder in_normal_text;
};

Tokenizer::Tokenizer(const Source& source)
    : Tokenizer(
          std::make_shared<const Pipeline>(Json::read(source.path("tokenizer.json")),
                                           Json::read_if(source.find("tokenizer_config.json")))) {}

Tokenizer Tokenizer::from_json(std::string_view json) {
  return Tokenizer(
      std::make_shared<const Pipeline>(Json::parse(json, "tokenizer.json"), Json::read_if({})));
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
  Tokens tokens = pipeline_->encode(text);
  if (options.max_length && std::ssize(tokens) + special > *options.max_length) {
    const std::int64_t excess = std::ssize(tokens) + special - *options.max_length;
    const auto first = pipeline_->keeps_end ? tokens.begin() : tokens.end() - excess;
    tokens.erase(first, first + excess);
  }
  tokens.insert(tokens.begin(), frame.before.begin(), frame.before.end());
  tokens.insert(tokens.end(), frame.after.begin(), frame.after.end());
  return tokens;
}

std::string Tokenizer::decode(const Tokens& tokens, const DecodeOptions& options) const {
  Words words;
  for (const std::int64_t id : tokens) {
    if (id < 0) fail(ErrorKind::index, "{} is no token's id", id);
    const auto added = pipeline_->added.find(id);
    if (options.skip_special_tokens && added != pipeline_->added.end() && added->second.is_special)
      continue;
    if (std::optional<std::string> token = id_to_token(id)) words.push_back(std::move(*token));
  }
  std::string text;
  for (const std::string& part : pipeline_->detokenize(std::move(words))) text += part;
  return text;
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
  return pipeline_->vocabulary.id_of(std::string(token));
}

std::optional<std::string> Tokenizer::id_to_token(std::int64_t id) const {
  if (const auto added = pipeline_->added.find(id); added != pipeline_->added.end())
    return added->second.is_normalized ? pipeline_->normalize(added->second.content)
                                       : added->second.content;
  const std::string* token = pipeline_->vocabulary.token_of(id);
  return token ? std::optional(*token) : std::nullopt;
}

}  // namespace weft::models
