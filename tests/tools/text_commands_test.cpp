// The weft program's commands for texts, and how they read and report in bulk.

#include <algorithm>
#include <sstream>

#include <weft/models.h>
#include <weft/nn/quantize.h>
#include <weft/ops.h>

#include "support/expect.h"
#include "support/run_program.h"
#include "support/tiny_models.h"
#include "tools/refusal.h"

namespace weft::test::text_commands_test {
namespace {

using namespace models;
using Lines = std::vector<std::string>;

Lines lines_of(const std::string& text) {
  Lines lines;
  std::istringstream stream(text);
  for (std::string line; std::getline(stream, line);) lines.push_back(line);
  return lines;
}

Tensor row_in(const json::Value& numbers) {
  std::vector<float> row;
  row.reserve(numbers.size());
  for (const json::Value& each : numbers.as_array())
    row.push_back(static_cast<float>(each.as_double()));
  return tensor(row);
}

/// Checks that a line is a score to four places, two spaces and a text.
void expect_scored(const std::string& line, double score, const std::string& text) {
  EXPECT_NEAR(std::stod(line), score, 1e-4) << line;
  EXPECT_EQ(line.substr(line.find(' ')), "  " + text);
}

class TextCommands : public testing::Test {
 public:
  TextCommands() {
    std::filesystem::create_directory_symlink(bert, folder / "bert");
    std::filesystem::create_directory_symlink(tiny("bert"), folder / "headless");
  }

  Outcome weft(const std::string& arguments) const {
    return run_program(folder, "HF_HUB_OFFLINE=1 HF_HOME=none", WEFT_PROGRAM, arguments);
  }

  /// The tiny BERT with a new head of one label.
  std::string reranker() const {
    Reranker::with_new_head(bert).save(folder / "reranker");
    return folder / "reranker";
  }

