// EncodeOptions::plain_ranges.

#include <weft/models/tokenizer.h>

#include <algorithm>
#include <random>

#include "support/expect.h"
#include "support/tiny_models.h"

namespace weft::test::tokenizer_plain_test {
namespace {

using namespace models;
using Ranges = std::vector<std::pair<std::size_t, std::size_t>>;

Tokens encode(const Tokenizer& tokenizer, const std::string& text, const Ranges& ranges) {
  return tokenizer.encode(text, {.add_special_tokens = false, .plain_ranges = ranges});
}

Tokenizer patched(const std::string& base, const std::string& patch) {
  return Tokenizer::from_json(patched_json(tiny(base + "/tokenizer.json"), json::parse(patch)));
}

TEST(PlainRanges, HideOnlyTheSpecialTokensThatOverlapThem) {
  const Tokenizer tokenizer = patched("gpt2", R"({"added_tokens": [
      {"id": 0, "content": "<end>", "special": true}, {"id": 300, "content": "<think>"},
      {"id": 301, "content": "a<e", "special": true}]})");
  const Tokens spelled = patched("gpt2", R"({"added_tokens": []})").encode("<end>");
  for (const Ranges& ranges :
       {Ranges{{5, 10}}, Ranges{{5, 6}}, Ranges{{9, 10}}, Ranges{{6, 7}, {7, 8}}}) {
    Tokens wanted = {0, 0};
    wanted.insert(wanted.begin() + 1, spelled.begin(), spelled.end());
    EXPECT_EQ(encode(tokenizer, "<end><end><end>", ranges), wanted);
  }
  EXPECT_EQ(encode(tokenizer, "<end>", {{2, 2}}), Tokens{0});
  EXPECT_EQ(encode(tokenizer, "<think>", {{0, 7}}), Tokens{300});
  // The token that would start in the range does not hide the one after it.
  EXPECT_EQ(encode(tokenizer, "a<end>", {{0, 1}}), (Tokens{tokenizer.encode("a")[0], 0}));
}

TEST(PlainRanges, HideTurnMarkersThatAreNotSpecial) {
  const Tokenizer without = patched("gpt2", R"({"added_tokens": []})");
  for (const std::string marker : {"<|USER_TOKEN|>", "<｜User｜>"}) {
    for (const char* normalized : {"true", "false"}) {
      const Tokenizer tokenizer =
          patched("gpt2", R"({"added_tokens": [{"id": 300, "special": false, "content": ")" +
                              marker + R"(", "normalized": )" + normalized + "}]}");
      Tokens wanted = without.encode(marker);
      wanted.insert(wanted.begin(), 300);
      EXPECT_EQ(encode(tokenizer, marker + marker, {{marker.size(), 2 * marker.size()}}), wanted);
      EXPECT_EQ(tokenizer.decode({300}, {.skip_special_tokens = true}), marker);
    }
  }
}

TEST(PlainRanges, KeepEachSubwordModelFromSpecialTokens) {
  const std::string start = R"({"added_tokens": [{"id": 2, "content": "ab", "special": true}],
      "normalizer": {"type": "Lowercase"}, "model": )";
  for (const char* model :
       {R"({"vocab": {"a": 0, "b": 1, "ab": 2}, "merges": ["a b"]})",
        R"({"vocab": {"a": 0, "b": 1, "ab": 2}, "merges": [], "ignore_merges": true})",
        R"({"vocab": {"a": 0, "##b": 1, "ab": 2, "[UNK]": 3}})",
        R"({"vocab": [["a", -2], ["b", -2], ["ab", -1]]})"}) {
    const Tokenizer tokenizer = Tokenizer::from_json(start + model + "}");
    EXPECT_EQ(encode(tokenizer, "ababABabAB", {{0, 2}, {4, 6}}), (Tokens{0, 1, 2, 0, 1, 2, 2}))
        << model;
  }
  const Tokenizer unigram =
      Tokenizer::from_json(start + R"({"vocab": [["?", 0], ["c", 0], ["ab", 0]], "unk_id": 0}})");
  EXPECT_EQ(encode(unigram, "ab", {{0, 2}}), Tokens{0});
  const Tokenizer single =
      Tokenizer::from_json(R"({"added_tokens": [{"id": 0, "content": "a", "special": true}],
      "model": {"vocab": {"a": 0, "<0x61>": 1}, "merges": [], "byte_fallback": true}})");
  EXPECT_EQ(encode(single, "aa", {{0, 1}}), (Tokens{1, 0}));
}

