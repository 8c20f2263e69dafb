// Folders without a tokenizer.json.

#include <weft/models/tokenizer.h>

#include <weft/os.h>

#include "models/expected_encodings.h"
#include "support/expect.h"

namespace weft::test::tokenizer_vocabularies_test {
namespace {

using namespace models;

std::string model_file(const std::string& name) {
  return os::read_file(tiny("vocabularies/" + name), 1 << 20);
}

/// Writes the vocabulary of a tiny model's tokenizer.json, or a .model file, as `file`.
void write_vocabulary(const ScratchFolder& folder, const std::string& file,
                      const std::string& source, const std::string& newline = "\n") {
  if (source.ends_with(".model")) {
    folder.write(file, model_file(source));
    return;
  }
  const json::Value model = read_json(tiny(source + "/tokenizer.json"))["model"];
  if (file == "vocab.txt") {
    std::map<std::int64_t, std::string> tokens;
    for (const auto& [token, id] : model["vocab"].as_object()) tokens[id.as_integer()] = token;
    std::string lines;
    for (const auto& entry : tokens) lines.append(entry.second).append(newline);
    folder.write(file, lines);
    return;
  }
  std::string lines = "#version: 0.2" + newline;
  for (const json::Value& merge : model["merges"].as_array()) {
    lines +=
        merge.is_string() ? merge.as_string() : merge[0].as_string() + ' ' + merge[1].as_string();
    lines += newline;
  }
  folder.write("vocab.json", model["vocab"].dump());
  folder.write("merges.txt", lines);
}

TEST(BareVocabularies, GetTheStagesOfTransformersClass) {
  const json::Value wanted = read_json(tiny("vocabularies/expected.json"));
  for (const json::Value& each : wanted["families"].as_array()) {
    SCOPED_TRACE(each["settings"].dump());
    const ScratchFolder folder;
    write_vocabulary(folder, each["file"].as_string(), each["source"].as_string());
    folder.write("tokenizer_config.json", each["settings"].dump());
    const Tokenizer tokenizer(folder.path());
    expect_encodings(tokenizer, wanted["texts"], each["texts"]);
    const Encoding pair = tokenizer.tokenize_pair("the loom", "a weft");
    EXPECT_EQ(pair.ids, integers_in(each["pair"]));
    EXPECT_EQ(pair.type_ids, integers_in(each["types"]));
  }
}

TEST(BareVocabularies, MayComeFromWindows) {
  for (const auto& [source, file, lines] : {std::tuple("bert", "vocab.txt", "vocab.txt"),
                                            std::tuple("gpt2", "vocab.json", "merges.txt")}) {
    const ScratchFolder folder;
    write_vocabulary(folder, file, source, "\r\n");
    folder.write(lines, "\xef\xbb\xbf" + folder.read(lines));
    const Tokenizer whole(tiny(source));
    const Tokenizer bare(folder.path());
    EXPECT_EQ(bare.encode("The wéaver's loom"), whole.encode("The wéaver's loom"));
    EXPECT_EQ(bare.id_to_token(0), whole.id_to_token(0));
  }
}

TEST(BareVocabularies, TakeTheirClassFromTheModelsType) {
  const ScratchFolder folder;
  write_vocabulary(folder, "spiece.model", "t5.model");
  folder.write("config.json", R"({"model_type": "t5"})");
  const Tokenizer t5(folder.path());
  EXPECT_EQ(t5.encode("<extra_id_0>"), (Tokens{t5.vocabulary_size() - 1, 1}));
  EXPECT_EQ(t5.decode(t5.encode("the  loom "), {.skip_special_tokens = true}), "the loom");

  // ALBERT's class lowers the case and has other special tokens, so guessing would go wrong.
  folder.write("config.json", R"({"model_type": "albert"})");
  EXPECT_TRUE(throws([&] { Tokenizer{folder.path()}; }, ErrorKind::io,
                     {"tokenizer.json", "save_pretrained"}));
}

TEST(BareVocabularies, NameTheirFaults) {
  const std::array<const char*, 3> faults[] = {
      {"vocab.txt", "[UNK]\ncaf\xe9\n", "line 2 is not UTF-8"},
      {"vocab.txt", "version https://git-lfs.github.com", "Git LFS"},
      {"vocab.txt", "<html>\n</html>", "HTML"},
      {"vocab.txt", "", "empty"},
      {"vocab.txt", "a\nb\n", "unk_token"},
      {"vocab.txt", "[UNK]\n", "cls_token"},
      {"merges.txt", "a a\na b\n", "merges[1]"},
      {"spiece.model", "version https://git-lfs.github.com", "Git LFS"},
      {"spiece.model", "IQ== 0\nIg== 1\n", "no SentencePiece model"}};
  for (const auto& [file, content, phrase] : faults) {
    const ScratchFolder folder;
    folder.write(file, content);
    if (file == std::string("merges.txt")) folder.write("vocab.json", R"({"a": 0, "aa": 1})");
    EXPECT_TRUE(throws([&] { Tokenizer{folder.path()}; }, ErrorKind::format, {file, phrase}));
  }
}

TEST(SentencePieceFiles, GiveSentencePiecesIdsWhenTheyStandAlone) {
  const json::Value wanted = read_json(tiny("vocabularies/expected.json"));
  for (const auto& [name, ids] : wanted["alone"].as_object()) {
    SCOPED_TRACE(name);
    const ScratchFolder folder;
    folder.write("mine.model", model_file(name));
    for (const Tokenizer& tokenizer :
         {Tokenizer::from_sentencepiece(model_file(name)), Tokenizer(folder.path())}) {
      for (std::size_t i = 0; i < ids.size(); ++i)
        EXPECT_EQ(tokenizer.encode(wanted["plain_texts"][i].as_string()), integers_in(ids[i]));
      EXPECT_EQ(tokenizer.decode(tokenizer.encode("the weft, row")), "the weft, row");
      EXPECT_EQ(tokenizer.named_tokens().at("eos_token"), "</s>");
    }
  }
}

TEST(SentencePieceFiles, AreRefusedWhereverTheyAreCutOff) {
  const std::string whole = model_file("bpe.model");
  for (std::size_t size = 0; size < whole.size(); size += size < 200 ? 1 : 13) {
    ASSERT_TRUE(throws([&] { Tokenizer::from_sentencepiece(whole.substr(0, size)); },
                       ErrorKind::format, {".model"}))
        << size;
  }
}

TEST(SentencePieceFiles, AreRefusedForWhatWeftLacks) {
  // A later trainer_spec is merged into the first. This one has the model_type for whole words.
  EXPECT_TRUE(
      throws([] { Tokenizer::from_sentencepiece(model_file("bpe.model") + "\x12\x02\x18\x03"); },
             ErrorKind::unsupported, {"model_type"}));
}

}  // namespace
}  // namespace weft::test::tokenizer_vocabularies_test
