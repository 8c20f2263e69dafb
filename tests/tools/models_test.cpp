// The weft program's commands for models and files, and the example that fine-tunes one.

#include <weft/models.h>
#include <weft/ops.h>

#include "support/expect.h"
#include "support/run_program.h"
#include "support/tiny_models.h"
#include "tools/refusal.h"

namespace weft::test::models_test {
namespace {

using namespace models;

class Commands : public testing::Test {
 public:
  Commands() { std::filesystem::create_directory_symlink(tiny(""), folder / "tiny"); }

  Outcome weft(const std::string& arguments) const {
    return run_program(folder, "HF_HUB_OFFLINE=1 HF_HOME=none", WEFT_PROGRAM, arguments);
  }

  ScratchFolder folder;
};

TEST_F(Commands, GeneratePrintsTheContinuationAlone) {
  const Tokenizer tokenizer(tiny("gpt2"));
  const Tokens tokens =
      Decoder(tiny("gpt2")).generate(tokenizer.encode("the loom"), {.max_tokens = 9});
  const Outcome outcome = weft("generate tiny/gpt2 'the loom' --max-tokens 09");
  EXPECT_EQ(outcome.status, 0);
  EXPECT_EQ(outcome.output, tokenizer.decode(tokens) + '\n');
  EXPECT_TRUE(outcome.errors.starts_with("9 tokens")) << outcome.errors;

  const auto sampled = [&](const char* seed) {
    return weft("generate tiny/gpt2 x --top-k 50 --max-tokens 9 --dtype bf16 --seed " +
                std::string(seed))
        .output;
  };
  EXPECT_EQ(sampled("1"), sampled("1"));
  EXPECT_NE(sampled("1"), sampled("2"));
}

TEST_F(Commands, TokenizeReadsTextFromWindows) {
  folder.write("tëxt 1.txt", "\xef\xbb\xbfthe\r\nloom\r\n");
  EXPECT_EQ(integers_in(json::parse(weft("tokenize tiny/gpt2 - <'tëxt 1.txt'").output)),
            Tokenizer(tiny("gpt2")).encode("the\nloom\n"));
  EXPECT_EQ(weft("tokenize tiny/gpt2 ''").output, "[]\n");
}

TEST_F(Commands, EmbedPrintsALineForEachText) {
  const std::vector<std::string> texts = {"[a,b]", "", "devices", "- item", "the loom", "--x"};
  folder.write("input", "the loom");
  std::istringstream lines(
      weft("embed tiny/bert '[a,b]' '' devices '- item' --dtype f32 - -- --x <input").output);
  Tensors rows;
  for (std::string line; std::getline(lines, line);) {
    const json::Value numbers = json::parse(line);
    std::vector<float> row(numbers.size());
    for (std::size_t i = 0; i < row.size(); ++i)
      row[i] = static_cast<float>(numbers[i].as_double());
    rows.push_back(tensor(row));
  }
  ASSERT_EQ(rows.size(), texts.size());
  EXPECT_TRUE(matches(stack(rows), Encoder(tiny("bert")).embed(texts)));
  for (const std::string mistyped : {"-dtype f16", "-hello"})
    EXPECT_EQ(weft("embed tiny/bert hi " + mistyped).status, 2);
}

TEST_F(Commands, EmbedSaysWhatItLeavesOut) {
  const PatchedModel model("bert", "tokenizer_config.json", R"({"model_max_length": 5})");
  const std::string command = "embed " + model.path() + " ... ....";
  EXPECT_EQ(weft(command).errors, "text 2 is truncated, since the model reads only 5 tokens\n");

  StateDict weights = load(model / "model.safetensors");
  weights["classifier.weight"] = ones({3, 16});
  save(model / "model.safetensors", weights);
  EXPECT_TRUE(weft(command).errors.starts_with("the model's classification head is left out"));
}

TEST_F(Commands, ClassifyPrintsFiveLabels) {
  std::istringstream lines(weft("classify tiny/resnet tiny/images/picture.png").output);
  for (const Prediction& each :
       Classifier(tiny("resnet")).classify(read_image(tiny("images/picture.png")))) {
    double probability = -1;
    std::string label;
    lines >> probability >> label;
    EXPECT_EQ(label, each.label);
    EXPECT_NEAR(probability, each.probability, 1e-4);
  }
}

TEST_F(Commands, ConvertAndInspectKeepNamesIntegersAndMetadata) {
  save(folder / "in.safetensors", {{"weight", ones({2, 3})}, {"n\n", tensor(7)}},
       {{{"key", "value"}}});
  EXPECT_EQ(weft("convert in.safetensors in.safetensors --dtype bf16").status, 0);
  const Outcome outcome = weft("inspect in.safetensors");
  EXPECT_EQ(outcome.output, "weight  bf16  [2, 3]\nn\\x0a   i64   []\n");
  EXPECT_EQ(outcome.errors, "key: value\nsafetensors, 2 tensors, 7 elements\n");
}

TEST_F(Commands, FailWithOneLine) {
  save(folder / "large.npy", {{"x", tensor({1e6})}});
  const PatchedModel misfit("gpt2", R"({"config.json": {"n_layer": 3}})");
  const std::pair<std::string, const char*> mistakes[] = {
      {"generate tiny/bert x", "model_type"},
      {"generate owner/name x", "HF_HUB_OFFLINE"},
      {"generate " + misfit.path() + " x", "missing"},
      {"generate tiny/gpt2 x --max-tokens -1", "--max-tokens"},
      {"generate tiny/gpt2 x --temperature nan", "temperature"},
      {"generate tiny/gpt2 x --device abacus", "abacus"},
      {"generate tiny/gpt2 x --dtype i8", "i8"},
      {"generate tiny/gpt2", "PROMPT"},
      {"embed tiny/bert </dev/null", "TEXT"},
      {"embed tiny/bert x --devise cpu", "--devise"},
      {"tokenize tiny/gpt2 \"$(printf '\\351')\"", "UTF-8"},
      {"classify tiny/resnet large.npy", "large.npy"},
      {"inspect tiny", "a folder"},
      {"convert large.npy out.npy --dtype f16", "too large"}};
  for (const auto& [arguments, phrase] : mistakes) {
    SCOPED_TRACE(arguments);
    expect_refusal(weft(arguments), phrase);
  }
}

TEST_F(Commands, TheLoraExampleLowersItsLoss) {
  folder.write("text", "\xef\xbb\xbfthe weft passes over the warp\r\n");
  const Outcome outcome =
      run_program(folder, "", WEFT_LORA, "tiny/gpt2 text adapters.safetensors 40");
  ASSERT_EQ(outcome.status, 0) << outcome.errors;
  const auto loss_at = [&](std::size_t place) {
    return std::stod(outcome.errors.substr(place + 5));
  };
  EXPECT_LT(loss_at(outcome.errors.rfind("loss ")), loss_at(outcome.errors.find("loss ")) - 1);
  EXPECT_EQ(load(folder / "adapters.safetensors").size(), 16U);
}

}  // namespace
}  // namespace weft::test::models_test
