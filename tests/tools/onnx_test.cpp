// `weft inspect` and `weft run` on ONNX models, and the example that fine-tunes one.

#ifdef WEFT_HAS_ONNX

#include <weft/weft.h>

#include <weft/onnx.h>

#include "support/expect.h"
#include "support/onnx_bytes.h"
#include "tools/refusal.h"

namespace weft::test::onnx_test {
namespace {

class OnnxCommands : public testing::Test {
 public:
  Outcome run(const std::string& arguments, const std::string& program = WEFT_PROGRAM) const {
    return run_program(folder, "", program, arguments);
  }

  ScratchFolder folder;
  onnx::Model model{folder.write("model.onnx", onnx_bytes::classifier().file())};
};

TEST_F(OnnxCommands, InspectListsPortsOpsAndWhatIsUnsupported) {
  folder.write("odd.onnx", onnx_bytes::classifier().node("Warp", {"x"}, {"y"}).file());
  const Outcome outcome = run("inspect odd.onnx");
  EXPECT_EQ(outcome.status, 0);
  for (const char* line :
       {"input  x  f32[batch, 4]\n", "output logits  f32[batch, 3]\n", "opset  ai.onnx  21\n",
        "op     Gemm  1\n", "unsupported  Warp: weft has no such op (in 'y')\n"}) {
    EXPECT_NE(outcome.output.find(line), std::string::npos) << outcome.output;
  }
  EXPECT_TRUE(outcome.errors.ends_with("5 nodes, cannot be loaded\n")) << outcome.errors;
  EXPECT_TRUE(run("inspect model.onnx").errors.ends_with("4 nodes, all supported\n"));
}

TEST_F(OnnxCommands, RunTakesAndWritesFilesOfTensors) {
  const Tensor x = randn({5, 4});
  for (const std::string suffix : {".npz", ".safetensors"}) {
    save(folder / ("in" + suffix), {{"x", x}});
    const Outcome outcome = run("run model.onnx in" + suffix + " -o out" + suffix);
    ASSERT_EQ(outcome.output, "logits  f32[5, 3]\n") << outcome.errors;
    EXPECT_TRUE(matches(load(folder / ("out" + suffix)).at("logits"), model({x})[0]));
  }
}

TEST_F(OnnxCommands, RunMakesUpInputsAndTimesAndProfiles) {
  EXPECT_EQ(run("run model.onnx").output, "logits  f32[1, 3]\n");
  for (const auto& [option, phrase] :
       {std::pair{"--time 2", "median"}, {"--profile", "linear"}, {"--explain", "linear"}}) {
    const std::string output = run(std::string("run model.onnx --axis batch=7 ") + option).output;
    EXPECT_TRUE(output.starts_with("logits  f32[7, 3]\n")) << output;
    EXPECT_NE(output.find(phrase), std::string::npos) << output;
  }
}

TEST_F(OnnxCommands, MistakesAreRefusedInOneLine) {
  save(folder / "wide.npz", {{"x", ones({1, 5})}});
  folder.write("text.onnx", "no model");
  expect_refusal(run("run model.onnx wide.npz"), "'x' must be f32[batch, 4], got f32[1, 5]");
  expect_refusal(run("run model.onnx --axis batch"), "NAME=SIZE");
  expect_refusal(run("run model.onnx --axis length=2"), "no input has an axis 'length'");
  expect_refusal(run("run absent.onnx"), "absent.onnx");
  expect_refusal(run("inspect text.onnx"), "no ONNX model");
}

TEST_F(OnnxCommands, TheFineTuningExampleSavesWeightsThatHaveLearned) {
  manual_seed(1);
  const Tensor x = randn({200, 4});
  const Tensor labels = argmax(x.slice(1, 0, 3), 1);
  save(folder / "data.npz", {{"x", x}, {"labels", labels}});
  const double before = cross_entropy(model({x})[0], labels).item();
  const Outcome outcome =
      run("model.onnx data.npz tuned.safetensors 200 0.01", WEFT_FINE_TUNE_ONNX);
  ASSERT_EQ(outcome.status, 0) << outcome.errors;
  model.load_state_dict(load(folder / "tuned.safetensors"));
  EXPECT_LT(cross_entropy(model({x})[0], labels).item(), before / 3);

  save(folder / "short.npz", {{"x", x.slice(0, 1)}, {"labels", labels}});
  for (const char* arguments : {"", "model.onnx data.npz out.npz 0", "model.onnx short.npz out.npz",
                                "model.onnx tuned.safetensors out.npz"}) {
    EXPECT_GT(run(arguments, WEFT_FINE_TUNE_ONNX).status, 0) << arguments;
  }
  EXPECT_FALSE(std::filesystem::exists(folder / "out.npz"));
}

}  // namespace
}  // namespace weft::test::onnx_test

#endif
