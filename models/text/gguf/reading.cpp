#include "text/gguf/reading.h"

#include <weft/threads.h>

#include "fail.h"
#include "text/gguf/splitting.h"
#include "text/gguf/token_list.h"
#include "text/merges.h"
#include "text/unicode.h"

namespace weft::models {
namespace {

/// Far above the longest tokens of real vocabularies, which have a few thousand bytes.
constexpr std::size_t max_gguf_token_bytes = 1 << 16;

[[noreturn]] void refuse_gguf_item(const GgufSettings& metadata, std::string_view list,
                                   std::int64_t place, std::string_view reason) {
  const std::string& item = metadata["tokenizer.ggml"][list].texts()[place];
  fail(ErrorKind::format, "'{}': tokenizer.ggml.{}[{}] is {:.200}, {}", metadata.file(), list,
       place, json::quote(item), reason);
}

bool is_added_type(TokenType type) {
  return type == TokenType::control || type == TokenType::unknown ||
         type == TokenType::user_defined;
}

std::unique_ptr<const Vocabulary> checked_vocabulary(const GgufSettings& metadata,
                                                     const GgufTokenList& list) {
  if (list.texts.empty()) metadata["tokenizer.ggml.tokens"].refuse("so the file has no vocabulary");
  for (std::int64_t id = 0; id < std::ssize(list.texts); ++id) {
    const std::string& token = list.texts[id];
    const std::size_t limit =
        is_added_type(list.types[id]) ? max_token_bytes : max_gguf_token_bytes;
    if (token.size() > limit)
      refuse_gguf_item(metadata, "tokens", id, fmt::format("which is longer than {} bytes", limit));
    if (valid_length(token) < token.size())
      refuse_gguf_item(metadata, "tokens", id, "which is not UTF-8");
    if (list.types[id] == TokenType::byte && !byte_of_token(token))
      refuse_gguf_item(metadata, "tokens", id, "and a token of the type byte is spelled as <0xE2>");
  }
  auto vocabulary = std::make_unique<const Vocabulary>(list.texts);
  if (const std::optional<std::int64_t> id = vocabulary->repeated_id())
    refuse_gguf_item(metadata, "tokens", *id, "which is in the list twice");
  return vocabulary;
}

std::vector<AddedToken> added_tokens_of(const GgufSettings& metadata, const GgufTokenList& list) {
  const bool is_phi3 = !phi3_in_name().for_each_match(made_valid(metadata["general.name"].text("")),
                                                      [](std::string_view) { return false; });
  std::vector<AddedToken> added;
  for (std::int64_t id = 0; id < std::ssize(list.texts); ++id) {
    const std::string& text = list.texts[id];
    if (!is_added_type(list.types[id]) || text.empty()) continue;
    AddedToken& token = added.emplace_back(text, list.types[id] != TokenType::user_defined);
    token.id = id;
    token.is_normalized = false;
    token.takes_space_after =
        is_phi3 && text != "<unk>" && text != "<s>" && text != "<|endoftext|>";
  }
  return added;
}

MergeRule read_gguf_merges(const GgufSettings& metadata, const Vocabulary& vocabulary) {
  const GgufSettings given = metadata["tokenizer.ggml.merges"];
  if (!given) given.refuse("and this kind of vocabulary needs it");
  const Words& lines = given.texts();
  std::vector<ListedMerge> list(lines.size());
  parallel_for(std::ssize(lines), 1024, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t i = begin; i < end; ++i) {
      const std::string_view line = lines[i];
      const std::size_t space = line.find(' ', 1);  // The left token may be a space.
      if (space == std::string_view::npos)
        refuse_gguf_item(metadata, "merges", i, "and should be two tokens");
      const auto merge = look_up_merge(vocabulary, line.substr(0, space), line.substr(space + 1));
      if (!merge) {
        refuse_gguf_item(metadata, "merges", i,
                         "which takes or gives a token that is not in the vocabulary");
      }
      list[i] = *merge;
    }
  });
  return merges_by_rank(list, RepeatedMerge::first_counts);
}

