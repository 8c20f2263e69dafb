// The families of decoders, and the forms in which their weights are held.

#include <weft/models.h>
#include <weft/weft.h>

#include "support/expect.h"
#include "support/interrupting.h"
#include "support/random_llama.h"
#include "support/tiny_models.h"

namespace weft::test::families_test {
namespace {

using namespace models;

constexpr Tolerance f32_rounding = {1e-4, 1e-4};

TEST(Families, GiveTheLogitsOfTransformers) {
  const json::Array cases = read_json(tiny("models.json"))["families"].as_array();
  const Tensor ids = expected("family.ids");
  const Tokens tokens = ids.to_vector<std::int64_t>();
  ASSERT_EQ(cases.size(), 9U);
  for (int number = 0; number < std::ssize(cases); ++number) {
    SCOPED_TRACE(cases[number].dump());
    const Decoder decoder(
        PatchedModel(cases[number][0].as_string(), cases[number][1].dump()).path());
    // After 11 and 24 tokens. Phi-3's original length lies between the two.
    const Tensor logits = expected("family." + std::to_string(number));
    EXPECT_TRUE(
        matches(decoder(ids.narrow(0, 0, 11).unsqueeze(0))(0, -1), logits(0), f32_rounding));
    EXPECT_TRUE(matches(decoder(ids.unsqueeze(0))(0, -1), logits(1), f32_rounding));

    Sequence sequence(decoder, 24);
    Tensor last = sequence.append({tokens.begin(), tokens.begin() + 11});
    EXPECT_TRUE(matches(last, logits(0), f32_rounding));
    while (sequence.size() < 24) last = sequence.append({tokens[sequence.size()]});
    EXPECT_TRUE(matches(last, logits(1), f32_rounding));
    sequence.truncate(10);
    EXPECT_TRUE(matches(sequence.append({tokens[10]}), logits(0), f32_rounding));
  }
}

TEST(Families, HaveTheParametersOfTheirCheckpoints) {
  for (const char* name : {"gpt2", "llama", "qwen3", "gemma2", "gemma3", "phi3"}) {
    const StateDict state = Decoder(tiny(name)).state_dict();
    for (const auto& [key, value] : Source(tiny(name)).weights())
      EXPECT_TRUE(matches(state.at(key).to(value.dtype()), value)) << name << key;
  }
}

TEST(Families, IncludeTheTextPartOfAMultimodalGemma) {
  for (const std::string prefix : {"language_model.model.", "model.language_model."}) {
    const PatchedModel model("gemma3");
    model.write("config.json",
                R"({"model_type": "gemma3", "text_config": )" + model.read("config.json") + "}");
    StateDict weights = {{"vision_tower.vision_model.post_layernorm.weight", ones({3})}};
    weights.update(load(model / "model.safetensors").under("model."), prefix);
    save(model / "model.safetensors", weights);
    EXPECT_TRUE(matches(Decoder(model.path())(expected("family.ids").unsqueeze(0))(0, -1),
                        expected("family.3")(1), f32_rounding));
  }
}

TEST(Families, RefuseSettingsThatWouldChangeTheResult) {
  const std::array<const char*, 3> cases[] = {
      {"qwen3_moe", R"({"mlp_only_layers": [0]})", "mlp_only_layers"},
      {"qwen3_moe", R"({"decoder_sparse_step": 2})", "decoder_sparse_step"},
      {"gemma3", R"({"use_bidirectional_attention": true})", "use_bidirectional_attention"},
      {"gemma3", R"({"rope_parameters": {"sliding_attention": {"rope_type": "yarn"}}})", "yarn"}};
  for (const auto& each : cases) {
    const PatchedModel model(each[0], "config.json", each[1]);
    EXPECT_TRUE(throws([&] { Decoder{model.path()}; }, ErrorKind::unsupported, {each[2]}));
  }
  const PatchedModel phi3("phi3", "config.json", R"({"rope_scaling": {"type": "su",
      "short_factor": [1, 1], "long_factor": [1], "partial_rotary_factor": 0.5}})");
  EXPECT_TRUE(
      throws([&] { Decoder{phi3.path()}; }, ErrorKind::format, {"long_factor", "2 numbers"}));
}

TEST(Families, RefuseCustomCodeOtherThanThatWhichPhi3CameWith) {
  const char* patch = R"({"auto_map": {"AutoModelForCausalLM": "modeling_phi3.Phi3ForCausalLM"}})";
  EXPECT_EQ(Decoder(PatchedModel("phi3", "config.json", patch).path()).context_length(), 64);
  EXPECT_TRUE(throws([&] { Decoder{PatchedModel("qwen3", "config.json", patch).path()}; },
                     ErrorKind::unsupported, {"auto_map"}));
}

TEST(Families, RefuseAHugeConfigBeforeTheyAllocate) {
  const PatchedModel model("qwen3_moe", "config.json", R"({"hidden_size": 262144,
      "num_hidden_layers": 1024, "num_experts": 4096, "vocab_size": 67108864})");
  memory::reset_peak();
  const std::int64_t before = memory::statistics().peak_bytes;
  EXPECT_TRUE(throws([&] { Decoder{model.path()}; }, ErrorKind::format, {"missing", "misshapen"}));
  EXPECT_EQ(memory::statistics().peak_bytes, before);
}

