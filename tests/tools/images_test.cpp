// The weft program's commands on images.

#include <sstream>

#include <weft/models.h>
#include <weft/ops.h>

#include "support/expect.h"
#include "support/run_program.h"
#include "support/tiny_models.h"
#include "tools/refusal.h"

namespace weft::test::images_test {
namespace {

class ImageCommands : public testing::Test {
 public:
  ImageCommands() {
    std::filesystem::create_directory_symlink(tiny("vision"), folder / "tiny");
    std::filesystem::copy(tiny("images/picture.png"), folder / "my pïcture.png");
  }

  Outcome weft(const std::string& arguments) const {
    return run_program(folder, "HF_HUB_OFFLINE=1 HF_HOME=none", WEFT_PROGRAM, arguments);
  }

  ScratchFolder folder;
  const StateDict theirs = load(tiny("vision/expected.safetensors"));
};

std::vector<json::Value> values_on_lines(const std::string& text) {
  std::istringstream lines(text);
  std::vector<json::Value> values;
  for (std::string line; std::getline(lines, line);) values.push_back(json::parse(line));
  return values;
}

Tensor row_in(const json::Value& numbers) {
  std::vector<float> row(numbers.size());
  for (std::size_t i = 0; i < row.size(); ++i) row[i] = static_cast<float>(numbers[i].as_double());
  return tensor(row);
}

TEST_F(ImageCommands, ABadFileLosesNoOther) {
  folder.write("cut.png", folder.read("my pïcture.png").substr(0, 99));
  folder.write("list", "my pïcture.png\r\ncut.png\r\nabsent.jpg\r\nmy pïcture.png\r\n");
  const Outcome outcome = weft("classify tiny/resnet18 --top 1 --json --input list");
  EXPECT_EQ(outcome.status, 1);
  const std::vector<json::Value> lines = values_on_lines(outcome.output);
  ASSERT_EQ(lines.size(), 4U);
  const std::int64_t best = argmax(theirs.at("resnet18.logits")(0)).item<std::int64_t>();
  for (const json::Value& line : {lines[0], lines[3]}) {
    EXPECT_EQ(line["image"].as_string(), "my pïcture.png");
    EXPECT_EQ(line["labels"][0]["label"].as_string(), (std::array{"ash", "birch", "cedar"}[best]));
  }
  EXPECT_NE(outcome.errors.find("line 2: 'cut.png'"), std::string::npos) << outcome.errors;
  EXPECT_NE(lines[2]["error"].as_string().find("absent.jpg"), std::string::npos);
}

TEST_F(ImageCommands, EmbedTakesImagesAndClipsTexts) {
  const auto first_row = [&](const std::string& arguments) {
    return row_in(values_on_lines(weft("embed " + arguments).output).at(0));
  };
  const Tensor row = normalize(theirs.at("dinov2.features"))(0);
  EXPECT_TRUE(matches(first_row("tiny/dinov2 'my pïcture.png'"), row, {0, 1e-4}));
  EXPECT_TRUE(matches(first_row("tiny/dinov2 'my pïcture.png' --quantize q8_0"), row, {0, 0.01}));
  EXPECT_TRUE(matches(first_row("tiny/clip --texts 'A photo of the  cat'"),
                      theirs.at("clip.texts")(0), {0, 1e-4}));
  EXPECT_EQ(weft("embed tiny/clip --texts aaaaaaaaaaaaaaa").errors,
            "text 1 is truncated, since the model reads only 16 tokens\n");
}

TEST_F(ImageCommands, ATimmModelOnTheHubGetsTheNamesOfImageNet) {
  const auto cached = [&](const std::string& name) {
    const std::string root = "home/hub/models--" + name;
    const std::string commit(40, 'a');
    std::filesystem::create_directories(folder / (root + "/refs"));
    folder.write(root + "/refs/main", commit);
    return folder / (root + "/snapshots/" + commit);
  };
  const auto save_with_labels = [](const std::string& model, const std::string& start,
                                   const std::string& place) {
    std::vector<std::string> labels(1000);
    for (std::size_t i = 0; i < labels.size(); ++i) labels[i] = start + std::to_string(i);
    models::Classifier::with_new_head(tiny(model), labels).save(place);
  };
  const auto labels_by = [&](const std::string& model) {
    return run_program(folder, "HF_HUB_OFFLINE=1 HF_HUB_CACHE=home/hub", WEFT_PROGRAM,
                       "classify " + model + " 'my pïcture.png'")
        .output;
  };
  const std::string unnamed = cached("timm--tiny");
  save_with_labels("vision/resnet18", "LABEL_", unnamed);
  EXPECT_NE(labels_by("timm/tiny").find("  LABEL_"), std::string::npos);
  save_with_labels("resnet", "class ", cached("microsoft--resnet-50"));
  EXPECT_NE(labels_by("timm/tiny").find("  class "), std::string::npos);
  EXPECT_NE(labels_by(unnamed).find("  LABEL_"), std::string::npos);
}

TEST_F(ImageCommands, SayWhatAModelIsFor) {
  expect_refusal(weft("embed tiny/clip 'a cat'"), "--texts");
  expect_refusal(weft("embed tiny/dinov2 --texts a b"), "only images");
  expect_refusal(weft("generate tiny/resnet18 a"), "weft classify");
  expect_refusal(weft("chat tiny/resnet18 </dev/null"), "weft classify");
  expect_refusal(weft("classify tiny/resnet18 <'my pïcture.png'"), "give the paths");
  EXPECT_EQ(weft("embed " + tiny("bert") + " 'my pïcture.png'").errors,
            "the model is for texts, so it reads the name 'my pïcture.png' and not that image\n");
}

}  // namespace
}  // namespace weft::test::images_test
