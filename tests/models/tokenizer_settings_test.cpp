// What transformers makes of the files beside tokenizer.json.

#include <weft/models/tokenizer.h>

#include "support/expect.h"
#include "support/tiny_models.h"

namespace weft::test::tokenizer_settings_test {
namespace {

using namespace models;

Tokenizer with(const char* model, const char* settings) {
  return Tokenizer(PatchedModel(model, "tokenizer_config.json", settings).path());
}

Tokenizer with_files(const char* model, const char* patches) {
  return Tokenizer(PatchedModel(model, patches).path());
}

TEST(TokenizerSettings, NumberSpecialTokensByRoleAndThenByList) {
  EXPECT_EQ(with("gpt2", R"({"additional_special_tokens": ["<user>"],
      "pad_token": {"content": "<pad>"}, "eos_token": "<end>"})")
                .encode("<user><pad><end>"),
            (Tokens{301, 300, 0}));
  const Tokenizer own = with("gpt2", R"({"extra_special_tokens": {"image_token": "<image>"},
      "video_token": "<video>", "pad_token": "<pad>", "add_bos_token": false})");
  EXPECT_EQ(own.encode("<image><video><pad>"), (Tokens{302, 301, 300}));
  EXPECT_EQ(own.decode({302, 301}, {.skip_special_tokens = true}), "");
}

TEST(TokenizerSettings, AddTheTokensOfOlderFiles) {
  const Tokenizer older = with_files("gpt2", R"({"added_tokens.json": {"<a>": 301, "<b>": 300},
      "special_tokens_map.json": {"pad_token": "<pad>", "additional_special_tokens": ["<a>"]}})");
  EXPECT_EQ(older.encode("<a><b><pad>"), (Tokens{301, 300, 302}));
  EXPECT_EQ(older.decode({301, 300, 302}, {.skip_special_tokens = true}), "<b>");
  EXPECT_EQ(with_files("gpt2", R"({"added_tokens.json": {"<a>": 300},
      "tokenizer_config.json": {"added_tokens_decoder": {}}})")
                .token_to_id("<a>"),
            std::nullopt);
}

TEST(TokenizerSettings, OrderAddedTokensAndSetTheirFlags) {
  const Tokenizer tokenizer = with("gpt2", R"({"added_tokens_decoder": {
      "0": {"content": "<end>", "lstrip": true}, "1000": {"content": "<b>"},
      "999": {"content": "<a>"}}})");
  EXPECT_EQ(tokenizer.encode("<a><b>  <end>"), (Tokens{300, 301, 0}));
}

TEST(TokenizerSettings, NameTheTokensThatHaveRoles) {
  EXPECT_EQ(
      with_files("gpt2", R"({"special_tokens_map.json": {"eos_token": {"content": "<end>"}},
      "tokenizer_config.json": {"eos_token": "<old>", "bos_token": null, "image_token": "<image>",
      "add_bos_token": false, "additional_special_tokens": ["<user>"]}})")
          .named_tokens(),
      (std::map<std::string, std::string>{{"eos_token", "<end>"}, {"image_token", "<image>"}}));
}

TEST(TokenizerSettings, TakeTheRolesThatTheyLeaveOutFromTheClass) {
  using Names = std::map<std::string, std::string>;
  const Tokenizer gpt2 = with("gpt2", R"({"tokenizer_class": "GPT2Tokenizer", "unk_token": null,
      "bos_token": "<end>"})");
  EXPECT_EQ(gpt2.named_tokens(), (Names{{"bos_token", "<end>"}, {"eos_token", "<|endoftext|>"}}));
  EXPECT_EQ(gpt2.encode("<|endoftext|>"), Tokens{300});
  EXPECT_EQ(with("gpt2", R"({"tokenizer_class": "GemmaTokenizerFast"})")
                .encode("<mask><pad><unk><eos><bos>"),
            (Tokens{304, 303, 302, 301, 300}));
  EXPECT_EQ(with("llama", R"({"tokenizer_class": "LlamaTokenizer"})").token_to_id("</s>"), 252);
}

TEST(TokenizerSettings, LetTheModelsTypeChooseTheClassOfTheDefaults) {
  const auto roles = [](const char* model, const char* patches) {
    return with_files(model, patches).named_tokens();
  };
  EXPECT_EQ(
      roles("bert", R"({"tokenizer_config.json": {"tokenizer_class": null}})").at("mask_token"),
      "[MASK]");
  EXPECT_EQ(roles("gpt2", R"({"config.json": {"model_type": "qwen2"},
      "tokenizer_config.json": {"tokenizer_class": "LlamaTokenizer"}})")
                .at("pad_token"),
            "<|endoftext|>");
  EXPECT_TRUE(roles("llama", R"({"config.json": {"model_type": "mistral"},
      "tokenizer_config.json": {"tokenizer_class": "LlamaTokenizer"}})")
                  .empty());
  // No file names a class, and this tokenizer lacks GPT-2's token.
  EXPECT_TRUE(roles("gpt2", "{}").empty());
}

