#include <weft/models/tokenizer.h>

#include <algorithm>
#include <random>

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

TEST(Tokenizer, TruncatesToTheEndsOfTheWholeEncoding) {
  std::mt19937 random(1);
  const json::Value all = read_json(tiny("tokenizers.json"));
  std::vector<std::string> texts = {all["texts"][2].as_string(), all["texts"][6].as_string(),
                                    std::string(3001, 'a'), ""};
  for (int i = 0; i < 1500; ++i) texts.back() += std::array{"a", "th", "e", "aa"}[random() % 4];
  for (const char* base : {"gpt2", "bert", "llama"}) {
    const Tokenizer right(tiny(base));
    const Tokenizer left = patched(base, json::parse(R"({"truncation": {"direction": "Left"}})"));
    for (const std::string& text : texts) {
      const Tokens whole = right.encode(text, {.add_special_tokens = false});
      for (const std::int64_t limit : {0, 1, 2, 7, 128, 700}) {
        const std::int64_t kept = std::min<std::int64_t>(limit, std::ssize(whole));
        const EncodeOptions options = {.add_special_tokens = false, .max_length = limit};
        EXPECT_EQ(right.encode(text, options), Tokens(whole.begin(), whole.begin() + kept));
        EXPECT_EQ(left.encode(text, options), Tokens(whole.end() - kept, whole.end()));
      }
    }
  }
}

TEST(Tokenizer, StopsReadingOnceItHasEnoughTokens) {
  // The "?" would be an error, since the token for unknown characters is missing.
  for (const char* cut : {"null", R"({"type": "Punctuation"})"}) {
    const Tokenizer tokenizer = Tokenizer::from_json(
        R"({"model": {"vocab": {"!": 0, "!!": 1}, "merges": ["! !"], "unk_token": "none"},
            "pre_tokenizer": )" +
        std::string(cut) + "}");
    const std::string text = std::string(100'000, '!') + "?";
    EXPECT_EQ(tokenizer.encode(text, {.max_length = 16}), Tokens(16, cut[0] == 'n' ? 1 : 0));
    EXPECT_TRUE(throws([&] { tokenizer.encode(text); }, ErrorKind::format, {"unk_token"}));
  }
}

TEST(Tokenizer, MergesALongWordAsTheNaiveAlgorithmDoes) {
  std::mt19937 random(2);
  for (int round = 0; round < 8; ++round) {
    std::vector<std::string> tokens = {"a", "b"};
    std::vector<std::array<std::int64_t, 3>> merges;
    while (tokens.size() < 16) {
      const auto pick = [&] { return static_cast<std::int64_t>(random() % tokens.size()); };
      const std::array<std::int64_t, 3> merge = {pick(), pick(), std::ssize(tokens)};
      const std::string merged = tokens[merge[0]] + tokens[merge[1]];
      if (std::ranges::count(tokens, merged) > 0) continue;
      tokens.push_back(merged);
      merges.push_back(merge);
    }
    // In converted vocabularies, a merge may come before those that make its halves.
    if (round % 2 == 1) std::shuffle(merges.begin(), merges.end(), random);
    json::Object ids;
    json::Array pairs;
    for (std::int64_t id = 0; id < std::ssize(tokens); ++id) ids[tokens[id]] = json::Value(id);
    for (const auto& [left, right, merged] : merges)
      pairs.emplace_back(tokens[left] + ' ' + tokens[right]);
    const Tokenizer tokenizer =
        Tokenizer::from_json(R"({"model": {"vocab": )" + json::Value(ids).dump() +
                             R"(, "merges": )" + json::Value(pairs).dump() + "}}");

    std::string word;
    while (word.size() < 1200) word += tokens[random() % tokens.size()];
    Tokens naive;
    for (const char letter : word) naive.push_back(letter - 'a');
    for (std::size_t rank = 0; rank < merges.size();) {
      const auto& merge = merges[rank];
      const auto at = std::search(naive.begin(), naive.end(), merge.begin(), merge.begin() + 2);
      rank = at == naive.end() ? rank + 1 : 0;
      if (at != naive.end()) *naive.erase(at) = merge[2];
    }
    EXPECT_EQ(tokenizer.encode(word), naive);
    for (std::int64_t limit = 0; limit < std::ssize(naive); limit += 5) {
      ASSERT_EQ(tokenizer.encode(word, {.max_length = limit}),
                Tokens(naive.begin(), naive.begin() + limit));
    }
  }
}

TEST(Tokenizer, TakesTheLikeliestCutOfAUnigram) {
  const auto with = [](const std::string& options) {
    return Tokenizer::from_json(R"({"model": {"vocab": [["<unk>", 0], ["▁", -2], ["▁we", -3],
        ["▁wef", -6], ["ft", -3], ["▁loom", -9], ["▁lo", -4], ["om", -4], ["t", -5], ["s", -4],
        ["<0xC3>", 0], ["<0xA9>", 0]])" +
                                options + R"(},
        "pre_tokenizer": {"type": "Metaspace", "replacement": "▁"},
        "decoder": {"type": "Metaspace", "replacement": "▁"}})");
  };
  const Tokenizer plain = with(R"(, "unk_id": 0)");
  EXPECT_EQ(plain.encode("weft looms 织布t"), (Tokens{2, 4, 6, 7, 9, 1, 0, 8}));
  EXPECT_EQ(plain.encode("weft looms", {.max_length = 3}), (Tokens{2, 4, 6}));
  EXPECT_EQ(plain.decode({2, 4, 6, 7, 9}), "weft looms");
  EXPECT_EQ(plain.encode(std::string(5000, 's')).size(), 5001U);
  EXPECT_EQ(with(R"(, "unk_id": 0, "byte_fallback": true)").encode("ésé织"),
            (Tokens{1, 10, 11, 9, 0}));
  EXPECT_TRUE(throws([&] { with("").encode("é"); }, ErrorKind::format, {"é", "unk_id"}));
}

