// The weft program and the environment's profiler, each seen from outside the process.

#include <gtest/gtest.h>

#include <weft/device_info.h>
#include <weft/io/files.h>

#include "support/expect.h"
#include "support/gguf_bytes.h"
#include "support/run_program.h"

namespace weft::test::weft_test {
namespace {

testing::AssertionResult has(const std::string& text, const std::string& phrase) {
  if (text.find(phrase) != std::string::npos) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "'" << phrase << "' is not in:\n" << text;
}

class Program : public testing::Test {
 public:
  Outcome weft(const std::string& arguments, const std::string& settings = "") const {
    return run_program(folder, own_cache() + settings, WEFT_PROGRAM, arguments);
  }
  /// It compiles a kernel for each GPU.
  Outcome example(const std::string& settings = "") const {
    return run_program(folder, own_cache() + settings, WEFT_EXAMPLE);
  }
  std::string own_cache() const { return "WEFT_CACHE_DIR=\"" + folder.path() + "\" "; }

  ScratchFolder folder;
};

TEST_F(Program, ListsEveryDevice) {
  const Outcome outcome = weft("devices", "WEFT_NUM_THREADS=3");
  EXPECT_EQ(outcome.status, 0);
  EXPECT_TRUE(has(outcome.output, to_string(Device::best()) + " (best)\n"));
  EXPECT_TRUE(has(outcome.output, "threads  3\n"));
  for (const Device device : Device::all()) {
    EXPECT_TRUE(has(outcome.output, to_string(device)));
    EXPECT_TRUE(has(outcome.output, device_info(device).name));
  }
}

TEST_F(Program, ConvertNamesWhatItLeavesOut) {
  const std::string data = std::filesystem::path(__FILE__).parent_path() / "../io/data/";
  const Outcome arrays = weft("convert \"" + data + "stored.npz\" out.safetensors");
  EXPECT_EQ(arrays.status, 0);
  EXPECT_TRUE(has(arrays.errors, "left out: 'words', an array of text\n"));
  const Outcome metadata = weft("convert \"" + data + "checkpoint_v1.safetensors\" out.npz");
  EXPECT_TRUE(has(metadata.errors, "left out: 'weft.checkpoint_version', metadata"));
}

TEST_F(Program, InspectShowsTheFormatsAndTheMetadataOfGguf) {
  folder.write("in.gguf", small_gguf().record("odd", {256}, 137, 0).str());
  const Outcome outcome = weft("inspect in.gguf");
  EXPECT_EQ(outcome.status, 0);
  EXPECT_EQ(outcome.output,
            "matrix  q8_0      [2, 32]\n"
            "norm    f32       [3]\n"
            "odd     type 137  [256]\n");
  EXPECT_EQ(outcome.errors, R"(general.name: "two\nlines \u001b[0m"
llama.block_count: 7
nested: a list of lists
tokens: ["a", "b", "c", "d", "e", "f", "g", "h", ...] (10 items)
gguf, 3 tensors, 323 elements
)");
}

TEST_F(Program, ConvertDecodesGguf) {
  folder.write("in.gguf", small_gguf().str());
  const Outcome outcome = weft("convert in.gguf out.safetensors --dtype f16");
  ASSERT_EQ(outcome.status, 0) << outcome.errors;
  EXPECT_TRUE(has(outcome.errors, "left out: 'tokens', a list in the metadata\n"));
  const StateDict tensors = load(folder / "out.safetensors");
  EXPECT_EQ(tensors.at("matrix").spec(), Spec(DType::f16, {2, 32}));
  EXPECT_TRUE(has_values(tensors.at("matrix").select(1, 1), {-15.5, 0.5}));
  EXPECT_TRUE(has_values(tensors.at("norm"), {1, 2, -0.25}));
  EXPECT_EQ(inspect(folder / "out.safetensors").metadata.at("llama.block_count"), "7");
}

TEST_F(Program, SaysWhyThereIsNoGpu) {
  const Outcome outcome = weft("devices", "WEFT_DEVICES=cpu");
  EXPECT_EQ(outcome.status, 0);
  EXPECT_TRUE(has(outcome.output, "cpu (best)\n"));
  for (const std::string kind : {"cuda", "rocm", "metal", "vulkan"}) {
    EXPECT_TRUE(has(outcome.output, "No " + kind + " device: WEFT_DEVICES does not list it"));
  }
}

TEST_F(Program, ShowsAndClearsTheCacheAndNothingElse) {
  const std::string nothing = "entries  0\n";
  folder.write("notes", "mine");
  EXPECT_TRUE(has(weft("cache info").output, folder.path()));
  EXPECT_TRUE(has(weft("cache info").output, nothing));

  ASSERT_EQ(example().status, 0);
  EXPECT_EQ(bool(has(weft("cache info").output, nothing)), Device::all().size() == 1);

  const Outcome cleared = weft("cache clear");
  EXPECT_EQ(cleared.status, 0);
  EXPECT_TRUE(has(cleared.output, "Removed "));
  EXPECT_TRUE(has(weft("cache info").output, nothing));
  EXPECT_EQ(folder.read("notes"), "mine");
}

TEST_F(Program, SaysWhenTheCacheIsOff) {
  for (const char* command : {"cache info", "cache clear"}) {
    const Outcome outcome = weft(command, "WEFT_CACHE_DIR=off");
    EXPECT_EQ(outcome.status, 0);
    EXPECT_EQ(outcome.output, "The kernel cache is off.\n");
  }
}

TEST_F(Program, ExplainsItsUse) {
  EXPECT_EQ(weft("--help").status, 0);
  EXPECT_TRUE(has(weft("--version").output, "weft 0."));
  const std::pair<const char*, const char*> mistakes[] = {
      {"", "devices"}, {"cache", "clear"}, {"devises", "devises"}, {"cache clear now", "now"}};
  for (const auto& [arguments, phrase] : mistakes) {
    const Outcome outcome = weft(arguments);
    EXPECT_EQ(outcome.status, 2) << arguments;
    EXPECT_EQ(outcome.output, "");
    EXPECT_TRUE(has(outcome.errors, phrase));
  }
}

TEST_F(Program, ReportsABadSetting) {
  const Outcome outcome = weft("devices", "WEFT_NUM_THREADS=many");
  EXPECT_EQ(outcome.status, 1);
  EXPECT_TRUE(has(outcome.errors, "weft: WEFT_NUM_THREADS"));
}

using ProcessProfile = Program;

TEST_F(ProcessProfile, IsWrittenAtExitWithItsTable) {
  ASSERT_EQ(example("WEFT_PROFILE=trace.json WEFT_PROFILE_WAIT=1").status, 0);
  const std::string trace = folder.read("trace.json");
  EXPECT_TRUE(has(trace, R"("cat":"launch","name":"vector_add")"));
  EXPECT_TRUE(has(trace, "waits for its work"));
  EXPECT_TRUE(trace.ends_with("]}\n"));
  EXPECT_TRUE(has(folder.read("trace.json.txt"), "\nvector_add "));
}

TEST_F(ProcessProfile, RefusesABadSettingAtTheStart) {
  const Outcome path = example("WEFT_PROFILE=absent/trace.json");
  EXPECT_EQ(path.status, 1);
  EXPECT_TRUE(has(path.errors, "cannot write the profile 'absent/trace.json'"));
  EXPECT_TRUE(has(example("WEFT_PROFILE=trace.json WEFT_PROFILE_WAIT=yes").errors,
                  "WEFT_PROFILE_WAIT: expected 0 or 1"));
}

}  // namespace
}  // namespace weft::test::weft_test