  const std::string bert = tiny("text_encoders/bert");  // It has each kind of head.
  const Lines texts = {"the loom", "a wéft, \"and\" 织布", "the the warp"};
  ScratchFolder folder;
  const std::string file = folder.write("texts", texts[0] + '\n' + texts[1] + '\n' + texts[2]);
};

TEST_F(TextCommands, ReadLinesFromAFileOrAPipeHoweverTheyEnd) {
  const Outcome plain = weft("embed bert --input texts");
  ASSERT_EQ(plain.status, 0) << plain.errors;
  const Lines rows = lines_of(plain.output);
  ASSERT_EQ(rows.size(), 3U);
  EXPECT_TRUE(matches(row_in(json::parse(rows[1])), Encoder(bert).embed(texts)(1)));
  for (const std::string end : {"\n", "\r\n", "\r"}) {
    std::string content = "\xef\xbb\xbf";
    for (const std::string& text : texts) content.append(text).append(end);
    folder.write("saved", content);
    EXPECT_EQ(weft("embed bert --json <saved").output,
              weft("embed bert --json --input - <texts").output);
  }
  EXPECT_EQ(weft("embed bert --input /dev/null").status, 0);
}

TEST_F(TextCommands, ReportABadLineByItsNumberAndLoseNoOther) {
  std::string content;
  for (int line = 1; line <= 600; ++line) content += line == 2 || line == 300 ? "caf\xe9\n" : "a\n";
  folder.write("many", content + std::string(17 << 20, 'a') + "\n\nthe loom\n");
  const Outcome outcome = weft("embed headless --input many");
  EXPECT_EQ(outcome.status, 1);
  const Lines errors = lines_of(outcome.errors);
  ASSERT_EQ(errors.size(), 4U) << outcome.errors;
  EXPECT_TRUE(errors[0].starts_with("weft: line 2: the text is not UTF-8")) << errors[0];
  EXPECT_TRUE(errors[1].starts_with("weft: line 300: "));
  EXPECT_EQ(errors[2], "weft: line 601: the line has more than 16 MiB");
  EXPECT_EQ(errors[3], "weft: 3 of 603 lines failed");
  const Lines rows = lines_of(outcome.output);
  ASSERT_EQ(rows.size(), 603U);
  EXPECT_EQ(std::ranges::count(rows, "null"), 3);
  EXPECT_EQ(rows[299], "null");
  EXPECT_TRUE(matches(row_in(json::parse(rows[602])), Encoder(tiny("bert")).embed({"the loom"})(0),
                      {0, 1e-5}));
}

TEST_F(TextCommands, AnswerALineOfAPipeBeforeTheNextComes) {
  // The writer sends its second line only once it has read the result of the first.
  folder.write("talk", R"(mkfifo lines results
      timeout 100 "$1" embed bert <lines >results &
      exec 3>lines 4<results
      echo the loom >&3 && read -r first <&4 && echo a >&3 && read -r second <&4 && echo answered)");
  EXPECT_EQ(run_program(folder, "", "sh", "talk \"" WEFT_PROGRAM "\"").output, "answered\n");
}

TEST_F(TextCommands, ClassifyTextsAndPairs) {
  const TextClassifier classifier(bert);
  const std::vector<Prediction> labels = classifier.classify(texts[0]);
  const Lines one = lines_of(weft("classify bert 'the loom'").output);
  ASSERT_EQ(one.size(), labels.size());
  expect_scored(one[0], labels[0].probability, labels[0].label);
  EXPECT_EQ(lines_of(weft("classify bert --top 1 a 'the loom'").output)[2], "the loom:");
  EXPECT_EQ(lines_of(weft("classify bert --top 2 <texts").output)[0], one[0] + '\t' + one[1]);

  folder.write("pairs", "the loom\ta weft\n\nno tab\n");
  const Outcome outcome = weft("classify bert --pairs --json --input pairs");
  const Lines objects = lines_of(outcome.output);
  ASSERT_EQ(objects.size(), 2U);
  const Prediction best = classifier.classify_pairs({{"the loom", "a weft"}})[0][0];
  const json::Value first = json::parse(objects[0]);
  EXPECT_EQ(first["second_text"].as_string(), "a weft");
  EXPECT_EQ(first["labels"][0]["label"].as_string(), best.label);
  EXPECT_NEAR(first["labels"][0]["score"].as_double(), best.probability, 1e-6);
  EXPECT_EQ(json::parse(objects[1])["line"].as_integer(), 3);
  EXPECT_TRUE(outcome.errors.starts_with("weft: line 3: a pair has one tab")) << outcome.errors;
  EXPECT_EQ(weft("classify bert --pairs --json 'the loom' 'a weft'").output, objects[0] + '\n');
}

TEST_F(TextCommands, RerankPrintsTheBestFirst) {
  const std::vector<Ranked> order = Reranker(reranker()).rerank("the weft", texts);
  const Lines lines = lines_of(
      weft("rerank reranker 'the weft' 'the loom' '" + texts[1] + "' 'the the warp'").output);
  ASSERT_EQ(lines.size(), 3U);
  for (std::size_t i = 0; i < 3; ++i)
    expect_scored(lines[i], order[i].score, texts[order[i].index]);
  EXPECT_EQ(weft("rerank reranker 'the weft' --top 1 <texts").output, lines[0] + '\n');
  folder.write("query", "the weft");
  EXPECT_EQ(weft("rerank reranker - --top 1 --input texts <query").output, lines[0] + '\n');
  const Lines unsorted =
      lines_of(weft("rerank reranker 'the weft' --unsorted --json <texts").output);
  ASSERT_EQ(unsorted.size(), 3U);
  for (std::size_t i = 0; i < 3; ++i)
    EXPECT_EQ(json::parse(unsorted[i])["text"].as_string(), texts[i]);
}

TEST_F(TextCommands, TagCountsCharactersInJson) {
  const std::string text = "织 é the loom 布 a";
  const std::vector<Entity> entities = Tagger(bert).tag(text, {Aggregation::none});
  ASSERT_FALSE(entities.empty());
  const std::string command = "tag bert --aggregation none '" + text + "'";
  expect_scored(lines_of(weft(command).output).at(0), entities[0].score,
                entities[0].label + "  " + entities[0].text);
  const json::Value found = json::parse(weft(command + " --json").output)["entities"];
  ASSERT_EQ(found.size(), entities.size());
  const Lines characters = {"织", " ", "é", " ", "t", "h",  "e", " ",
                            "l",  "o", "o", "m", " ", "布", " ", "a"};
  for (std::size_t i = 0; i < found.size(); ++i) {
    std::string span;
    for (std::int64_t at = found[i]["start"].as_integer(); at < found[i]["end"].as_integer(); ++at)
      span += characters.at(at);
    EXPECT_EQ(span, entities[i].text);
  }
}

TEST_F(TextCommands, TagCountsCharactersThroughALongText) {
  std::string text;
  for (int i = 0; i < 300; ++i) text += "é a ";
  folder.write("long", text);
  const std::vector<Entity> entities = Tagger(bert).tag(text, {Aggregation::none});
  const json::Value found =
      json::parse(weft("tag bert --aggregation none --json - <long").output)["entities"];
  ASSERT_GT(entities.size(), 100U);
  ASSERT_EQ(found.size(), entities.size());
  for (std::size_t i = 0; i < found.size(); ++i) {
    const auto bytes = static_cast<std::int64_t>(entities[i].begin);
    EXPECT_EQ(found[i]["start"].as_integer(), bytes - (bytes + 3) / 5);  // Each é has two.
  }
}

TEST_F(TextCommands, AnswerOneQuestionOrOneOnEachLine) {
  const Answer answer = Answerer(bert).answer("the weft", texts[2]);
  const Lines lines = lines_of(weft("answer bert 'the weft' --input texts").output);
  ASSERT_EQ(lines.size(), 3U);
  expect_scored(lines[2], answer.score, answer.text);
  folder.write("context", texts[2]);
  expect_scored(lines_of(weft("answer bert 'the weft' - <context").output).at(0), answer.score,
                answer.text);
  folder.write("pairs", "the weft\t" + texts[2]);
  const json::Value object = json::parse(weft("answer bert --json <pairs").output);
  EXPECT_EQ(object["answer"].as_string(), answer.text);
  EXPECT_EQ(object["context"].as_string(), texts[2]);
}

TEST_F(TextCommands, QuantizeAsTheLibraryDoes) {
  const Encoder encoder(bert);
  const Tensor whole = encoder.embed({"the loom"})(0);
  nn::quantize(encoder, BlockFormat::named("q8_0"));
  const Tensor row = row_in(json::parse(weft("embed bert --quantize q8_0 'the loom'").output));
  EXPECT_TRUE(matches(row, encoder.embed({"the loom"})(0)));
  EXPECT_FALSE(matches(row, whole));
}

TEST_F(TextCommands, RefuseWithOneLine) {
  reranker();
  folder.write("wide", std::string("\xff\xfe"
                                   "a\0\n\0",
                                   6));
  const std::pair<std::string, const char*> mistakes[] = {
      {"tag bert --input absent", "'absent'"},
      {"tag bert --input bert", "directory"},
      {"tag bert --input wide", "UTF-16"},
      {"embed bert a --input texts", "--input"},
      {"embed bert a --quantize q9", "q9"},
      {"classify bert --pairs a b c", "3 texts"},
      {"classify bert --top 0 a", "--top"},
      {"tag bert --aggregation some a", "some"},
      {"embed reranker --input texts", "weft rerank"},
      {"rerank bert", "QUERY"},
      {"answer bert - <texts", "cannot both"},
      {"rerank bert a b", "weft classify"},
      {"answer bert \"$(printf '\\351')\" a b", "QUESTION"}};
  for (const auto& [arguments, phrase] : mistakes) {
    SCOPED_TRACE(arguments);
    expect_refusal(weft(arguments), phrase);
  }
}

}  // namespace
}  // namespace weft::test::text_commands_test
