#include <weft/models/tokenizer.h>

#include "support/expect.h"
#include "support/tiny_models.h"

namespace weft::test::tokenizer_test {
namespace {

using namespace models;

Tokenizer patched(const std::string& base, const json::Value& patch) {
  return Tokenizer::from_json(patched_json(tiny(base + "/tokenizer.json"), patch));
}

TEST(Tokenizer, GivesHuggingFacesIdsAndText) {
  const json::Value all = read_json(tiny("tokenizers.json"));
  for (const json::Value& each : all["cases"].as_array()) {
    SCOPED_TRACE(each["base"].dump() + each["patch"].dump());
    const Tokenizer tokenizer = patched(each["base"].as_string(), each["patch"]);
    Tokens joined;
    for (std::size_t i = 0; i < all["texts"].size(); ++i) {
      const Tokens ids = integers_in(each["ids"][i]);
      EXPECT_EQ(tokenizer.encode(all["texts"][i].as_string()), ids) << all["texts"][i].dump();
      if (i < 8) joined.insert(joined.end(), ids.begin(), ids.end());
    }
    EXPECT_EQ(tokenizer.decode(joined), each["decoded"].as_string());

    TextStream stream(tokenizer);
    std::string streamed;
    for (const std::int64_t token : joined) streamed += stream.put(token);
    EXPECT_EQ(streamed + stream.finish(), each["decoded"].as_string());
  }
}

TEST(Tokenizer, TakesLongRunsOfOneCharacter) {
  const json::Value all = read_json(tiny("tokenizers.json"));
  for (const json::Value& each : all["cases"].as_array()) {
    for (std::size_t i = 0; each.find("runs") && i < 3; ++i) {
      Tokens ids;
      for (const json::Value& run : each["runs"][i].as_array())
        ids.resize(ids.size() + run[1].as_integer(), run[0].as_integer());
      EXPECT_TRUE(patched(each["base"].as_string(), each["patch"])
                      .encode(std::string(131'072, "\n a"[i])) == ids)
          << each["base"].dump() << i;
    }
  }
}

TEST(Tokenizer, FindsTheLeftmostAddedTokenAndThenTheLongest) {
  const Tokenizer tokenizer =
      patched("gpt2", json::parse(R"({"added_tokens": [{"id": 400, "content": "ab"},
      {"id": 401, "content": "abc"}, {"id": 402, "content": "bcde"}, {"id": 403, "content": "de"}]})"));
  EXPECT_EQ(tokenizer.encode("abcdeab"), (Tokens{401, 403, 400}));
  EXPECT_EQ(tokenizer.token_to_id("bcde"), 402);
  EXPECT_EQ(tokenizer.id_to_token(403), "de");
  EXPECT_EQ(tokenizer.id_to_token(404), std::nullopt);
}

TEST(Tokenizer, KeepsItsSpecialTokensWhenItTruncates) {
  const Tokenizer tokenizer(tiny("bert"));
  const Tokens plain = tokenizer.encode("the the the", {.add_special_tokens = false});
  ASSERT_EQ(plain.size(), 3U);
  EXPECT_EQ(tokenizer.encode("the the the", {.max_length = 3}), (Tokens{2, plain[0], 3}));
  EXPECT_EQ(tokenizer.decode({2, plain[0], 3}, {.skip_special_tokens = true}), "the");
  EXPECT_TRUE(throws([&] { tokenizer.encode("", {.max_length = 1}); }, ErrorKind::argument,
                     {"max_length"}));
}

TEST(Tokenizer, FollowsItsConfigOrRefusesIt) {
  const auto with = [](const char* model, const char* settings) {
    return Tokenizer(PatchedModel(model, "tokenizer_config.json", settings).path());
  };
  const Tokenizer special = with(
      "gpt2",
      R"({"additional_special_tokens": ["<user>"], "pad_token": {"content": "<pad>"}, "eos_token": "<end>"})");
  EXPECT_EQ(special.encode("<user><pad><end>"), (Tokens{301, 300, 0}));
  const Tokenizer left = with("bert", R"({"truncation_side": "left"})");
  EXPECT_EQ(left.encode("a b the", {.max_length = 3}), left.encode("the"));
  EXPECT_TRUE(throws([&] { with("bert", R"({"do_lower_case": false})"); }, ErrorKind::unsupported,
                     {"do_lower_case"}));
  EXPECT_TRUE(throws([&] { with("gpt2", R"({"add_prefix_space": true})"); }, ErrorKind::unsupported,
                     {"add_prefix_space"}));
}

TEST(Tokenizer, StreamsWholeCharactersAndTheSpaceAfterAPrompt) {
  const Tokenizer bytes(tiny("gpt2"));
  const Tokens thread = bytes.encode("🧵");
  ASSERT_EQ(thread.size(), 4U);
  TextStream stream(bytes);
  for (int i = 0; i < 4; ++i) EXPECT_EQ(stream.put(thread[i]), i < 3 ? "" : "🧵");
  for (int i = 0; i < 3; ++i) EXPECT_EQ(stream.put(thread[i]), "");
  EXPECT_EQ(stream.finish(), "\uFFFD");

  const Tokenizer marks(tiny("llama"));
  EXPECT_EQ(TextStream(marks, marks.encode("pass")).put(marks.encode("the").at(0)), " the");
}

TEST(Tokenizer, RefusesByNameWhatItLacks) {
  const std::pair<const char*, const char*> features[] = {
      {R"({"model": {"type": "Unigram", "vocab": []}})", "Unigram"},
      {R"({"model": {"type": "BPE", "vocab": {}, "dropout": 0.1}})", "model.dropout"},
      {R"({"normalizer": {"type": "Sequence", "normalizers": [{"type": "Precompiled"}]}})",
       "normalizer.normalizers[0].type is \"Precompiled\""},
      {R"({"pre_tokenizer": {"type": "UnicodeScripts"}})", "UnicodeScripts"},
      {R"({"pre_tokenizer": {"type": "Split", "pattern": {"Regex": "[a&&b]"}}})", "pattern.Regex"},
      {R"({"post_processor": {"type": "Later"}})", "Later"},
      {R"({"decoder": {"type": "CTC"}})", "CTC"}};
  for (const auto& feature : features) {
    EXPECT_TRUE(throws([&] { patched("gpt2", json::parse(feature.first)); }, ErrorKind::unsupported,
                       {feature.second}));
  }
}

TEST(Tokenizer, RefusesDamagedFilesAndText) {
  const std::pair<std::string, const char*> files[] = {
      {"", "empty"},
      {"{\"model\": ", "not valid JSON"},
      {"{}", "model is missing"},
      {"[1]", "should be an object"},
      {"version https://git-lfs.github.com", "Git LFS"},
      {"<html>", "HTML"},
      {"\xff\xfe{", "UTF-16"},
      {std::string(100'000, '['), "nests more than"},
      {R"({"model": {"vocab": {"a": -1}}})", "model.vocab.a is -1"},
      {R"({"model": {"vocab": {"a": 0}, "merges": ["a b"]}})", "model.merges[0]"}};
  for (const auto& file : files) {
    EXPECT_TRUE(throws([&] { Tokenizer::from_json(file.first); }, ErrorKind::format,
                       {"tokenizer.json", file.second}));
  }
  EXPECT_TRUE(throws([] { Tokenizer(tiny("gpt2")).encode("caf\xe9"); }, ErrorKind::argument,
                     {"UTF-8", "offset 3"}));
}

}  // namespace
}  // namespace weft::test::tokenizer_test
