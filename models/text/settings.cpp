#include "text/settings.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <filesystem>
#include <map>
#include <set>

#include <weft/encoding.h>

#include "fail.h"
#include "reading/file.h"
#include "text/unicode.h"

namespace weft::models {
namespace {

/// "Bert" for BertTokenizer and BertTokenizerFast, and empty if the settings name no class.
std::string tokenizer_family(const Json& settings) {
  const std::string name = settings["tokenizer_class"].text("");
  return name.substr(0, name.find("Tokenizer", 1));
}

bool is_family_among(std::string_view family, std::initializer_list<std::string_view> families) {
  return std::ranges::count(families, family) > 0;
}

bool is_bert_family(std::string_view family) {
  return is_family_among(family, {"Bert", "ConvBert", "DistilBert", "Electra", "Funnel", "LayoutLM",
                                  "MobileBert", "MPNet", "SqueezeBert"});
}

std::optional<bool> flag_if_given(const Json& value) {
  return value ? std::optional(value.flag()) : std::nullopt;
}

/// A class of transformers builds its stages from the settings, with defaults of its own. The
/// generic classes and T5's take none of these settings, and Llama's stages are replaced whole.
Overrides overrides_in(const Json& settings, std::string_view family) {
  if (is_family_among(family, {"PreTrained", "TokenizersBackend", "T5", "Llama"})) return {};
  Overrides overrides = {.lowers = flag_if_given(settings["do_lower_case"]),
                         .strips_accents = flag_if_given(settings["strip_accents"]),
                         .spaces_chinese = flag_if_given(settings["tokenize_chinese_chars"]),
                         .adds_prefix_space = flag_if_given(settings["add_prefix_space"])};
  if (is_family_among(family, {"Bart", "CodeGen", "GPT2", "GPTNeoX", "Qwen2", "Roberta"}))
    overrides.adds_prefix_space = overrides.adds_prefix_space.value_or(false);
  return overrides;
}

/// Whether the file has the stages of a SentencePiece model, in their old or their new form. Some
/// byte-level tokenizers name Llama's class too.
bool has_llama_stages(const Json& file) {
  return file["pre_tokenizer"]["type"].text("Metaspace") == "Metaspace";
}

constexpr std::array<std::string_view, 7> token_roles = {
    "bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token"};

/// The tokens that each family's class gives to the roles which the files leave out.
constexpr std::string_view default_tokens = R"({
  "Bert": {"unk_token": "[UNK]", "sep_token": "[SEP]", "pad_token": "[PAD]", "cls_token": "[CLS]",
           "mask_token": "[MASK]"},
  "CodeLlama": {"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>"},
  "Gemma": {"bos_token": "<bos>", "eos_token": "<eos>", "unk_token": "<unk>", "pad_token": "<pad>",
            "mask_token": "<mask>"},
  "GPT2": {"bos_token": "<|endoftext|>", "eos_token": "<|endoftext|>",
           "unk_token": "<|endoftext|>"},
  "GPTNeoX": {"bos_token": "<|endoftext|>", "eos_token": "<|endoftext|>",
              "unk_token": "<|endoftext|>", "pad_token": "<|padding|>"},
  "Llama": {"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>"},
  "Qwen2": {"eos_token": "<|endoftext|>", "unk_token": "<|endoftext|>",
            "pad_token": "<|endoftext|>"},
  "Roberta": {"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>", "sep_token": "</s>",
              "pad_token": "<pad>", "cls_token": "<s>", "mask_token": "<mask>"},
  "T5": {"eos_token": "</s>", "unk_token": "<unk>", "pad_token": "<pad>"}})";

/// The family whose default tokens apply. As in transformers, a model's type may overrule the class
/// that the files name, and stands in where they name none.
std::string family_of_defaults(const std::string& named, std::string_view model_type) {
  if (is_family_among(model_type, {"mistral", "phi3"})) return "";
  if (model_type == "qwen2") return "Qwen2";
  if (is_family_among(named, {"DistilBert", "Electra", "MobileBert"})) return "Bert";
  if (named == "XLMRoberta") return "Roberta";
  if (!named.empty()) return named;
  if (model_type == "bert") return "Bert";
  if (model_type == "gpt2") return "GPT2";
  if (model_type.starts_with("gemma")) return "Gemma";
  return is_family_among(model_type, {"qwen3", "qwen3_moe"}) ? "Qwen2" : "";
}

bool has_token(const Json& file, const std::string& content) {
  const Json vocabulary = file["model"]["vocab"];
  const auto is_it = [&](const Json& added) { return added["content"].text("") == content; };
  return (vocabulary.is_object() && vocabulary[content]) ||
         std::ranges::any_of(file["added_tokens"].items(), is_it);
}