TEST(TokenizerSettings, TakeTheChatTemplateFromTheNewestKindOfFile) {
  EXPECT_EQ(Tokenizer(tiny("gpt2")).chat_template(), std::nullopt);
  const PatchedModel model("gpt2", "tokenizer_config.json", R"({"chat_template": [
      {"name": "tool_use", "template": "a"}, {"name": "default", "template": "b"}]})");
  EXPECT_EQ(Tokenizer(model.path()).chat_template("tool_use"), "a");
  EXPECT_EQ(Tokenizer(model.path()).chat_template(), "b");
  model.write("chat_template.json", R"({"chat_template": "c"})");
  EXPECT_EQ(Tokenizer(model.path()).chat_template(), "c");
  model.write("chat_template.jinja", "d");
  std::filesystem::create_directory(model / "additional_chat_templates");
  model.write("additional_chat_templates/rag.jinja", "e");
  const Tokenizer tokenizer(model.path());
  EXPECT_EQ(tokenizer.chat_template(), "d");
  EXPECT_EQ(tokenizer.chat_template("rag"), "e");
  EXPECT_EQ(tokenizer.chat_template("tool_use"), std::nullopt);

  model.write("chat_template.jinja", "caf\xe9");
  const Tokenizer damaged(model.path());
  EXPECT_TRUE(throws([&] { damaged.chat_template(); }, ErrorKind::format,
                     {"chat_template.jinja", "UTF-8"}));
}

TEST(TokenizerSettings, CanLeaveSpecialTokensInTheText) {
  const Tokenizer tokenizer = with("gpt2", R"({"split_special_tokens": true})");
  EXPECT_GT(tokenizer.encode("<end>").size(), 1U);
  EXPECT_EQ(tokenizer.decode(tokenizer.encode("<end>"), {.skip_special_tokens = true}), "<end>");
}

TEST(TokenizerSettings, ChooseTheSideThatIsTruncated) {
  const auto kept = [](const Tokenizer& tokenizer) {
    return tokenizer.decode(tokenizer.encode("a b the", {.max_length = 3}),
                            {.skip_special_tokens = true});
  };
  EXPECT_EQ(kept(with("bert", R"({"truncation_side": "left"})")), "the");
  EXPECT_EQ(
      kept(with_files("bert", R"({"tokenizer.json": {"truncation": {"direction": "Left"}}})")),
      "the");
  EXPECT_EQ(kept(with_files("bert", R"({"tokenizer.json": {"truncation": {"direction": "Left"}},
      "tokenizer_config.json": {"truncation_side": "right"}})")),
            "a");
  EXPECT_TRUE(throws([] { with("bert", R"({"truncation_side": "up"})"); }, ErrorKind::format,
                     {"truncation_side"}));
}

TEST(TokenizerSettings, WinOverBertsNormalizer) {
  const Tokens known = Tokenizer(tiny("bert")).encode("the");
  const Tokens unknown = {2, 1, 3};
  EXPECT_EQ(with("bert", R"({"do_lower_case": false})").encode("The"), unknown);
  EXPECT_EQ(with("bert", R"({"do_lower_case": false})").encode("thé"), unknown);
  EXPECT_EQ(with("bert", R"({"do_lower_case": false, "strip_accents": true})").encode("thé"),
            known);
  EXPECT_EQ(with("bert", R"({"tokenize_chinese_chars": false})").encode("织布"), unknown);
  EXPECT_EQ(with_files("bert", R"({"tokenizer.json": {"normalizer": null},
      "tokenizer_config.json": {"do_lower_case": true}})")
                .encode("The"),
            known);
  // The class has defaults, and a generic class follows the file.
  EXPECT_EQ(with_files("bert", R"({"tokenizer.json": {"normalizer":
      {"type": "BertNormalizer", "lowercase": false}}})")
                .encode("The"),
            known);
  EXPECT_EQ(with("bert", R"({"tokenizer_class": "PreTrainedTokenizerFast",
      "do_lower_case": false})")
                .encode("The"),
            known);
}

TEST(TokenizerSettings, DecideOnThePrefixSpace) {
  EXPECT_EQ(with("gpt2", R"({"add_prefix_space": true})").encode("the"),
            Tokenizer(tiny("gpt2")).encode(" the"));
  const auto spelled = [](const Tokenizer& tokenizer) {
    std::string text;
    for (const std::int64_t id : tokenizer.encode("a<s>a a")) text += *tokenizer.id_to_token(id);
    return text;
  };
  const Tokenizer bare =
      with("llama", R"({"tokenizer_class": "LlamaTokenizer", "add_prefix_space": false})");
  EXPECT_EQ(spelled(bare), "a<s>a▁a");
  EXPECT_EQ(bare.decode(bare.encode(" a")), " a");
  EXPECT_EQ(spelled(with("llama", R"({"tokenizer_class": "LlamaTokenizer", "legacy": true})")),
            "▁a<s>▁a▁a");
  EXPECT_EQ(spelled(with_files("llama", R"({"tokenizer.json": {"pre_tokenizer": null,
      "normalizer": {"type": "Prepend", "prepend": "▁"}},
      "tokenizer_config.json": {"tokenizer_class": "LlamaTokenizerFast"}})")),
            "▁a<s>a▁a");
  EXPECT_EQ(spelled(with_files("llama", R"({"config.json": {"model_type": "mistral"},
      "tokenizer_config.json": {"tokenizer_class": "LlamaTokenizer", "legacy": true}})")),
            "▁a<s>a▁a");
}

}  // namespace
}  // namespace weft::test::tokenizer_settings_test
