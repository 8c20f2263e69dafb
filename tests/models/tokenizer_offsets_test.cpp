// Offsets, pairs, windows, batches and padding.

#include <weft/models/tokenizer.h>

#include <random>

#include "models/expected_encodings.h"
#include "support/expect.h"

namespace weft::test::tokenizer_offsets_test {
namespace {

using namespace models;
using Ranges = std::vector<TextRange>;

/// Its tokens are the digits, with their values as ids. 10 starts a text, 11 ends one, and 12 pads.
Tokenizer digits(const std::string& settings = "") {
  const ScratchFolder folder;
  folder.write("vocab.txt", "0\n1\n2\n3\n4\n5\n6\n7\n8\n9\n[CLS]\n[SEP]\n[PAD]\n[UNK]\n");
  folder.write("tokenizer_config.json", '{' + settings + '}');
  return Tokenizer(folder.path());
}

TEST(TokenOffsets, AreHuggingFacesAfterEachKindOfStage) {
  const json::Value cases = read_json(tiny("tokenizers.json"))["cases"];
  const json::Value wanted = read_json(tiny("vocabularies/expected.json"));
  ASSERT_EQ(cases.size(), wanted["stages"].size());
  for (std::size_t i = 0; i < cases.size(); ++i) {
    SCOPED_TRACE(cases[i]["base"].dump() + cases[i]["patch"].dump());
    const std::string base = tiny(cases[i]["base"].as_string() + "/tokenizer.json");
    expect_encodings(Tokenizer::from_json(patched_json(base, cases[i]["patch"])), wanted["texts"],
                     wanted["stages"][i]);
  }
}

TEST(TokenOffsets, CountTheBytesOfTheTextAsItWasGiven) {
  const Encoding encoding = digits().tokenize("\u00a01\u200b 织2\u0301");
  EXPECT_EQ(encoding.ids, (Tokens{10, 1, 13, 2, 11}));
  EXPECT_EQ(encoding.offsets, (Ranges{{0, 0}, {2, 3}, {7, 10}, {10, 11}, {0, 0}}));
  EXPECT_EQ(encoding.word_ids, (Tokens{-1, 0, 1, 2, -1}));
}

TEST(TokenOffsets, OfByteLevelTokensCoverAnyTextInOrder) {
  const Tokenizer tokenizer(tiny("gpt2"));
  const std::array pieces = {"the", " ", "é", "织", "🧵", "\n", "<end>", "'s", "12"};
  std::mt19937 random(1);
  for (int round = 0; round < 200; ++round) {
    std::string text;
    for (std::size_t count = random() % 12; count > 0; --count)
      text += pieces[random() % pieces.size()];
    const Encoding encoding = tokenizer.tokenize(text);
    ASSERT_EQ(encoding.ids, tokenizer.encode(text));
    std::size_t covered = 0;
    for (const auto& [begin, end] : encoding.offsets) {
      ASSERT_TRUE(begin <= covered && covered <= end && begin < end) << text;
      ASSERT_TRUE(json::try_quote(text.substr(begin, end - begin))) << text;
      covered = end;
    }
    ASSERT_EQ(covered, text.size());
  }
}

TEST(TokenPairs, HaveTypesAndOffsetsIntoEachText) {
  const Encoding pair = digits().tokenize_pair("1 2", " 3");
  EXPECT_EQ(pair.ids, (Tokens{10, 1, 2, 11, 3, 11}));
  EXPECT_EQ(pair.type_ids, (Tokens{0, 0, 0, 0, 1, 1}));
  EXPECT_EQ(pair.sequence_ids, (Tokens{-1, 0, 0, -1, 1, -1}));
  EXPECT_EQ(pair.offsets[4], TextRange(1, 2));
  EXPECT_FALSE(pair.is_truncated);
  EXPECT_EQ(digits().tokenize_pair("1", "2", {.add_special_tokens = false}).type_ids,
            (Tokens{0, 1}));
}

TEST(TokenPairs, LoseTokensFromTheLongerTextFirst) {
  const auto kept = [tokenizer = digits()](const char* first, const char* second,
                                           Truncation truncation = Truncation::longest_first) {
    return tokenizer.tokenize_pair(first, second, {.max_length = 8, .truncation = truncation}).ids;
  };
  EXPECT_EQ(kept("1 2 3 4 5 6", "7"), (Tokens{10, 1, 2, 3, 4, 11, 7, 11}));
  EXPECT_EQ(kept("1 2 3 4", "5 6 7"), (Tokens{10, 1, 2, 3, 11, 5, 6, 11}));
  EXPECT_EQ(kept("1 2 3", "4 5 6"), (Tokens{10, 1, 2, 11, 4, 5, 6, 11}));
  EXPECT_EQ(kept("1 2 3 4", "5 6", Truncation::only_second), (Tokens{10, 1, 2, 3, 4, 11, 5, 11}));
  EXPECT_EQ(kept("1 2", "3 4 5 6", Truncation::only_first), (Tokens{10, 1, 11, 3, 4, 5, 6, 11}));
  EXPECT_TRUE(throws([&] { kept("1 2 3 4 5", "6", Truncation::only_second); }, ErrorKind::argument,
                     {"first text", "5 tokens"}));
}

TEST(TokenPairs, NeedATemplateThatHoldsBoth) {
  const Tokenizer tokenizer = Tokenizer::from_json(R"({"model": {"vocab": [["a", 0]]},
      "post_processor": {"type": "TemplateProcessing", "single": [{"Sequence": {"id": "A"}}]}})");
  EXPECT_TRUE(throws([&] { tokenizer.tokenize_pair("a", "a"); }, ErrorKind::unsupported, {"pair"}));
}

TEST(TokenWindows, OverlapByTheStride) {
  const auto windows = [](const Encoding& first) {
    std::vector<Tokens> all = {first.ids};
    for (const Encoding& next : first.overflowing) all.push_back(next.ids);
    return all;
  };
  const EncodeOptions options = {.add_special_tokens = false, .max_length = 3, .stride = 1};
  const Encoding right = digits().tokenize("1 2 3 4 5 6", options);
  EXPECT_EQ(windows(right), (std::vector<Tokens>{{1, 2, 3}, {3, 4, 5}, {5, 6}}));
  EXPECT_TRUE(right.is_truncated);
  EXPECT_EQ(right.overflowing[1].offsets, (Ranges{{8, 9}, {10, 11}}));
  EXPECT_EQ(windows(digits(R"("truncation_side": "left")").tokenize("1 2 3 4 5 6", options)),
            (std::vector<Tokens>{{4, 5, 6}, {2, 3, 4}, {1, 2}}));
  EXPECT_EQ(windows(digits().tokenize_pair("9", "1 2 3", options)),
            (std::vector<Tokens>{{9, 1, 2}, {9, 2, 3}}));

  EXPECT_TRUE(throws([] { digits().tokenize("1 2 3 4", {.max_length = 5, .stride = 3}); },
                     ErrorKind::argument, {"stride is 3"}));
  EXPECT_TRUE(throws([&] { digits().tokenize_pair("1 2 3", "1 2 3", options); },
                     ErrorKind::argument, {"only_second"}));
}

TEST(TokenWindows, AreTruncatedOnlyIfATokenIsLost) {
  for (const char* side : {"", R"("truncation_side": "left")"}) {
    EXPECT_FALSE(digits(side).tokenize("1 2  ", {.max_length = 4}).is_truncated);
    EXPECT_TRUE(digits(side).tokenize("1 2 3", {.max_length = 4}).is_truncated);
  }
  EXPECT_EQ(digits(R"("truncation_side": "left")")
                .tokenize("1 2 3 4 5 6 7 8 9", {.add_special_tokens = false, .max_length = 1})
                .offsets,
            (Ranges{{16, 17}}));
}

TEST(TokenBatches, KeepTheOrderOfTheirTextsAndNameABadOne) {
  const Tokenizer tokenizer = digits();
  std::vector<std::string> texts;
  std::vector<Tokens> wanted;
  for (std::int64_t i = 0; i < 100; ++i) {
    texts.push_back(std::to_string(i / 10) + ' ' + std::to_string(i % 10));
    wanted.push_back({10, i / 10, i % 10, 11});
  }
  EXPECT_EQ(tokenizer.encode_batch(texts), wanted);
  EXPECT_EQ(tokenizer.tokenize_batch(texts)[73].ids, wanted[73]);
  EXPECT_TRUE(tokenizer.tokenize_batch({}).empty());
  texts[41] = texts[90] = "\xff";
  EXPECT_TRUE(
      throws([&] { tokenizer.encode_batch(texts); }, ErrorKind::argument, {"texts[41]", "UTF-8"}));
  EXPECT_TRUE(throws([&] { tokenizer.tokenize_pairs({{"", ""}, {"", "\xff"}}); },
                     ErrorKind::argument, {"pairs[1]", "second text"}));
}

TEST(TokenPadding, FillsTheChosenSide) {
  const auto values = [](const Tensor& x) { return x.to_vector<std::int64_t>(); };
  const Tokenizer tokenizer = digits();
  const std::vector<Encoding> rows = {tokenizer.tokenize_pair("1", "2"), tokenizer.tokenize("3")};
  const PaddedBatch batch = tokenizer.pad(rows);
  EXPECT_EQ(batch.input_ids.shape(), (Shape{2, 5}));
  EXPECT_EQ(values(batch.input_ids), (Tokens{10, 1, 11, 2, 11, 10, 3, 11, 12, 12}));
  EXPECT_EQ(values(batch.token_type_ids), (Tokens{0, 0, 0, 1, 1, 0, 0, 0, 0, 0}));
  EXPECT_EQ(values(batch.attention_mask), (Tokens{1, 1, 1, 1, 1, 1, 1, 1, 0, 0}));
  const Tokenizer left = digits(R"("padding_side": "left")");
  EXPECT_EQ(values(left.pad({rows[1]}, {.multiple_of = 4, .pad_id = 0}).input_ids),
            (Tokens{0, 10, 3, 11}));
  EXPECT_EQ(tokenizer.pad({}).input_ids.shape(), (Shape{0, 0}));

  EXPECT_TRUE(throws([&] { tokenizer.pad(rows, {.length = 4}); }, ErrorKind::argument,
                     {"encodings[0]", "max_length"}));
  EXPECT_TRUE(throws([&] { tokenizer.pad(rows, {.multiple_of = 0}); }, ErrorKind::argument,
                     {"multiple_of"}));
  EXPECT_TRUE(throws([&] { Tokenizer(tiny("gpt2")).pad(rows); }, ErrorKind::argument, {"pad_id"}));
}

TEST(TokenizerLength, IsNoneWhereTransformersWritesAHugeOne) {
  EXPECT_EQ(digits(R"("model_max_length": 512)").model_max_length(), 512);
  EXPECT_EQ(digits(R"("model_max_length": 1000000000000000019884624838656)").model_max_length(),
            std::nullopt);
}

}  // namespace
}  // namespace weft::test::tokenizer_offsets_test
