// `weft quantize`, and the example that fine-tunes a quantized model.

#include <weft/io/gguf.h>

#include "support/random_llama.h"
#include "support/run_program.h"
#include "support/tiny_models.h"

namespace weft::test::quantize_test {
namespace {

class Quantize : public testing::Test {
 public:
  Quantize() { std::filesystem::copy_file(tiny("gpt2/tokenizer.json"), folder / "tokenizer.json"); }

  Outcome run(const std::string& arguments, const std::string& program = WEFT_PROGRAM) const {
    return run_program(folder, "HF_HUB_OFFLINE=1 HF_HOME=none", program, arguments);
  }

  RandomLlama folder;
};

TEST_F(Quantize, WritesAFileThatGenerates) {
  const Outcome outcome = run("quantize . model.gguf --format Q8_0");
  ASSERT_EQ(outcome.status, 0) << outcome.errors;
  EXPECT_EQ(outcome.output, "");
  EXPECT_NE(outcome.errors.find("model.gguf: 87872 weights"), std::string::npos) << outcome.errors;
  const gguf::Header header = gguf::read_header(folder / "model.gguf");
  EXPECT_EQ(header.tensors[0].format, "q8_0");
  EXPECT_EQ(std::get<std::string>(header.metadata.at("general.name")),
            std::filesystem::path(folder.path()).filename().string());
  EXPECT_EQ(run("generate model.gguf 'the loom' --max-tokens 1").output,
            run("generate . 'the loom' --max-tokens 1").output);
}

TEST_F(Quantize, NamesWhatItCannotDo) {
  const std::pair<const char*, const char*> cases[] = {
      {"quantize . model.gguf --format q7_k", "q7_k"},
      {"quantize . absent/model.gguf", "absent/model.gguf"}};
  for (const auto& [arguments, cause] : cases) {
    const Outcome outcome = run(arguments);
    EXPECT_EQ(outcome.status, 1);
    EXPECT_NE(outcome.errors.find(cause), std::string::npos) << outcome.errors;
  }
  EXPECT_FALSE(std::filesystem::exists(folder / "model.gguf"));
}

TEST_F(Quantize, LeavesAModelThatLoraCanFineTune) {
  folder.write("text", "the weaver's loom passes the weft over the warp\n");
  ASSERT_EQ(run("quantize . model.gguf --format q4_0").status, 0);
  for (const char* arguments :
       {"model.gguf text adapters.safetensors 20", ". text adapters.safetensors 20 q4_0"}) {
    const Outcome outcome = run(arguments, WEFT_LORA);
    ASSERT_EQ(outcome.status, 0) << outcome.errors;
    const auto loss_at = [&](std::size_t place) {
      return std::stod(outcome.errors.substr(place + 5));
    };
    EXPECT_LT(loss_at(outcome.errors.rfind("loss ")), loss_at(outcome.errors.find("loss ")) - 1);
    EXPECT_EQ(load(folder / "adapters.safetensors").size(), 28U);
  }
}

}  // namespace
}  // namespace weft::test::quantize_test
