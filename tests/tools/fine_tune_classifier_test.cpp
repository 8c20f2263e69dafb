#include <weft/models.h>

#include "support/expect.h"
#include "support/run_program.h"
#include "support/tiny_models.h"

namespace weft::test::fine_tune_classifier_test {
namespace {

Outcome fine_tune(const ScratchFolder& folder, const std::string& data) {
  folder.write("data.tsv", data);
  return run_program(folder, "", WEFT_FINE_TUNE_CLASSIFIER,
                     tiny("text_encoders/xlm-roberta") + " data.tsv tuned 200 0.01");
}

TEST(FineTuneClassifier, SavesAModelThatHasLearnedItsLabels) {
  const ScratchFolder folder;
  const Outcome outcome =
      fine_tune(folder, "\uFEFFearly\ta b\r\nlate\te f\n\nearly\tb a a\nlate\tf e e\n");
  ASSERT_EQ(outcome.status, 0) << outcome.errors;
  const models::TextClassifier tuned(folder / "tuned");
  for (const auto& [text, label] : {std::pair("a b", "early"), std::pair("f e e", "late")}) {
    EXPECT_EQ(tuned.classify(text)[0].label, label);
    EXPECT_GT(tuned.classify(text)[0].probability, 0.9);
  }
}

TEST(FineTuneClassifier, NamesALineWithoutALabel) {
  const ScratchFolder folder;
  const Outcome outcome = fine_tune(folder, "early\ta b\ne f\n");
  EXPECT_EQ(outcome.status, 1);
  EXPECT_NE(outcome.errors.find("line 2"), std::string::npos) << outcome.errors;
}

}  // namespace
}  // namespace weft::test::fine_tune_classifier_test