TEST(Tokenizer, AppliesSentencePiecesRules) {
  // Its rules turn "A" into "xy" and "e" with an acute accent into "é", and remove "\x01".
  const std::string rules = "AAQAAAAIAAAAAAAAAAAAAAEZAAAAAACAAgAAgAAAAAAAAAAAAwAAg" +
                            std::string(309, 'A') + "BBHQE" + std::string(187, 'A') + "BlhAE" +
                            std::string(161, 'A') + "gTkC" + std::string(358, 'A') + "DMNAM" +
                            std::string(283, 'A') + "B4eQDDqQA=";
  const Tokenizer tokenizer = patched("gpt2", json::parse(R"({"normalizer": {"type": "Precompiled",
      "precompiled_charsmap": ")" + rules + R"("}})"));
  EXPECT_EQ(tokenizer.decode(tokenizer.encode("bA\x01 e\u0301e")), "bxy \u00e9e");
  // A short cluster is replaced whole by the rule for its start, and a long one by its characters'.
  EXPECT_EQ(tokenizer.decode(tokenizer.encode("A\u0301 A\u0301\u0301\u0301")),
            "xy xy\u0301\u0301\u0301");
  const Tokenizer nmt = patched("gpt2", json::parse(R"({"normalizer": {"type": "Nmt"}})"));
  EXPECT_EQ(nmt.decode(nmt.encode("a\x01\tb\u200bc")), "a b c");
}

TEST(Tokenizer, StreamsInvalidBytesAsTheyCome) {
  const Tokenizer bytes(tiny("gpt2"));
  const Tokenizer marks(tiny("llama"));
  for (const Tokenizer& tokenizer : {bytes, marks}) {
    const Tokens spelled = tokenizer.encode("a\u0800");
    const std::int64_t lead = spelled[spelled.size() - 3];
    TextStream continuations(tokenizer);
    for (int i = 0; i < 10'000; ++i) ASSERT_EQ(continuations.put(spelled.back()), "\uFFFD");
    EXPECT_EQ(continuations.finish(), "");

    TextStream leads(tokenizer);
    std::string text = leads.put(lead);
    EXPECT_EQ(text, "");
    for (std::size_t given = 1; given < 10'000; ++given)
      ASSERT_GE((text += leads.put(lead)).size(), 3 * given);
    EXPECT_EQ(text + leads.finish(), tokenizer.decode(Tokens(10'000, lead)));

    TextStream written(tokenizer);
    text.clear();
    for (const std::int64_t token : tokenizer.encode("\uFFFD")) text += written.put(token);
    EXPECT_EQ(text, "\uFFFD");
  }

  std::mt19937 random(3);
  Tokens tokens(5000);
  for (std::int64_t& token : tokens) token = static_cast<std::int64_t>(random() % 310);
  TextStream stream(bytes);
  std::string text;
  for (const std::int64_t token : tokens) text += stream.put(token);
  EXPECT_EQ(text + stream.finish(), bytes.decode(tokens));
}

TEST(Tokenizer, StreamsThroughStepsThatFollowFuse) {
  const Tokenizer tokenizer = patched("llama", json::parse(R"({"decoder": {"type": "Sequence",
      "decoders": [{"type": "ByteFallback"}, {"type": "Fuse"},
      {"type": "Replace", "pattern": {"Regex": "\\A▁"}, "content": ""},
      {"type": "Replace", "pattern": {"String": "▁"}, "content": " "}]}})"));
  std::string text = "the";
  for (int i = 0; i < 200; ++i) text += " 织布 the";
  TextStream stream(tokenizer);
  std::string streamed;
  for (const std::int64_t token : tokenizer.encode(text)) streamed += stream.put(token);
  EXPECT_EQ(streamed, text);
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
      {R"({"model": {"type": "Later", "vocab": []}})", "model.type"},
      {R"({"model": {"type": "BPE", "vocab": {}, "dropout": 0.1}})", "model.dropout"},
      {R"({"normalizer": {"type": "Sequence", "normalizers": [{"type": "Later"}]}})",
       "normalizer.normalizers[0].type is \"Later\""},
      {R"({"pre_tokenizer": {"type": "UnicodeScripts"}})", "UnicodeScripts"},
      {R"({"pre_tokenizer": {"type": "Split", "pattern": {"Regex": "[a"}}})", "pattern.Regex"},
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
      {R"({"model": {"vocab": {"a": 0}, "merges": ["a b"]}})", "model.merges[0]"},
      {R"({"model": {"vocab": [["a"]]}})", "model.vocab[0]"},
      {R"({"model": {"vocab": [["a", 0]], "unk_id": 1}})", "model.unk_id"},
      {R"({"model": {"vocab": [["a", 0]]}, "truncation": {"direction": "Up"}})", "direction"},
      {R"({"model": {"vocab": [["a", 0]]},
          "normalizer": {"type": "Precompiled", "precompiled_charsmap": "CAAAAA=="}})",
       "cut off"}};
  for (const auto& file : files) {
    EXPECT_TRUE(throws([&] { Tokenizer::from_json(file.first); }, ErrorKind::format,
                       {"tokenizer.json", file.second}));
  }
  EXPECT_TRUE(throws([] { Tokenizer(tiny("gpt2")).encode("caf\xe9"); }, ErrorKind::argument,
                     {"UTF-8", "offset 3"}));
}

}  // namespace
}  // namespace weft::test::tokenizer_test
