#include <weft/models/tokenizer.h>

#include <algorithm>

#include "support/expect.h"
#include "support/tiny_models.h"
#include "text/gguf/writing.h"

namespace weft::test::gguf_vocabulary_writing_test {
namespace {

using namespace models;

gguf::Metadata written(const ScratchFolder& model, std::int64_t size = 300,
                       gguf::Metadata metadata = {}) {
  add_gguf_vocabulary(metadata, model.path(), size);
  return metadata;
}

template <class Content>
Content value_in(const gguf::Metadata& metadata, const std::string& key) {
  return std::get<Content>(metadata.at("tokenizer.ggml." + key));
}

Tokenizer read_back(const ScratchFolder& folder, const gguf::Metadata& metadata) {
  gguf::save(folder / "model.gguf", metadata, {});
  return Tokenizer(folder / "model.gguf");
}

std::string cut_by(const std::string& step) {
  return R"({"pre_tokenizer": {"type": "Sequence", "pretokenizers": [)" + step +
         R"(, {"type": "ByteLevel", "add_prefix_space": false, "use_regex": false}]}})";
}

std::string llama3_split(const std::string& digits, const std::string& behavior = R"("Isolated")") {
  const std::string pattern = R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|)" + digits +
                              "| ?[^\\s\\p{L}\\p{N}]+[\r\n]*|\\s*[\r\n]+|\\s+(?!\\S)|\\s+";
  return cut_by(R"({"type": "Split", "pattern": {"Regex": )" + json::quote(pattern) +
                R"(}, "behavior": )" + behavior + "}");
}

void expect_round_trip(const ScratchFolder& model, const gguf::Metadata& metadata) {
  const Tokenizer original(model.path());
  const Tokenizer copy = read_back(model, metadata);
  const json::Value all = read_json(tiny("tokenizers.json"));
  int compared = 0;
  for (const json::Value& text : all["texts"].as_array()) {
    const Tokens tokens = original.encode(text.as_string());
    // Hugging Face's library lets bytes overtake an unknown token, and SentencePiece does not.
    if (std::ranges::count(tokens, original.token_to_id("<unk>").value_or(-1)) > 0) continue;
    ++compared;
    EXPECT_EQ(copy.encode(text.as_string()), tokens) << text.dump();
    EXPECT_EQ(copy.decode(tokens), original.decode(tokens)) << text.dump();
  }
  EXPECT_GE(compared, 5);
}

TEST(GgufVocabularyWriting, NamesAByteLevelPreTokenizer) {
  const std::pair<std::string, const char*> cases[] = {
      {"{}", "gpt-2"},
      {R"({"pre_tokenizer": {"type": "Sequence", "pretokenizers": [
          {"type": "Digits", "individual_digits": true},
          {"type": "ByteLevel", "add_prefix_space": false}]}})",
       "smollm"},
      {R"({"normalizer": {"type": "NFC"}, )" + llama3_split(R"(\p{N})").substr(1), "qwen2"},
      {llama3_split(R"(\p{N}{1,3})", R"("Removed", "invert": true)"), "dbrx"}};
  for (const auto& [patch, name] : cases) {
    const PatchedModel model("gpt2", "tokenizer.json", patch);
    const gguf::Metadata metadata = written(model);
    EXPECT_EQ(value_in<std::string>(metadata, "model"), "gpt2");
    EXPECT_EQ(value_in<std::string>(metadata, "pre"), name);
    expect_round_trip(model, metadata);
  }
}

TEST(GgufVocabularyWriting, TakesWholeWordsOnlyUnderANameThatDoes) {
  const auto pre_of = [](const std::string& digits) {
    const ScratchFolder model;
    model.write("tokenizer.json",
                R"({"model": {"vocab": {"a": 0, "aaa": 1}, "merges": [], "ignore_merges": true},)" +
                    llama3_split(digits).substr(1));
    return value_in<std::string>(written(model), "pre");
  };
  EXPECT_EQ(pre_of(R"(\p{N}{1,3})"), "llama-bpe");
  EXPECT_TRUE(
      throws([&] { pre_of(R"(\p{N})"); }, ErrorKind::unsupported, {"\"aaa\" is one token"}));
}

TEST(GgufVocabularyWriting, TurnsRanksIntoScores) {
  const ScratchFolder model;
  const std::string stages = R"({"normalizer": {"type": "Sequence", "normalizers": [
      {"type": "Prepend", "prepend": "▁"},
      {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}]},
      "added_tokens": [{"id": 0, "content": "<unk>", "special": true}, {"id": 7, "content": "▁▁"}],
      "model": {"vocab": {"<unk>": 0, "<0x0A>": 1, "▁": 2, "a": 3, "b": 4,
                          "▁a": 5, "ab": 6, "▁▁": 7},
      "unk_token": "<unk>", "byte_fallback": true, "merges": )";
  model.write("tokenizer.json", stages + R"(["a b", "▁ a", "▁ ▁"]}})");
  const gguf::Metadata metadata = written(model, 8);
  EXPECT_EQ(value_in<std::string>(metadata, "model"), "llama");
  EXPECT_EQ(value_in<std::vector<float>>(metadata, "scores"),
            (std::vector<float>{-3, -3, -3, -3, -3, -1, 0, -2}));
  EXPECT_EQ(value_in<std::vector<std::int32_t>>(metadata, "token_type"),
            (std::vector<std::int32_t>{2, 6, 1, 1, 1, 1, 1, 1}));
  EXPECT_EQ(read_back(model, metadata).encode("ab  a\n"), (Tokens{2, 6, 2, 5, 1}));

  model.write("tokenizer.json", stages + R"(["▁ a", "▁ ▁"]}})");
  EXPECT_TRUE(throws([&] { written(model); }, ErrorKind::unsupported, {"\"ab\" is not encoded"}));
}

