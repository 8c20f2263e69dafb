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
#include "text/vocabularies/conversion.h"

namespace weft::models {
namespace {

/// "Bert" for BertTokenizer and BertTokenizerFast, and empty if the settings name no class.
std::string class_named_in(const Json& settings) {
  const std::string name = settings["tokenizer_class"].text("");
  return name.substr(0, name.find("Tokenizer", 1));
}

std::string class_named_in(const TokenizerFiles& files) {
  return class_named_in(files.settings["tokenizer_class"] ? files.settings : files.config);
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
  if (is_family_among(family, {"Bart", "Roberta"}))
    overrides.trims_offsets = flag_if_given(settings["trim_offsets"]);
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

constexpr std::string_view sentence_piece_tokens =
    R"({"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>", "pad_token": "<pad>"})";

bool has_token(const Json& file, const std::string& content) {
  const Json vocabulary = file["model"]["vocab"];
  const auto is_it = [&](const Json& added) { return added["content"].text("") == content; };
  return (vocabulary.is_object() && vocabulary[content]) ||
         std::ranges::any_of(file["added_tokens"].items(), is_it);
}

/// The token that the tokenizer's class gives to a role, if no file has the role, even as null.
std::optional<Json> default_token_for(std::string_view role, const TokenizerFiles& files) {
  if (!files.special[role].is_missing() || !files.settings[role].is_missing()) return {};
  const bool is_named = !class_named_in(files).empty();
  const std::string model_type = files.config["model_type"].text("");
  // For these, transformers reads a tokenizer.json with its generic class, which has no defaults.
  const bool is_generic =
      is_family_among(model_type, {"mistral", "phi3"}) || (model_type == "llama" && !is_named);
  if (!files.is_converted && (!files.family || is_generic)) return {};
  const std::string_view defaults =
      files.family ? files.family->default_tokens : sentence_piece_tokens;
  const Json token = Json::parse(defaults, "the default tokens")[role];
  // A class that is only inferred may not be the tokenizer's, and its token may have no embedding.
  if (!token || (!is_named && !has_token(files.file, AddedToken(token, -1).content))) return {};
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

/// Makes `files.file` from a bare vocabulary, if the source has one whose stages are known.
void convert_vocabulary(const Source& source, TokenizerFiles& files) {
  const auto convert_as = [&](const TokenizerFamily* family) {
    std::optional<Json> described = describe_vocabulary(source, *family, files.settings);
    if (!described) return false;
    files.file = std::move(*described);
    files.family = family;
    return true;
  };
  if (files.family) {
    convert_as(files.family);
    return;
  }
  // Another class or model may cut words otherwise, or put other tokens around a text.
  if (!class_named_in(files).empty() || files.config["model_type"]) return;
  if (convert_as(tokenizer_family("Bert", "")) || convert_as(tokenizer_family("GPT2", ""))) return;
  if (const std::optional<std::string> path = find_sentence_piece_file(source))
    files.file =
        describe_sentence_piece(read_vocabulary_file(*path), *path, nullptr, files.settings);
}

std::int64_t id_of_frame_token(const std::string& name, const TokenizerFiles& files,
                               const TokenizerParts& parts) {
  const auto role = parts.named_tokens.find(name);
  const std::string& token = role == parts.named_tokens.end() ? name : role->second;
  const auto added = std::ranges::find(parts.added, token, &AddedToken::content);
  if (added != parts.added.end()) return added->id;
  const std::optional<std::int64_t> id = parts.vocabulary->id_of(token);
  if (!id) files.file["model"]["vocab"].refuse(fmt::format("and lacks each text's {}", name));
  return *id;
}

/// From words as `TokenizerFamily::single` has them.
Frame frame_in_words(std::string_view words, const TokenizerFiles& files,
                     const TokenizerParts& parts) {
  Frame frame;
  while (!words.empty()) {
    std::string_view word = words.substr(0, words.find(' '));
    words.remove_prefix(std::min(word.size() + 1, words.size()));
    const std::int64_t type_id = word.ends_with(":1") ? 1 : 0;
    if (type_id == 1) word.remove_suffix(2);
    if (word.starts_with('$')) {
      frame.push_back({word == "$A" ? 0 : 1, 0, type_id});
    } else {
      frame.push_back(
          {FramePart::no_text, id_of_frame_token(std::string(word), files, parts), type_id});
    }
  }
  return frame;
}

/// What a family puts around the texts of a bare vocabulary.
PostProcessor post_processor_of_family(const TokenizerFiles& files, const TokenizerParts& parts) {
  const TokenizerFamily* family = files.family;
  if (!family || family->single.empty()) {
    const auto wanted = [&](const std::string& role, bool by_default) {
      return files.settings["add_" + role].flag(by_default) && parts.named_tokens.contains(role)
                 ? Tokens{id_of_frame_token(role, files, parts)}
                 : Tokens();
    };
    return PostProcessor::around(wanted("bos_token", family && family->adds_bos),
                                 wanted("eos_token", false));
  }
  PostProcessor processor;
  processor.single = frame_in_words(family->single, files, parts);
  processor.pair = frame_in_words(family->pair, files, parts);
  processor.trims_offsets = family->trims_offsets && files.settings["trim_offsets"].flag(true);
  processor.adds_prefix_space = files.settings["add_prefix_space"].flag(false);
  return processor;
}

PaddingSide padding_side_in(const TokenizerFiles& files) {
  const Json side = files.settings["padding_side"].or_else(files.file["padding"]["direction"]);
  const bool is_left_by_default = files.family && files.family->pads_left;
  return lower_case(side.text(is_left_by_default ? "left" : "right")) == "left"
             ? PaddingSide::left
             : PaddingSide::right;
}

std::optional<std::int64_t> model_max_length_in(const Json& settings) {
  const Json given = settings["model_max_length"].or_else(settings["max_len"]);
  // transformers writes 1e30 where there is no limit.
  const double length = given.is_text() ? 0 : given.number(0);
  if (length < 1 || length > max_token_id) return {};
  return static_cast<std::int64_t>(length);
}

std::string read_template_file(const std::string& path) {
  constexpr std::uintmax_t max_bytes = 1 << 24;
  const std::string content = read_file(path, max_bytes);
  if (valid_length(content) < content.size()) fail(ErrorKind::format, "'{}' is not UTF-8", path);
  return std::string(without_byte_order_mark(content));
}

}  // namespace

TokenizerFiles::TokenizerFiles(const Source& source)
    : file(Json::read_if(source.find("tokenizer.json"))),
      settings(Json::read_if(source.find("tokenizer_config.json"))) {
  // This member took the place of both files.
  if (!settings["added_tokens_decoder"]) {
    special = Json::read_if(source.find("special_tokens_map.json"));
    numbered = Json::read_if(source.find("added_tokens.json"));
  }
  config = Json::read_if(source.find("config.json"));
  family = tokenizer_family(class_named_in(*this), config["model_type"].text(""));
  if (file) return;
  convert_vocabulary(source, *this);
  is_converted = static_cast<bool>(file);
  // This says why the file is missing, or insists where the Hub failed to answer.
  if (!file) file = Json::read(source.path("tokenizer.json"));
}

TokenizerFiles TokenizerFiles::of_sentence_piece(std::string_view model, const std::string& name) {
  TokenizerFiles files(describe_sentence_piece(model, name, nullptr, Json::read_if({})));
  files.is_converted = true;
  return files;
}

StageSettings::StageSettings(const TokenizerFiles& files)
    : normalizer(files.file["normalizer"]),
      pre_tokenizer(files.file["pre_tokenizer"]),
      decoder(files.file["decoder"]) {
  const std::string family = class_named_in(files.settings);
  overrides = overrides_in(files.settings, family);
  if (is_bert_family(family)) {
    normalizer = Json::parse(R"({"type": "BertNormalizer"})", "BertTokenizer");
    pre_tokenizer = Json::parse(R"({"type": "BertPreTokenizer"})", "BertTokenizer");
  }
  if (files.family && (files.family->name() == "T5" || files.family->name() == "XLMRoberta")) {
    // These classes keep only the character map, and drop spaces as SentencePiece does.
    for (const Json& step : steps_in(files.file["normalizer"], "normalizers")) {
      if (step["type"].text() != "Precompiled") continue;
      normalizer = step;
      pre_tokenizer = Json::parse('{' + files.family->stages + '}', "the class")["pre_tokenizer"];
      break;
    }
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
  parts.keeps_end = truncates_left(files);
  parts.padding_side = padding_side_in(files);
  parts.model_max_length = model_max_length_in(files.settings);
  parts.fresh_detokenizer = read_detokenizer(stages.decoder, stages.overrides);
  for_each_role(files, [&](std::string_view role, const Json& named) {
    parts.named_tokens.emplace(role, AddedToken(named, -1).content);
  });
  parts.post_processor = files.is_converted
                             ? post_processor_of_family(files, parts)
                             : read_post_processor(files.file["post_processor"], stages.overrides);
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
