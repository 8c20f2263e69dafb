#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <limits>

#include <weft/io.h>
#include <weft/json.h>
#include <weft/ops/creation.h>

#include "support/expect.h"

namespace weft::test::replay_test {
namespace {

/// Runs the program in a folder of its own, on a suite whose one case has the input x = [1, 2, 3].
class Replay : public testing::Test {
 protected:
  void SetUp() override {
    std::string pattern = testing::TempDir() + "weft-replay-XXXXXX";
    ASSERT_NE(mkdtemp(pattern.data()), nullptr);
    folder_ = pattern;
    save_safetensors(folder_ / "suite.safetensors", {{"case:x", tensor({1.0, 2.0, 3.0})}});
  }
  void TearDown() override { std::filesystem::remove_all(folder_); }

  void write_suite(const std::string& text) const { std::ofstream(folder_ / "suite.json") << text; }

  /// Gives the exit status.
  int run(const std::string& arguments) const {
    const std::string command =
        "cd \"" + folder_.string() + "\" && \"" WEFT_REPLAY "\" " + arguments + " 2>errors";
    return WEXITSTATUS(std::system(command.c_str()));
  }

  /// Gives the case's entry in the report. The steps must define y.
  json::Value run_steps(const std::string& steps, const std::string& options = "",
                        const std::string& tracked = "") const {
    write_suite(
        R"([{"id": "case", "inputs": ["x"], "constants": [], "outputs": ["y"], "requires_grad": [)" +
        tracked + R"(], "steps": [)" + steps + "]}]");
    EXPECT_EQ(run(options + " suite.json out.json"), 0) << read("errors");
    return json::parse(read("out.json"))["case"];
  }

  StateDict outputs() const { return load_safetensors(folder_ / "out.safetensors"); }

  testing::AssertionResult refuses(const std::string& arguments, const std::string& phrase) const {
    const int status = run(arguments);
    if (status != 0 && read("errors").find(phrase) != std::string::npos) {
      return testing::AssertionSuccess();
    }
    return testing::AssertionFailure() << "exit status " << status << ": " << read("errors");
  }

 private:
  std::string read(const char* name) const {
    std::ifstream file(folder_ / name);
    return {std::istreambuf_iterator<char>(file), {}};
  }

  std::filesystem::path folder_;
};

constexpr const char* negation = R"({"op": "neg", "args": ["%x"], "out": ["y"]})";

TEST_F(Replay, RunsStepsAndTheirGradient) {
  const json::Value entry = run_steps(R"({"op": "pow", "args": ["%x", 3], "out": ["cube"]},
      {"op": "sum", "args": ["%cube", null, false], "out": ["total"]},
      {"op": "grad", "args": [["%total"], null, ["%x"], false], "out": ["y"]})",
                                      "", "\"x\"");
  EXPECT_EQ(entry.dump(), "{}");
  EXPECT_TRUE(has_values(outputs().at("case:y"), {3, 12, 27}));
}

TEST_F(Replay, ReadsInfinityAsANumber) {
  run_steps(R"({"op": "fill_", "args": ["%x", "-inf"], "out": ["y"]})");
  const double lowest = -std::numeric_limits<double>::infinity();
  EXPECT_TRUE(has_values(outputs().at("case:y"), {lowest, lowest, lowest}));
}

TEST_F(Replay, GivesAnyOverNoAxesPyTorchsMeaning) {
  run_steps(R"({"op": "any", "args": ["%x", [], false], "out": ["y"]})");
  EXPECT_TRUE(matches(outputs().at("case:y"), tensor({true, true, true})));
}

TEST_F(Replay, KeepsLargeIntegersExact) {
  run_steps(R"({"op": "to", "args": ["%x", "int64"], "out": ["whole"]},
      {"op": "add", "args": ["%whole", 9007199254740993], "out": ["y"]})");
  EXPECT_EQ(outputs().at("case:y").to_vector<std::int64_t>()[1], 9007199254740995);
}

TEST_F(Replay, ReportsATimeWhenAsked) {
  EXPECT_TRUE(run_steps(negation, "--time 0")["seconds"].is_number());
  EXPECT_TRUE(has_values(outputs().at("case:y"), {-1, -2, -3}));
}

TEST_F(Replay, ReportsAnErrorOfTheLibraryAsItWasThrown) {
  const json::Value entry = run_steps(R"({"op": "select", "args": ["%x", 0, 3], "out": ["y"]})");
  EXPECT_TRUE(entry["error"].as_string().starts_with("select: ")) << entry.dump();
  EXPECT_TRUE(outputs().empty());
}

TEST_F(Replay, CallsUnknownOpsUnsupported) {
  EXPECT_TRUE(run_steps(R"({"op": "fft", "args": ["%x"], "out": ["y"]})").find("unsupported"));
}

TEST_F(Replay, ReportsTheSecondCallOfACompiledCase) {
  EXPECT_FALSE(run_steps(negation, "--compile").find("error"));
  EXPECT_TRUE(has_values(outputs().at("case:y"), {-1, -2, -3}));
}

TEST_F(Replay, SaysWhatIsWrongWithAMalformedCase) {
  const auto error = [&](const char* step) { return run_steps(step)["error"].as_string(); };
  EXPECT_EQ(error(R"({"op": "neg", "args": ["%z"], "out": ["y"]})"),
            "malformed case: no tensor is named 'z'");
  EXPECT_EQ(error(R"({"op": "add", "args": ["%x"], "out": ["y"]})"),
            "malformed case: add takes 2 arguments, and not 1");
  EXPECT_EQ(error(R"({"op": "neg", "args": [1], "out": ["y"]})"),
            "malformed case: steps[0]: args[0] must be a tensor");
  EXPECT_EQ(error(R"({"op": "neg", "args": ["%x"], "out": ["y", "z"]})"),
            "malformed case: steps[0]: the step names 2 results, but there are 1");
}

TEST_F(Replay, RefusesABadCommandLine) {
  write_suite("[]");
  EXPECT_TRUE(refuses("suite.json", "expected two files"));
  EXPECT_TRUE(refuses("--fast suite.json out.json", "unknown option --fast"));
  EXPECT_TRUE(refuses("suite.json out.json --time", "--time needs a value"));
  EXPECT_TRUE(refuses("--time soon suite.json out.json", "'soon'"));
  EXPECT_TRUE(refuses("--device abacus suite.json out.json", "abacus"));
  EXPECT_TRUE(refuses("suite.json suite.out", "would overwrite the suite"));
}

TEST_F(Replay, NamesAFileThatItCannotUse) {
  EXPECT_TRUE(refuses("absent.json out.json", "cannot read absent.json"));
  write_suite("[{");
  EXPECT_TRUE(refuses("suite.json out.json", "suite.json: "));
  write_suite("[7]");
  EXPECT_TRUE(refuses("suite.json out.json", "suite.json: 'id' must be a string"));
  write_suite("[]");
  EXPECT_TRUE(refuses("suite.json absent/out.json", "absent/out"));
}

}  // namespace
}  // namespace weft::test::replay_test