TEST(GgufVocabularyWriting, KeepsWhereSentencePiecePutsASpace) {
  const std::string gemma = R"({
      "normalizer": {"type": "Replace", "pattern": {"String": " "}, "content": "▁"},
      "pre_tokenizer": {"type": "Split", "pattern": {"String": " "},
                        "behavior": "MergedWithPrevious"},
      "decoder": {"type": "Sequence", "decoders": [
        {"type": "Replace", "pattern": {"String": "▁"}, "content": " "},
        {"type": "ByteFallback"}]}})";
  for (const std::string& patch : {std::string("{}"), gemma}) {
    const PatchedModel model("llama", "tokenizer.json", patch);
    const gguf::Metadata metadata = written(model);
    EXPECT_EQ(value_in<bool>(metadata, "add_space_prefix"), patch != gemma);
    expect_round_trip(model, metadata);
  }
}

TEST(GgufVocabularyWriting, ListsTypesRolesAndTemplates) {
  const PatchedModel model("gpt2", R"({
      "tokenizer_config.json": {"bos_token": "<end>", "eos_token": "<stop>", "pad_token": "<pad>",
        "added_tokens_decoder": {"300": {"content": "<think>"}},
        "chat_template": [{"name": "default", "template": "a"},
                          {"name": "tool_use", "template": "b"}]},
      "generation_config.json": {"eos_token_id": [301, 0]},
      "tokenizer.json": {"post_processor": {"type": "TemplateProcessing",
        "single": [{"SpecialToken": {"id": "<end>"}}, {"Sequence": {"id": "A"}}],
        "special_tokens": {"<end>": {"ids": [0]}}}}})");
  const gguf::Metadata metadata = written(model, 304);
  const auto tokens = value_in<std::vector<std::string>>(metadata, "tokens");
  const auto types = value_in<std::vector<std::int32_t>>(metadata, "token_type");
  EXPECT_EQ(std::vector(tokens.begin() + 300, tokens.end()),
            (std::vector<std::string>{"<think>", "<stop>", "<pad>", "[PAD303]"}));
  EXPECT_EQ(std::vector(types.begin() + 299, types.end()),
            (std::vector<std::int32_t>{1, 4, 3, 3, 5}));
  EXPECT_EQ(value_in<std::uint32_t>(metadata, "eos_token_id"), 301U);
  EXPECT_EQ(value_in<std::uint32_t>(metadata, "eot_token_id"), 0U);
  EXPECT_EQ(value_in<std::uint32_t>(metadata, "padding_token_id"), 302U);
  const Tokenizer copy = read_back(model, metadata);
  EXPECT_EQ(copy.encode("<think>"), (Tokens{0, 300}));
  EXPECT_EQ(copy.chat_template(), "a");
  EXPECT_EQ(copy.chat_template("tool_use"), "b");

  EXPECT_FALSE(written(model, 302).contains("tokenizer.ggml.padding_token_id"));
  EXPECT_TRUE(throws([&] { written(model, 299); }, ErrorKind::format, {"id 299", "only 299"}));
}

TEST(GgufVocabularyWriting, MakesTheModelsNameSayWhetherItIsPhi3) {
  const auto name_of = [](const ScratchFolder& model, const std::string& given) {
    return std::get<std::string>(written(model, 304, {{"general.name", given}}).at("general.name"));
  };
  const PatchedModel phi3("llama", "tokenizer_config.json", R"({"added_tokens_decoder": {
      "300": {"content": "</s>", "rstrip": true}, "301": {"content": "<|endoftext|>"}}})");
  EXPECT_EQ(name_of(phi3, "mine"), "mine (Phi-3)");
  EXPECT_EQ(name_of(phi3, "phi3-mini"), "phi3-mini");
  EXPECT_EQ(name_of(PatchedModel("llama"), "phi3-mini"), "Phi 3-mini");
  EXPECT_EQ(name_of(PatchedModel("llama"), "mine"), "mine");
}

TEST(GgufVocabularyWriting, RefusesWhatTheFormatCannotExpress) {
  const std::pair<std::string, const char*> cases[] = {
      {R"({"normalizer": {"type": "Lowercase"}})", "Lowercase"},
      {R"({"pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": true}})", "add_prefix_space"},
      {R"({"pre_tokenizer": {"type": "Whitespace"}})", "Whitespace"},
      {R"({"pre_tokenizer": null})", "spaces are neither"},
      {llama3_split(R"(\p{N}{1,4})"), "needs a name"},
      {llama3_split(R"(\p{N})", R"("Removed")"), "Removed"},
      {R"({"added_tokens": [{"id": 0, "content": "<end>", "lstrip": true}]})", "lstrip"},
      {R"({"post_processor": {"type": "BertProcessing", "cls": ["", 300], "sep": ["", 1]}})",
       "post_processor"}};
  for (const auto& each : cases) {
    EXPECT_TRUE(throws([&] { written(PatchedModel("gpt2", "tokenizer.json", each.first)); },
                       ErrorKind::unsupported, {each.second, "GGUF"}));
  }
  EXPECT_TRUE(throws([] { written(PatchedModel("bert")); }, ErrorKind::unsupported, {"WordPiece"}));
}

}  // namespace
}  // namespace weft::test::gguf_vocabulary_writing_test
