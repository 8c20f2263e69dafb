#include <weft/models/tokenizer.h>

#include <algorithm>
#include <random>

#include "support/expect.h"
#include "support/gguf_vocabularies.h"
#include "support/scratch_folder.h"
#include "text/gguf/token_list.h"

namespace weft::test::gguf_vocabulary_test {
namespace {

using namespace models;
using Texts = std::vector<std::string>;

Tokenizer open(const gguf::Metadata& metadata) {
  const ScratchFolder folder;
  gguf::save(folder / "model.gguf", metadata, {});
  return Tokenizer(folder / "model.gguf");
}

Tokenizer open(const GgufVocabulary& vocabulary) { return open(vocabulary.metadata()); }

/// The text's tokens, with a space between them.
std::string cut(const Tokenizer& tokenizer, const std::string& text,
                const EncodeOptions& options = {.add_special_tokens = false}) {
  std::string joined;
  for (const std::int64_t id : tokenizer.encode(text, options))
    joined += (joined.empty() ? "" : " ") + tokenizer.id_to_token(id).value();
  return joined;
}

TEST(GgufTokenizer, CutsWordsAsItsPreTokenizersNameSays) {
  const std::pair<const char*, const char*> cuts[] = {
      {"gpt-2", "a bA b Ġ 1212 Ġ b b b"},
      {"smollm", "a bA b Ġ 1 2 1 2 Ġ b b b"},
      {"qwen2", "a bA b Ġ 1 2 1 2 Ġ b b b"},
      {"qwen35", "a bA b Ġ 1 2 1 2 Ġ b b b"},
      {"llama-bpe", "a bA b Ġ 12 1 2 Ġ b b b"},
      {"tekken", "ab A b Ġ 1 2 1 2 Ġ b b b"},
      {"gpt-4o", "ab A b Ġ 12 1 2 Ġ b b b"},
      {"deepseek-llm", "a bA b Ġ 1212 Ġ b b b"},
      {"deepseek-coder", "a bA b Ġ 1 2 1 2 Ġ b b b"},
      {"deepseek-v3", "a bA b Ġ 12 1 2 Ġ b b b"},
      {"falcon", "a bA b Ġ 12 1 2 Ġ b b b"},
      {"bloom", "a bA b Ġ 1212 Ġ b b b"},
      {"viking", "a bA b Ġ 1 2 1 2 Ġ b b b"},
      {"seed-coder", "a bA b Ġ 1 2 1 2 Ġ b b b"},
      {"bailingmoe", "a bA b Ġ 1 2 1 2 Ġ b b b"},
      {"", "a bA b Ġ 12 1 2 Ġ b b b"}};
  for (const auto& [name, wanted] : cuts)
    EXPECT_EQ(cut(open(byte_level_vocabulary(name)), "abAb 1212 bbb"), wanted) << name;
  EXPECT_EQ(cut(open(byte_level_vocabulary("llama-bpe")), "bbb 1", {}), "<s> bbb Ġ 1");
  EXPECT_EQ(cut(open(byte_level_vocabulary("dbrx")), "bbb 1", {}), "b b b Ġ 1");
  EXPECT_EQ(cut(open(byte_level_vocabulary("gpt-2")), "bbb 1", {}), "b b b Ġ1");
}

TEST(GgufTokenizer, FollowsTheFirstOfTwoMergesOfAPair) {
  EXPECT_EQ(cut(open(byte_level_vocabulary().set("merges", Texts{"a b", "b A", "a b"})), "abA"),
            "ab A");
}

TEST(GgufTokenizer, FindsAndDecodesAddedTokensAsTheyAreSpelled) {
  const Tokenizer tokenizer = open(byte_level_vocabulary());
  const std::string text = "<think>ü abé\n<|im_end|>";
  EXPECT_EQ(cut(tokenizer, text), "<think> ü Ġab Ã© Ċ <|im_end|>");
  EXPECT_EQ(tokenizer.decode(tokenizer.encode(text)), text);
  EXPECT_EQ(tokenizer.decode(tokenizer.encode(text), {.skip_special_tokens = true}),
            "<think>ü abé\n");
  EXPECT_EQ(tokenizer.vocabulary_size(), 26);
  EXPECT_EQ(tokenizer.decode({tokenizer.token_to_id("[PAD]").value(), 26}), "");
}

TEST(GgufTokenizer, AddsTheTokensThatTheFileAsksFor) {
  GgufVocabulary vocabulary = byte_level_vocabulary();
  vocabulary.set("eos_token_id", 1U).set("add_bos_token", true).set("add_eos_token", true);
  vocabulary.set("padding_token_id", 26U).set("unknown_token_id", UINT32_MAX);
  EXPECT_EQ(cut(open(vocabulary), "ab", {}), "<s> ab <|im_end|>");
  EXPECT_EQ(
      open(vocabulary).named_tokens(),
      (std::map<std::string, std::string>{{"bos_token", "<s>"}, {"eos_token", "<|im_end|>"}}));
  EXPECT_EQ(cut(open(sentence_piece_vocabulary()), "", {}), "<s>");
  EXPECT_EQ(cut(open(sentence_piece_vocabulary().set("add_bos_token", false)), "", {}), "");
  EXPECT_EQ(open(sentence_piece_vocabulary()).named_tokens().at("unk_token"), "<unk>");
}

TEST(GgufTokenizer, MergesSentencePiecesByScore) {
  const Tokenizer tokenizer = open(sentence_piece_vocabulary());
  EXPECT_EQ(cut(tokenizer, "abc ab"), "▁a bc ▁ab");
  EXPECT_EQ(cut(tokenizer, "c     c"), "▁ c ▁▁▁ ▁▁ c");
  EXPECT_EQ(cut(tokenizer, "cé\n??"), "▁ c <0xC3> <0xA9> <0x0A> <unk>");
  // Neither character is a token.
  EXPECT_EQ(cut(tokenizer, "织布织"), "▁ 织布 <unk>");

  const Tokens tokens = tokenizer.encode("ab é<think>", {.add_special_tokens = false});
  TextStream stream(tokenizer);
  Texts parts;
  for (const std::int64_t token : tokens) parts.push_back(stream.put(token));
  EXPECT_EQ(parts, (Texts{"ab", " ", "", "é", "<think>"}));
  EXPECT_EQ(tokenizer.decode(tokenizer.encode(" ab"), {.skip_special_tokens = true}), " ab");
}

TEST(GgufTokenizer, PutsASpaceBeforeTextAsTheFileSays) {
  const auto with = [](const char* key, const gguf::Value& value) {
    return cut(open(sentence_piece_vocabulary().set(key, value)), " c</s>c");
  };
  EXPECT_EQ(with("add_space_prefix", true), "▁▁ c </s> ▁ c");
  EXPECT_EQ(with("add_space_prefix", false), "▁ c </s> c");
  EXPECT_EQ(with("metaspace.prepend_scheme", std::string("always")), "▁ c </s> ▁ c");
  EXPECT_EQ(with("metaspace.prepend_scheme", std::string("first")), "▁ c </s> c");
  const Tokenizer bare = open(sentence_piece_vocabulary().set("add_space_prefix", false));
  EXPECT_EQ(bare.decode(bare.encode(" c"), {.skip_special_tokens = true}), " c");

  GgufVocabulary gemma = sentence_piece_vocabulary();
  gemma.settings["general.architecture"] = std::string("gemma3");
  EXPECT_EQ(cut(open(gemma), "c</s>c"), "c </s> c");

  GgufVocabulary phi3 = sentence_piece_vocabulary();
  phi3.settings["general.name"] = std::string("Phi-3 mini");
  EXPECT_EQ(cut(open(phi3), "</s>\n c<s>\n"), "</s> ▁ c <s> ▁ <0x0A>");
}

TEST(GgufTokenizer, MergesALongTextAsNaiveSentencePieceDoes) {
  std::mt19937 random(1);
  for (int round = 0; round < 4; ++round) {
    GgufVocabulary vocabulary;
    vocabulary.set("model", std::string("llama")).set("add_space_prefix", false).add({"a", "b"});
    Texts& tokens = vocabulary.tokens;
    while (tokens.size() < 16) {
      const std::string left = tokens[random() % tokens.size()];
      const std::string joined = left + tokens[random() % tokens.size()];
      if (std::ranges::count(tokens, joined) == 0) vocabulary.add({joined});
    }
    // Many are tied, and both signs occur.
    for (float& score : vocabulary.scores) score = static_cast<float>(random() % 5) - 2;
    std::string text;
    while (text.size() < 1100) text += tokens[random() % tokens.size()];

    Tokens naive;
    for (const char letter : text) naive.push_back(letter - 'a');
    std::array<std::array<std::int64_t, 16>, 16> merged = {};
    for (int i = 0; i < 256; ++i)
      merged[i / 16][i % 16] =
          std::ranges::find(tokens, tokens[i / 16] + tokens[i % 16]) - tokens.begin();
    while (true) {
      std::int64_t place = 0;
      std::int64_t best = 16;
      for (std::int64_t i = 1; i < std::ssize(naive); ++i) {
        const std::int64_t id = merged[naive[i - 1]][naive[i]];
        if (id < 16 && (best == 16 || vocabulary.scores[id] > vocabulary.scores[best])) {
          best = id;
          place = i - 1;
        }
      }
      if (best == 16) break;
      *naive.erase(naive.begin() + place) = best;
    }
    const Tokenizer tokenizer = open(vocabulary);
    EXPECT_EQ(tokenizer.encode(text, {.add_special_tokens = false}), naive);
    EXPECT_EQ(tokenizer.encode(text, {.add_special_tokens = false, .max_length = 9}),
              Tokens(naive.begin(), naive.begin() + 9));
  }
}

TEST(GgufTokenizer, MergesGemma4sLinesWhole) {
  const Tokenizer tokenizer = open(gemma4_vocabulary());
  const std::string text = "ab aé\n\n\na\n\n\n\n<turn|> a";
  EXPECT_EQ(cut(tokenizer, text, {}), "<bos> a b▁a <0xC3> <0xA9> \n\n\n a \n\n \n\n <turn|> ▁a");
  EXPECT_EQ(tokenizer.decode(tokenizer.encode(text)), "<bos>" + text);
}

TEST(GgufTokenizer, KeepsControlTokensOutOfPlainRanges) {
  const EncodeOptions plain = {.add_special_tokens = false, .plain_ranges = {{3, 13}}};
  // Merges would reach <s> in both, and with this name a whole word would too.
  EXPECT_EQ(cut(open(sentence_piece_vocabulary()), "<s><s><think>", plain), "<s> ▁ <s > <think>");
  EXPECT_EQ(cut(open(byte_level_vocabulary("bloom")), "<s><s><think>", plain), "<s> <s > <think>");
  GgufVocabulary word = byte_level_vocabulary("llama-bpe").add({"sab"}, GgufVocabulary::control);
  EXPECT_EQ(cut(open(word), "sabsab<think>", plain), "sab s ab <think>");
}

TEST(GgufTokenizer, TakesStartsOfTurnsAsSpecialWhateverTheirType) {
  GgufVocabulary vocabulary = sentence_piece_vocabulary();
  vocabulary.add({"<start_of_turn>"}).add({"<|im_start|>"}, GgufVocabulary::user_defined);
  const Tokenizer tokenizer = open(vocabulary);
  const std::string text = "<start_of_turn><|im_start|>";
  EXPECT_EQ(cut(tokenizer, text), "<start_of_turn> <|im_start|>");
  EXPECT_EQ(tokenizer.decode(tokenizer.encode(text), {.skip_special_tokens = true}), "");
}

TEST(GgufTokenizer, GivesItsChatTemplates) {
  GgufVocabulary vocabulary = gemma4_vocabulary();
  EXPECT_EQ(open(vocabulary).chat_template(), std::nullopt);
  vocabulary.settings["tokenizer.chat_template"] = std::string("first");
  vocabulary.settings["tokenizer.chat_template.tool_use"] = std::string("second");
  vocabulary.settings["tokenizer.chat_templates"] = Texts{"tool_use"};
  const Tokenizer tokenizer = open(vocabulary);
  EXPECT_EQ(tokenizer.chat_template(), "first");
  EXPECT_EQ(tokenizer.chat_template("tool_use"), "second");
  EXPECT_EQ(tokenizer.chat_template("rag"), std::nullopt);
  vocabulary.settings["tokenizer.chat_template"] = 7;
  const Tokenizer damaged = open(vocabulary);
  EXPECT_TRUE(throws([&] { damaged.chat_template(); }, ErrorKind::format, {"chat_template is 7"}));
}

TEST(GgufTokenizer, KnowsWhichTokensEndAGeneration) {
  const auto read = [](const GgufVocabulary& vocabulary) {
    return read_generation_tokens(GgufSettings(
        std::make_shared<const gguf::Header>(gguf::Header{vocabulary.metadata(), {}}), "x.gguf"));
  };
  GgufVocabulary vocabulary = byte_level_vocabulary();
  vocabulary.add({"</s>", "<|eot_id|>"}, GgufVocabulary::user_defined);
  EXPECT_EQ(read(vocabulary).stops, (Tokens{1, 27}));
  EXPECT_EQ(open(vocabulary).decode({26, 27}, {.skip_special_tokens = true}), "</s>");
  vocabulary.set("eos_token_id", 1U).set("eot_token_id", 9U).set("eom_token_id", 8U);
  EXPECT_EQ(read(vocabulary).stops, (Tokens{1, 8, 9, 27}));
  EXPECT_EQ(read(vocabulary).start, 0);
  EXPECT_EQ(read(sentence_piece_vocabulary()).stops, Tokens{2});
  EXPECT_EQ(read(sentence_piece_vocabulary()).start, 1);
  EXPECT_EQ(read({}).start, std::nullopt);
}

TEST(GgufTokenizer, RefusesByNameWhatItLacks) {
  EXPECT_TRUE(throws([] { open(byte_level_vocabulary("later")); }, ErrorKind::unsupported,
                     {"model.gguf", "tokenizer.ggml.pre is \"later\""}));
  EXPECT_TRUE(throws([] { open(gemma4_vocabulary().set("model", std::string("rwkv"))); },
                     ErrorKind::unsupported, {"tokenizer.ggml.model is \"rwkv\""}));
}

TEST(GgufTokenizer, RefusesDamagedVocabularies) {
  const auto bytes = [] { return byte_level_vocabulary(); };
  const auto pieces = sentence_piece_vocabulary;
  const std::pair<GgufVocabulary, const char*> faults[] = {
      {{}, "model is missing"},
      {GgufVocabulary().set("model", std::string("llama")), "no vocabulary"},
      {bytes().set("tokens", 3), "list of texts"},
      {bytes().set("token_type", std::vector<std::int32_t>{1}), "1 items for 26 tokens"},
      {bytes().add({"x"}, 7), "from 0 to 6"},
      {bytes().add({"ab"}), "tokens[16] is \"ab\", which is in the list twice"},
      {bytes().add({"\xc3"}), "not UTF-8"},
      {bytes().add({std::string(1025, 'x')}, GgufVocabulary::control), "longer than 1024"},
      {bytes().set("merges", Texts{"a b", "ab"}), "merges[1] is \"ab\""},
      {bytes().set("merges", Texts{"b a"}), "not in the vocabulary"},
      {bytes().set("eos_token_id", 26U), "only 26 tokens"},
      {bytes().set("add_eos_token", true), "eos_token_id is missing"},
      {pieces().set("model", std::string("gpt2")), "merges is missing"},
      {pieces().set("scores", std::vector<float>(2)), "2 items for 22 tokens"},
      {pieces().add({"<0xZZ>"}, GgufVocabulary::byte), "<0xZZ>"}};
  for (const auto& fault : faults)
    EXPECT_TRUE(
        throws([&] { open(fault.first); }, ErrorKind::format, {"model.gguf", fault.second}));

  GgufVocabulary bare;
  bare.set("model", std::string("llama")).add({"▁", "", ""});
  EXPECT_TRUE(throws([&] { open(bare).encode("é"); }, ErrorKind::format, {"no token for 'é'"}));
}

}  // namespace
}  // namespace weft::test::gguf_vocabulary_test
