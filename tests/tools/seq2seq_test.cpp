// weft generate with T5 and in bulk, weft transcribe, and the example that adds an architecture.

#include <algorithm>
#include <cmath>
#include <sstream>

#include <weft/models.h>

#include "support/run_program.h"
#include "support/tiny_models.h"
#include "tools/refusal.h"

namespace weft::test::seq2seq_test {
namespace {

using namespace models;

/// Two seconds of a rising tone, as a mono WAV file of 8 bits at 8 kHz.
std::string rising_tone() {
  using namespace std::string_literals;
  std::string bytes =
      "RIFF\xa4\x3e\0\0WAVEfmt \x10\0\0\0\1\0\1\0\x40\x1f\0\0\x40\x1f\0\0\1\0\x08\0data\x80\x3e\0\0"s;
  for (int i = 0; i < 16000; ++i)
    bytes += static_cast<char>(128 + std::lround(60 * std::sin(5e-5 * i * i)));
  return bytes;
}

std::vector<json::Value> objects_in(const std::string& output) {
  std::istringstream lines(output);
  std::vector<json::Value> objects;
  for (std::string line; std::getline(lines, line);) objects.push_back(json::parse(line));
  return objects;
}

class Seq2SeqCommands : public testing::Test {
 public:
  Seq2SeqCommands() {
    std::filesystem::create_directory_symlink(tiny("seq2seq"), folder / "tiny");
    folder.write("tön.wav", rising_tone());
  }

  Outcome weft(const std::string& arguments) const {
    return run_program(folder, "HF_HUB_OFFLINE=1 HF_HOME=none", WEFT_PROGRAM, arguments);
  }

  Transcript heard(const TranscribeOptions& options = {}) const {
    return Transcriber(tiny("seq2seq/whisper")).transcribe(open_audio(folder / "tön.wav"), options);
  }

  ScratchFolder folder;
};

TEST_F(Seq2SeqCommands, GenerateSearchesWithBeams) {
  const TextToText model(tiny("seq2seq/flan"));
  const TokenSearchOptions search = {
      .beams = 3, .length_penalty = 2, .min_tokens = 6, .no_repeat_ngram_size = 2};
  EXPECT_EQ(weft("generate tiny/flan 'abc de' --beams 3 --length-penalty 2 --min-tokens 6 "
                 "--no-repeat-ngram-size 2 --max-tokens 9")
                .output,
            model.generate("abc de", {.max_tokens = 9, .search = search}) + '\n');
  expect_refusal(weft("generate tiny/flan --input tön.wav --beams 0"), "1 to 256 beams");
  expect_refusal(weft("generate tiny/flan"), "PROMPT");
  expect_refusal(weft("generate tiny/whisper a"), "weft transcribe");
}

TEST_F(Seq2SeqCommands, GenerateLosesOnlyTheBadLines) {
  const TextToText model(tiny("seq2seq/bart"));
  folder.write("lines", "abc\n" + std::string(99, 'a') + "\n\xff\n\nfed\n");
  const Outcome outcome = weft("generate tiny/bart --input lines");
  EXPECT_EQ(outcome.status, 1);
  EXPECT_EQ(outcome.output, model.generate("abc") + "\n\n\n\n" + model.generate("fed") + '\n');
  EXPECT_TRUE(outcome.errors.starts_with("weft: line 2: the text has more")) << outcome.errors;

  const std::vector<json::Value> objects =
      objects_in(weft("generate tiny/bart --input - --json --truncate <lines").output);
  ASSERT_EQ(objects.size(), 4);
  EXPECT_EQ(objects[1]["text"].as_string(),
            model.generate(std::string(99, 'a'), {.truncate = true}));
  EXPECT_EQ(objects[1]["finish_reason"].as_string(), "stop_token");
  EXPECT_NE(objects[2]["error"].as_string().find("UTF-8"), std::string::npos);
}

TEST_F(Seq2SeqCommands, GenerateContinuesEachLineWithADecoder) {
  const Tokenizer tokenizer(tiny("gpt2"));
  const Decoder decoder(tiny("gpt2"));
  folder.write("lines", "the loom\nx\n");
  const std::vector<json::Value> objects =
      objects_in(weft("generate tiny/../gpt2 --input lines --json --max-tokens 5").output);
  ASSERT_EQ(objects.size(), 2);
  for (const json::Value& object : objects) {
    const Tokens prompt = tokenizer.encode(object["prompt"].as_string());
    EXPECT_EQ(object["text"].as_string(),
              decoder.complete(prompt, {.max_tokens = 5, .tokenizer = tokenizer}).text);
  }
}

TEST_F(Seq2SeqCommands, TranscribePrintsTextPhrasesOrSubtitles) {
  const Transcript transcript = heard();
  ASSERT_FALSE(transcript.segments.empty());
  EXPECT_EQ(weft("transcribe tiny/whisper - <tön.wav").output, transcript.text + '\n');
  EXPECT_EQ(weft("transcribe tiny/whisper tön.wav --format vtt").output,
            subtitles(transcript.segments, SubtitleFormat::vtt));
  const std::string phrases = weft("transcribe tiny/whisper tön.wav --timestamps").output;
  EXPECT_EQ(std::ranges::count(phrases, '\n'), std::ssize(transcript.segments));
  EXPECT_TRUE(phrases.ends_with('\t' + transcript.segments.back().text + '\n')) << phrases;
  EXPECT_EQ(weft("transcribe tiny/whisper tön.wav --language fr --translate --beams 2 --prompt ab")
                .output,
            heard({.language = "fr", .translate = true, .beams = 2, .prompt = "ab"}).text + '\n');
}

TEST_F(Seq2SeqCommands, TranscribeGoesOnAfterAFileThatItCannotRead) {
  const Outcome outcome = weft("transcribe tiny/whisper none.wav tön.wav --json --quantize q8_0");
  EXPECT_EQ(outcome.status, 1);
  const std::vector<json::Value> objects = objects_in(outcome.output);
  ASSERT_EQ(objects.size(), 2);
  EXPECT_NE(objects[0]["error"].as_string().find("none.wav"), std::string::npos);
  EXPECT_EQ(objects[1]["language"].as_string(), heard().language);
  EXPECT_EQ(objects[1]["duration"].as_double(), 2);
  expect_refusal(weft("transcribe tiny/whisper a.wav b.wav --language xx"), "de, en, fr");
  expect_refusal(weft("transcribe tiny/whisper a.wav b.wav --format srt"), "one FILE");
  expect_refusal(weft("transcribe tiny/t5 tön.wav"), "weft generate");
}

TEST_F(Seq2SeqCommands, AnArchitectureFromOutsideWritesTheTextsOfTransformers) {
  const json::Value wanted = read_json(tiny("seq2seq/opt.json"));
  const auto written = [&](const std::string& beams) {
    const std::string arguments = "tiny/opt '" + wanted["prompt"].as_string() + "' " + beams;
    return run_program(folder, "", WEFT_OWN_ARCHITECTURE, arguments).output;
  };
  EXPECT_EQ(written(""), wanted["greedy"].as_string() + '\n');
  EXPECT_EQ(written("3"), wanted["beams"].as_string() + '\n');
}

}  // namespace
}  // namespace weft::test::seq2seq_test