TEST(PlainRanges, FollowTheTextThroughANormalizer) {
  const std::string pieces[] = {"<end>",
                                "<END>",
                                "＜end>",
                                "<e",
                                "nd>",
                                "é",
                                "e",
                                "\u0301",
                                "ﬃ",
                                "织",
                                "\n",
                                " ",
                                std::string(100, ' ')};
  std::mt19937 random(1);
  for (const char* normalizer :
       {R"({"type": "NFKC"})", R"({"type": "BertNormalizer"})",
        R"({"type": "Strip", "strip_left": true, "strip_right": true})",
        R"({"type": "Replace", "pattern": {"Regex": " +"}, "content": "▁"})"}) {
    const std::string stage = std::string(R"({"normalizer": )") + normalizer;
    const Tokenizer tokenizer = patched("gpt2", stage + R"(, "added_tokens": [
        {"id": 0, "content": "<end>", "special": true, "normalized": true}]})");
    const Tokenizer without = patched("gpt2", stage + R"(, "added_tokens": []})");
    for (int round = 0; round < 40; ++round) {
      // Messages, each with the real token after it.
      std::string text;
      Ranges ranges;
      for (int message = 0; message < 4; ++message) {
        const std::size_t begin = text.size();
        for (std::size_t count = random() % 5; count > 0; --count)
          text += pieces[random() % std::size(pieces)];
        ranges.emplace_back(begin, text.size());
        text += "<end>";
      }
      const Tokens tokens = encode(tokenizer, text, ranges);
      ASSERT_EQ(std::ranges::count(tokens, 0), 4) << normalizer << text;
      // What comes before the last real token shows that the right ones were found.
      const auto last = std::find(tokens.rbegin() + 1, tokens.rend(), 0).base();
      const std::string ending = text.substr(ranges[3].first - 5);
      EXPECT_EQ("<end>" + tokenizer.decode(Tokens(last, tokens.end())),
                without.decode(without.encode(ending)));
    }
  }
  const Tokenizer prefixed = patched("llama", R"({"pre_tokenizer": null,
      "normalizer": {"type": "Sequence", "normalizers": [{"type": "Prepend", "prepend": "▁"},
        {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}]},
      "added_tokens": [{"id": 1, "content": "<s>", "special": true, "normalized": true}]})");
  const Tokens tokens = encode(prefixed, "<s> a <s> <s>", {{3, 9}});
  EXPECT_EQ(std::ranges::count(tokens, 1), 2);
  EXPECT_EQ(tokens.front() + tokens.back(), 2);
}

TEST(PlainRanges, ChangeNothingInTextWithoutSpecialTokens) {
  std::mt19937 random(2);
  const std::string text = "The wea\u0301ver's 1234  looms\n\n织布 e\u0301 aaaaaaaa.";
  for (const Tokenizer& tokenizer : {Tokenizer(tiny("bert")), Tokenizer(tiny("llama")),
                                     patched("gpt2", R"({"normalizer": {"type": "NFC"}})")}) {
    for (int round = 0; round < 20; ++round) {
      Ranges ranges;
      for (std::size_t begin = 0, end = 1; end < text.size(); ++end) {
        if ((text[end] & 0xC0) == 0x80 || random() % 3 > 0) continue;
        if (random() % 2 == 0) ranges.emplace_back(begin, end);
        begin = end;
      }
      EXPECT_EQ(encode(tokenizer, text, ranges), encode(tokenizer, text, {}));
    }
  }
}

TEST(PlainRanges, MustBeInOrderAndWithinTheText) {
  const Tokenizer tokenizer(tiny("gpt2"));
  const std::pair<Ranges, const char*> faults[] = {{{{2, 1}}, "ends before it begins"},
                                                   {{{0, 6}}, "5 bytes"},
                                                   {{{0, 2}, {1, 3}}, "plain_ranges[1]"},
                                                   {{{0, 4}}, "cuts a character"}};
  for (const auto& fault : faults)
    EXPECT_TRUE(throws([&] { encode(tokenizer, "café", fault.first); }, ErrorKind::argument,
                       {fault.second}));
}

}  // namespace
}  // namespace weft::test::tokenizer_plain_test