/// The bytes that each token stands for. `spell_normal` gives those of an ordinary one.
auto spelling_by_type(const GgufTokenList& list,
                      std::function<std::string(std::string_view)> spell_normal) {
  return [types = list.types, spell = std::move(spell_normal)](std::int64_t id,
                                                               std::string_view token) {
    if (types[id] == TokenType::byte) return std::string(1, *byte_of_token(token));
    return types[id] == TokenType::normal ? spell(token) : std::string();
  };
}

std::string with_marks_as_spaces(std::string_view token) {
  return Pattern::literal(space_mark).replace(token, " ");
}

// Each kind of vocabulary has a function that fills in its stages. It returns whether a text starts
// with the BOS token.

bool build_byte_level(const GgufSettings& metadata, const GgufTokenList& list,
                      TokenizerParts& parts) {
  const GgufSettings name = metadata["tokenizer.ggml.pre"];
  const NamedSplitting* named = splitting_named(name.text("").empty() ? "default" : name.text());
  if (!named) name.refuse_as_unsupported();
  parts.subwords = std::make_shared<const SubwordModel>(
      byte_pairs(*parts.vocabulary, {.merge = read_gguf_merges(metadata, *parts.vocabulary),
                                     .prefers_whole_words = named->prefers_whole_words}));
  parts.encode_words = in_byte_alphabet(handing_to(parts.subwords));
  for (auto pattern = named->patterns.rbegin(); pattern != named->patterns.rend(); ++pattern)
    parts.encode_words = isolating(Pattern(*pattern), std::move(parts.encode_words));
  parts.spell = spelling_by_type(list, from_byte_alphabet);
  parts.fresh_detokenizer = joining_bytes(/*strips_space=*/false);
  return metadata["tokenizer.ggml.add_bos_token"].flag(named->adds_bos);
}

/// SentencePiece puts a space before any text. A file that was made from a tokenizer.json with
/// Metaspace names that step's rule instead, which spares a text that starts with a space.
WordEncoder with_space_prefix(const GgufSettings& scheme, WordEncoder next) {
  using Prepend = Metaspace::Prepend;
  if (!scheme) {
    return [marking = marking_spaces({space_mark, Prepend::never}, std::move(next))](
               AlignedView word, bool starts_text, TokenBuffer& tokens) {
      marking(prefixed(" ", word).view(), starts_text, tokens);
    };
  }
  if (scheme.text() != "first" && scheme.text() != "always") scheme.refuse_as_unsupported();
  const Prepend where = scheme.text() == "first" ? Prepend::first : Prepend::always;
  return marking_spaces({space_mark, where}, std::move(next));
}

bool build_sentence_piece(const GgufSettings& metadata, const GgufTokenList& list,
                          TokenizerParts& parts) {
  const GgufSettings settings = metadata["tokenizer.ggml"];
  const std::size_t count = list.texts.size();
  const std::vector<double> scores =
      settings["scores"] ? settings["scores"].numbers() : std::vector<double>(count);
  if (scores.size() != count)
    settings["scores"].refuse(
        fmt::format("which has {} items for {} tokens", scores.size(), count));
  const std::optional<std::int64_t> unknown = list.id_for("unk_token");
  parts.subwords = std::make_shared<const SubwordModel>(
      byte_pairs(*parts.vocabulary, {.merge = merges_by_score(*parts.vocabulary, scores),
                                     .unknown = unknown ? list.texts[*unknown] : "",
                                     .fuses_unknown = true,
                                     .falls_back_to_bytes = true,
                                     .merges_strays = true}));
  const GgufSettings scheme = settings["metaspace.prepend_scheme"];
  // No Gemma puts a space before a text, which Ollama's files do not say.
  const bool is_gemma = metadata["general.architecture"].text("").starts_with("gemma");
  const bool adds_space =
      settings["add_space_prefix"].flag(!is_gemma) && scheme.text("") != "never";
  parts.encode_words = adds_space ? with_space_prefix(scheme, handing_to(parts.subwords))
                                  : marking_spaces({space_mark, Metaspace::Prepend::never},
                                                   handing_to(parts.subwords));
  parts.spell = spelling_by_type(list, with_marks_as_spaces);
  parts.fresh_detokenizer = joining_bytes(adds_space);
  return settings["add_bos_token"].flag(list.id_for("bos_token").has_value());
}