/// The token that the tokenizer's class gives to a role, if no file has the role, even as null.
std::optional<Json> default_token_for(std::string_view role, const TokenizerFiles& files) {
  if (!files.special[role].is_missing() || !files.settings[role].is_missing()) return {};
  const std::string named =
      tokenizer_family(files.settings["tokenizer_class"] ? files.settings : files.config);
  const std::string family = family_of_defaults(named, files.config["model_type"].text(""));
  const Json token = Json::parse(default_tokens, "the default tokens")[family][role];
  // A class that is only inferred may not be the tokenizer's, and its token may have no embedding.
  if (!token || (named.empty() && !has_token(files.file, token.text()))) return {};
  return token;
}

/// Visits the tokens that have a name: those of the standard roles, and then the model's own.
void for_each_role(const TokenizerFiles& files,
                   const std::function<void(std::string_view role, const Json& named)>& visit) {
  const auto add = [&](std::string_view role, const Json& named) {
    if (named) visit(role, named);
  };
  for (const std::string_view role : token_roles) {
    add(role,
        default_token_for(role, files).value_or(files.special[role].or_else(files.settings[role])));
  }
  for (const Json& file : {files.settings, files.special}) {
    if (!file) continue;
    file.for_each_member([&](const std::string& key, const Json& named) {
      if (key.ends_with("_token") && std::ranges::count(token_roles, key) == 0 &&
          (named.is_text() || (named.is_object() && named["content"])))
        add(key, files.special[key].or_else(named));
    });
    for (const char* key : {"extra_special_tokens", "model_specific_special_tokens"}) {
      if (file[key].is_object()) file[key].for_each_member(add);
    }
  }
}

/// The special tokens: those that have a role, and those of the lists.
std::vector<AddedToken> special_tokens_in(const TokenizerFiles& files) {
  std::vector<AddedToken> tokens;
  const auto add = [&](const Json& named) {
    if (!named) return;
    AddedToken& token = tokens.emplace_back(named, -1);
    token.is_special = true;
    token.is_normalized = named.is_object() && named["normalized"].flag(false);
  };
  for_each_role(files, [&](std::string_view, const Json& named) { add(named); });
  for (const char* key : {"extra_special_tokens", "additional_special_tokens"}) {
    for (const Json& file : {files.settings, files.special}) {
      if (file[key].is_list()) std::ranges::for_each(file[key].items(), add);
    }
  }
  return tokens;
}

/// The tokens that the settings or added_tokens.json number. As in transformers, those numbers give
/// only their order.
std::multimap<std::int64_t, AddedToken> numbered_tokens_in(const TokenizerFiles& files,
                                                           const std::vector<AddedToken>& special) {
  std::multimap<std::int64_t, AddedToken> tokens;
  if (const Json numbered = files.settings["added_tokens_decoder"]) {
    numbered.for_each_member([&](const std::string& key, const Json& description) {
      std::int64_t number = 0;
      if (std::from_chars(key.data(), key.data() + key.size(), number).ec != std::errc())
        description.refuse("and its key should be an id");
      tokens.emplace(number, AddedToken(description, -1));
    });
  } else if (files.numbered) {
    std::set<std::string_view> named;
    for (const AddedToken& token : special) named.insert(token.content);
    files.numbered.for_each_member([&](const std::string& content, const Json& number) {
      if (content.size() > max_token_bytes) number.refuse("and its key is longer than 1024 bytes");
      tokens.emplace(number.integer(0, max_token_id), AddedToken(content, named.contains(content)));
    });
  }
  return tokens;
}

/// Whether a text that is too long loses its start.
bool truncates_left(const TokenizerFiles& files) {
  const Json side =
      files.settings["truncation_side"].or_else(files.file["truncation"]["direction"]);
  const std::string name = side.text("right");
  if (name == "left" || name == "Left") return true;
  if (name != "right" && name != "Right") side.refuse("and should be left or right");
  return false;
}

/// The added tokens of all the files. A token that tokenizer.json does not number has the id -1,
/// and such tokens come last, in the order in which they get their ids.
std::vector<AddedToken> added_tokens_in(const TokenizerFiles& files) {
  std::vector<AddedToken> tokens;
  std::map<std::string, std::size_t> places;
  const auto add = [&](AddedToken token, bool replaces_flags) {
    if (token.content.empty()) return;
    const auto [place, is_new] = places.try_emplace(token.content, tokens.size());
    if (is_new) {
      tokens.push_back(std::move(token));
    } else if (replaces_flags) {
      token.id = tokens[place->second].id;
      tokens[place->second] = std::move(token);
    }
  };
  for (const Json& description : files.file["added_tokens"].items())
    add({description, description["id"].integer(0, max_token_id)}, false);
  const std::vector<AddedToken> special = special_tokens_in(files);
  for (const auto& [number, token] : numbered_tokens_in(files, special))
    add(token, !files.numbered);  // added_tokens.json has no flags.
  for (const AddedToken& token : special) add(token, false);
  return tokens;
}

/// Gives each token its id in the vocabulary, or else the next free one. Of two with the same id,
/// the first stays.
std::vector<AddedToken> with_ids(std::vector<AddedToken> tokens, const Vocabulary& vocabulary) {
  std::vector<AddedToken> kept;
  std::set<std::int64_t> taken;
  for (AddedToken& token : tokens) {
    const std::int64_t unused =
        std::max(vocabulary.size(), taken.empty() ? 0 : *taken.rbegin() + 1);
    if (token.id < 0) token.id = vocabulary.id_of(token.content).value_or(unused);
    if (taken.insert(token.id).second) kept.push_back(std::move(token));
  }
  return kept;
}