TEST(Experts, AreEachNeeded) {
  const PatchedModel model("qwen3_moe");
  StateDict weights = load(model / "model.safetensors");
  weights.erase("model.layers.1.mlp.experts.1.up_proj.weight");
  save(model / "model.safetensors", weights);
  EXPECT_TRUE(throws([&] { Decoder{model.path()}; }, ErrorKind::format,
                     {"layers.1.mlp.experts.2.up_proj", "the expert 1"}));
}

TEST(Experts, LoadFromTheirOwnStateDictAndCanBeTrained) {
  const PatchedModel model("qwen3_moe");
  save(model / "model.safetensors", Decoder(tiny("qwen3_moe")).state_dict());
  const Decoder decoder(model.path());
  const Tensor ids = expected("family.ids").unsqueeze(0);
  decoder.requires_grad_(true);
  const Tensor logits = decoder(ids)(0, -1);
  EXPECT_TRUE(matches(logits.detach(), expected("family.1")(1), f32_rounding));

  // The slope along the gradient, by central differences.
  const Tensor weight = decoder.named_parameters().at("model.layers.1.mlp.experts.up_proj.weight");
  const Tensor gradient = backward(logits(5))[weight];
  const double length = sqrt(sum(gradient * gradient)).item();
  const auto after_step = [&](double step) {
    const NoGrad no_grad;
    weight.add_(gradient * (step / length));
    return decoder(ids)(0, -1, 5).item();
  };
  const double above = after_step(0.01);
  EXPECT_NEAR((above - after_step(-0.02)) / 0.02, length, 0.01 * length);
}

TEST(DecoderWeights, StayInSixteenBitsUntilTheyAreUnfrozen) {
  const std::string name = "model.layers.0.mlp.up_proj.weight";
  const Decoder decoder(tiny("llama"));
  EXPECT_EQ(decoder.named_parameters().at(name).dtype(), DType::f16);
  EXPECT_EQ(decoder.named_parameters().at("model.norm.weight").dtype(), DType::f32);
  decoder.requires_grad_(true);
  EXPECT_EQ(decoder.named_parameters().at(name).dtype(), DType::f32);
  EXPECT_TRUE(matches(Sequence(decoder, 16).append(expected("prompt").to_vector<std::int64_t>()),
                      expected("decoder.1.logits"), f32_rounding));
  EXPECT_EQ(
      Encoder(tiny("bert")).named_parameters().at("embeddings.word_embeddings.weight").dtype(),
      DType::f16);
}

TEST(DecoderWeights, AreNeitherCopiedWhenMappedNorPackedByPlans) {
  const RandomLlama folder(256);
  const std::int64_t matrix_bytes = std::int64_t{256} * 256 * 4;
  const std::int64_t before = memory::statistics().live_bytes;
  const Decoder decoder(Source(folder.path(), {.mmap = true}));
  EXPECT_LT(memory::statistics().live_bytes - before, 1024);
  Sequence sequence(decoder, 9);
  sequence.append(Tokens(8, 1));
  sequence.append({1});
  // The layers have twelve of those, and the kernels keep some scratch memory.
  EXPECT_LT(memory::statistics().live_bytes - before, 4 * matrix_bytes);
}

TEST(DecoderWeights, CanBeQuantizedWhichHalvesTheCache) {
  const Decoder decoder(RandomLlama().path());
  const Tokens prompt = (arange(40) * 7).to_vector<std::int64_t>();
  Tensor logits;
  const auto cache_bytes = [&] {
    std::optional<Sequence> sequence(std::in_place, decoder, 64);
    logits = sequence->append(prompt);
    const std::int64_t with_it = memory::statistics().live_bytes;
    sequence.reset();
    return with_it - memory::statistics().live_bytes;
  };
  const std::int64_t elements = std::int64_t{2} * 2 * 32 * 64;
  EXPECT_EQ(cache_bytes(), 4 * elements);
  const Tensor exact = logits;
  EXPECT_EQ(nn::quantize(decoder, BlockFormat::named("q8_0")).size(), 15U);
  EXPECT_EQ(cache_bytes(), 2 * elements);
  EXPECT_TRUE(matches(logits, exact, {0, 0.1}));
}

TEST(Loading, KeepsTheKindOfACancellationAndOfALackOfMemory) {
  const auto load_resnet = [] { Classifier{tiny("resnet_basic"), {.dtype = DType::bf16}}; };
  const auto load_gemma = [] { Decoder{tiny("gemma2")}; };
  for (const auto& load_model : std::array<std::function<void()>, 2>{load_resnet, load_gemma}) {
    int checks = 0;
    while (is_cancelled_after(checks, load_model)) checks += 1 + checks / 4;
    EXPECT_GT(checks, 0);
    memory::set_budget(memory::statistics().live_bytes + 1000);
    EXPECT_TRUE(throws(load_model, ErrorKind::out_of_memory, {}));
    memory::set_budget({});
  }
}

}  // namespace
}  // namespace weft::test::families_test