/// It has SentencePiece's tokens, but a list of merges. Each run of newlines is a word, which needs
/// no merges if it is a token.
bool build_gemma4(const GgufSettings& metadata, const GgufTokenList& list, TokenizerParts& parts) {
  const Vocabulary& vocabulary = *parts.vocabulary;
  parts.subwords = std::make_shared<const SubwordModel>(byte_pairs(
      vocabulary, {.merge = read_gguf_merges(metadata, vocabulary), .falls_back_to_bytes = true}));
  WordEncoder encode_line = [&vocabulary, subwords = parts.subwords](AlignedView word, bool,
                                                                     TokenBuffer& tokens) {
    tokens.start_word(word);
    const auto whole = word.text.starts_with('\n') ? vocabulary.id_of(word.text) : std::nullopt;
    if (whole && tokens.allows(*whole)) return tokens.push(*whole, 0, word.text.size());
    (*subwords)(word.text, tokens);
  };
  parts.encode_words = marking_spaces({space_mark, Metaspace::Prepend::never},
                                      isolating(Pattern(R"(\n+)"), std::move(encode_line)));
  parts.spell = spelling_by_type(list, with_marks_as_spaces);
  parts.fresh_detokenizer = joining_bytes(/*strips_space=*/false);
  // The model needs it, though early files say otherwise.
  return list.id_for("bos_token").has_value();
}

}  // namespace

Pattern phi3_in_name() { return Pattern("(?i)phi-?3"); }

TokenizerParts read_tokenizer(const GgufSettings& metadata) {
  const GgufSettings settings = metadata["tokenizer.ggml"];
  const std::string model = settings["model"].text();
  if (model != "gpt2" && model != "llama" && model != "gemma4")
    settings["model"].refuse_as_unsupported("it reads gpt2, llama and gemma4");
  const GgufTokenList list(metadata);
  TokenizerParts parts;
  parts.vocabulary = checked_vocabulary(metadata, list);
  parts.added = added_tokens_of(metadata, list);
  parts.normalize = settings["normalizer.nfc"].flag(false)
                        ? read_normalizer(Json::parse(R"({"type": "NFC"})", metadata.file()), {})
                        : AlignedText::copy_of;
  const auto build = model == "gpt2"    ? build_byte_level
                     : model == "llama" ? build_sentence_piece
                                        : build_gemma4;
  const auto needed = [&](const std::string& role) {
    const std::optional<std::int64_t> id = list.id_for(role);
    if (!id) settings[role + "_id"].refuse("though that token is added to each text");
    return Tokens{*id};
  };
  const Tokens before = build(metadata, list, parts) ? needed("bos_token") : Tokens();
  const Tokens after = settings["add_eos_token"].flag(false) ? needed("eos_token") : Tokens();
  parts.post_processor = PostProcessor::around(before, after);
  for (const auto& [role, id] : list.ids_by_role) parts.named_tokens.emplace(role, list.texts[id]);
  return parts;
}

TextsByName read_chat_templates(const GgufSettings& metadata) {
  const std::string first_key = "tokenizer.chat_template";
  TextsByName templates;
  for (const auto& entry : metadata.header().metadata) {
    const std::string& key = entry.first;
    if (key != first_key && !key.starts_with(first_key + '.')) continue;
    std::string text = metadata[key].text();
    if (valid_length(text) < text.size()) metadata[key].refuse("which is not UTF-8");
    templates.emplace(
        key == first_key ? std::string(default_template) : key.substr(first_key.size() + 1),
        std::move(text));
  }
  return templates;
}

}  // namespace weft::models