std::string read_template_file(const std::string& path) {
  constexpr std::uintmax_t max_bytes = 1 << 24;
  const std::string content = read_file(path, max_bytes);
  if (valid_length(content) < content.size()) fail(ErrorKind::format, "'{}' is not UTF-8", path);
  return std::string(without_byte_order_mark(content));
}

}  // namespace

TokenizerFiles::TokenizerFiles(const Source& source)
    : file(Json::read(source.path("tokenizer.json"))),
      settings(Json::read_if(source.find("tokenizer_config.json"))) {
  // This member took the place of both files.
  if (!settings["added_tokens_decoder"]) {
    special = Json::read_if(source.find("special_tokens_map.json"));
    numbered = Json::read_if(source.find("added_tokens.json"));
  }
  config = Json::read_if(source.find("config.json"));
}

StageSettings::StageSettings(const TokenizerFiles& files)
    : normalizer(files.file["normalizer"]),
      pre_tokenizer(files.file["pre_tokenizer"]),
      decoder(files.file["decoder"]) {
  const std::string family = tokenizer_family(files.settings);
  overrides = overrides_in(files.settings, family);
  if (is_bert_family(family)) {
    normalizer = Json::parse(R"({"type": "BertNormalizer"})", "BertTokenizer");
    pre_tokenizer = Json::parse(R"({"type": "BertPreTokenizer"})", "BertTokenizer");
  }
  // For other models that name Llama's class, such as Mistral, transformers follows the file.
  if (family != "Llama" || files.config["model_type"].text("llama") != "llama" ||
      !has_llama_stages(files.file))
    return;
  const bool adds_space = files.settings["add_prefix_space"].flag(true);
  const char* scheme = files.settings["legacy"].flag(false) ? "always" : "first";
  const Json stages = Json::parse(fmt::format(R"({{
      "pre_tokenizer": {{"type": "Metaspace", "replacement": "▁", "prepend_scheme": "{}",
                        "split": false}},
      "decoder": {{"type": "Sequence", "decoders": [
        {{"type": "Replace", "pattern": {{"String": "▁"}}, "content": " "}},
        {{"type": "ByteFallback"}}, {{"type": "Fuse"}},
        {{"type": "Strip", "content": " ", "start": {}, "stop": 0}}]}}}})",
                                              adds_space ? scheme : "never", adds_space ? 1 : 0),
                                  "LlamaTokenizer");
  normalizer = stages["normalizer"];
  pre_tokenizer = stages["pre_tokenizer"];
  decoder = stages["decoder"];
}

TokenizerParts read_tokenizer(const TokenizerFiles& files) {
  const Json model = files.file["model"];
  const StageSettings stages(files);
  TokenizerParts parts;
  parts.vocabulary = std::make_unique<const Vocabulary>(model);
  parts.added = with_ids(added_tokens_in(files), *parts.vocabulary);
  parts.splits_special_tokens = files.settings["split_special_tokens"].flag(false);
  parts.normalize = read_normalizer(stages.normalizer, stages.overrides);
  parts.subwords =
      std::make_shared<const SubwordModel>(read_subword_model(model, *parts.vocabulary));
  parts.encode_words =
      read_pre_tokenizer(stages.pre_tokenizer, stages.overrides, handing_to(parts.subwords));
  parts.frame = read_post_processor(files.file["post_processor"]);
  parts.keeps_end = truncates_left(files);
  parts.fresh_detokenizer = read_detokenizer(stages.decoder, stages.overrides);
  for_each_role(files, [&](std::string_view role, const Json& named) {
    parts.named_tokens.emplace(role, AddedToken(named, -1).content);
  });
  return parts;
}

TextsByName read_chat_templates(const Source& source, const Json& settings) {
  TextsByName templates;
  if (const std::optional<std::string> path = source.find("chat_template.jinja")) {
    templates.emplace(default_template, read_template_file(*path));
    // A model on the Hub cannot be listed, so only this one of the others is fetched.
    source.find("additional_chat_templates/tool_use.jinja");
    const auto folder = std::filesystem::path(*path).replace_filename("additional_chat_templates");
    std::error_code ignored;
    for (const auto& entry : std::filesystem::directory_iterator(folder, ignored)) {
      if (entry.path().extension() == ".jinja")
        templates.emplace(entry.path().stem(), read_template_file(entry.path()));
    }
    return templates;
  }
  const Json given = Json::read_if(source.find("chat_template.json"))["chat_template"].or_else(
      settings["chat_template"]);
  if (given.is_list()) {
    for (const Json& named : given.items())
      templates[named["name"].text()] = named["template"].text();
  } else if (given) {
    templates.emplace(default_template, given.text());
  }
  return templates;
}

}  // namespace weft::models
