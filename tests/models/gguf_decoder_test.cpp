// Decoders in GGUF files, which `write_gguf` makes of the tiny models.

#include <algorithm>
#include <map>

#include <weft/models.h>
#include <weft/weft.h>

#include "support/expect.h"
#include "support/random_llama.h"
#include "support/tiny_models.h"

namespace weft::test::gguf_decoder_test {
namespace {

using namespace models;

constexpr Tolerance f32_rounding = {1e-4, 1e-4};

std::string written(const ScratchFolder& model, std::string_view format = "f32",
                    const WriteGgufOptions& options = {}) {
  std::filesystem::copy_file(tiny("gpt2/tokenizer.json"), model / "tokenizer.json",
                             std::filesystem::copy_options::overwrite_existing);
  write_gguf(model.path(), model / "model.gguf", BlockFormat::named(format), options);
  return model / "model.gguf";
}

/// A tiny model's file, to be changed.
struct EditedFile {
  explicit EditedFile(const std::string& name) : folder(name) {
    const std::string path = written(folder);
    metadata = gguf::read_header(path).metadata;
    for (const gguf::NamedWeight& each : gguf::load(path)) tensors[each.name] = each.weight.data();
  }

  Decoder decoder() const {
    std::vector<gguf::NamedWeight> weights;
    for (const auto& [name, tensor] : tensors) {
      const QuantizedTensor weight(tensor);
      weights.push_back({name, weight});
    }
    gguf::save(folder / "edited.gguf", metadata, weights);
    return Decoder(folder / "edited.gguf");
  }

  PatchedModel folder;
  gguf::Metadata metadata;
  StateDict tensors;
};

TEST(GgufDecoder, GivesTheLogitsOfTransformers) {
  const json::Value listed = read_json(tiny("models.json"));
  const auto logits_of = [&](const char* list, int number, const Tensor& ids) {
    const json::Value& each = listed[list][number];
    const Decoder decoder(written(PatchedModel(each[0].as_string(), each[1].dump())));
    return Sequence(decoder, ids.size(0)).append(ids.to_vector<std::int64_t>());
  };
  // Each kind of bias, rope scaling and pattern of windows that the format has.
  for (const int number : {0, 1, 2, 5, 6, 7, 8, 9, 12, 13, 17, 20}) {
    EXPECT_TRUE(matches(logits_of("decoders", number, expected("prompt")),
                        expected("decoder." + std::to_string(number) + ".logits"), f32_rounding))
        << number;
  }
  for (int number = 0; number < 7; ++number) {
    EXPECT_TRUE(matches(logits_of("families", number, expected("family.ids")),
                        expected("family." + std::to_string(number))(1), f32_rounding))
        << number;
  }
}

TEST(GgufDecoder, FollowsTheConventionsOfLlamaCpp) {
  const auto original = [](const char* model, const char* name) {
    return Source(tiny(model)).weights().at(name).to(DType::f32);
  };
  const Tensor rows = tensor({0, 4, 1, 5, 2, 6, 3, 7, 8, 12, 9, 13, 10, 14, 11, 15});
  EXPECT_TRUE(
      matches(EditedFile("llama").tensors.at("blk.1.attn_k.weight"),
              index_select(original("llama", "model.layers.1.self_attn.k_proj.weight"), 0, rows)));
  EXPECT_TRUE(matches(EditedFile("gpt2").tensors.at("blk.0.attn_qkv.weight"),
                      original("gpt2", "transformer.h.0.attn.c_attn.weight").transpose(0, 1)));
  EXPECT_TRUE(matches(EditedFile("gemma2").tensors.at("blk.0.ffn_norm.weight"),
                      original("gemma2", "model.layers.0.pre_feedforward_layernorm.weight") + 1));
  EXPECT_TRUE(matches(EditedFile("qwen3_moe").tensors.at("blk.1.ffn_up_exps.weight")(2),
                      original("qwen3_moe", "model.layers.1.mlp.experts.2.up_proj.weight")));
  EXPECT_TRUE(has_values(EditedFile("phi3").tensors.at("rope_factors_long.weight"), {2, 5}));
}

Tensor last_logits(const EditedFile& file) {
  const NoGrad no_grad;
  return file.decoder()(expected("prompt").unsqueeze(0))(0, -1);
}

TEST(GgufDecoder, RunsOllamasSmallGemma3) {
  EditedFile file("gemma3");
  file.metadata["gemma3.rope.global.freq_base"] = file.metadata.at("gemma3.rope.freq_base");
  file.metadata["gemma3.rope.local.freq_base"] = file.metadata.at("gemma3.rope.freq_base_swa");
  file.metadata.erase("gemma3.rope.freq_base");
  file.metadata.erase("gemma3.rope.freq_base_swa");
  file.metadata["gemma3.final_logit_softcapping"] = 30.0F;
  EXPECT_TRUE(matches(last_logits(file), last_logits(EditedFile("gemma3"))));
}

TEST(GgufDecoder, RunsOllamasMultimodalGemma3) {
  // The 4B model is known by its 34 layers.
  EditedFile file("gemma3");
  const StateDict two_layers = file.tensors;
  for (const auto& [name, tensor] : two_layers) {
    for (int layer = 2; name.starts_with("blk.0.") && layer < 34; ++layer)
      file.tensors["blk." + std::to_string(layer) + name.substr(5)] = tensor;
  }
  file.metadata["gemma3.block_count"] = std::uint32_t{34};
  file.metadata.erase("gemma3.attention.sliding_window_pattern");
  file.metadata["gemma3.rope.freq_base"] = 1e6F;
  file.metadata["gemma3.rope.freq_base_swa"] = 1e4F;
  file.metadata["gemma3.rope.scaling.factor"] = 8.0F;
  const Tensor wanted = last_logits(file);

  std::erase_if(file.metadata, [](const auto& entry) {
    return entry.first.starts_with("gemma3.rope.") || entry.first.ends_with("epsilon");
  });
  file.tensors["v.patch_embedding.weight"] = ones({4, 3, 2, 2});
  file.tensors["mm.mm_soft_emb_norm.weight"] = ones({4});
  EXPECT_TRUE(matches(last_logits(file), wanted, f32_rounding));
}

TEST(GgufDecoder, KeepsTheGainOfYarnAsLlamaCppDoes) {
  EditedFile file("qwen3");
  file.metadata["qwen3.rope.scaling.type"] = std::string("yarn");
  file.metadata["qwen3.rope.scaling.factor"] = 4.0F;
  const Tensor wanted = last_logits(file);
  // DeepSeek-R1-0528-Qwen3-8B's config has this as attn_factor, which transformers ignores.
  file.metadata["qwen3.rope.scaling.yarn_attn_factor"] = 0.878F;
  EXPECT_TRUE(matches(last_logits(file), wanted));
}

TEST(GgufDecoder, HasTheStateDictOfItsFolderOrSaysWhereNot) {
  for (const char* name : {"gpt2", "gemma3", "qwen3_moe"}) {
    const StateDict state = Decoder(written(PatchedModel(name))).state_dict();
    const StateDict wanted = Decoder(tiny(name)).state_dict();
    ASSERT_EQ(state.size(), wanted.size());
    for (const auto& [key, value] : wanted)
      EXPECT_TRUE(matches(state.at(key), value.to(DType::f32))) << key;
  }
  const Decoder llama(written(PatchedModel("llama")));
  EXPECT_TRUE(throws([&] { llama.load_state_dict(Decoder(tiny("llama")).state_dict()); },
                     ErrorKind::argument,
                     {"q_proj.interleaved_weight", "k_proj.interleaved_bias"}));
}

TEST(GgufDecoder, TakesTheAdaptersOfItsFolder) {
  const Decoder from_folder(tiny("llama"));
  const Decoder from_file(written(PatchedModel("llama")));
  manual_seed(0);
  for (const auto& [name, in, out] : from_folder.projections()) {
    const nn::Linear adapter(in, out);
    from_folder.add_adapter(name, adapter);
    from_file.add_adapter(name, adapter);
  }
  const Tensor ids = expected("prompt").unsqueeze(0);
  const NoGrad no_grad;
  EXPECT_TRUE(matches(from_file(ids), from_folder(ids), f32_rounding));
}

TEST(GgufDecoder, IsQuantizedExceptWhereThatHurts) {
  const RandomLlama folder(256);
  std::map<std::string, std::string> reported;
  QuantizeProgress last;
  const auto note = [&](const QuantizeProgress& progress) {
    reported[progress.tensor] = progress.format;
    last = progress;
  };
  const std::string path = written(folder, "q4_k", {note});
  const gguf::Header header = gguf::read_header(path);
  for (const gguf::TensorInfo& each : header.tensors) {
    const char* matrix = each.name == "output.weight" ? "q6_k" : "q4_k";
    EXPECT_EQ(each.format, each.shape.size() == 1 ? "f32" : matrix) << each.name;
    EXPECT_EQ(reported[each.name], each.format);
  }
  EXPECT_EQ(std::get<std::uint32_t>(header.metadata.at("general.file_type")), 14U);

  // The same blocks, decoded into the folder's model, give the reference.
  const Decoder exact(folder.path());
  EXPECT_EQ(last.elements, exact.parameter_count());
  EXPECT_EQ(last.total_elements, last.elements);
  for (const auto& [name, weight] : exact.named_weights()) {
    const BlockFormat format = BlockFormat::named(name == "lm_head.weight" ? "q6_k" : "q4_k");
    weight.parameter().copy_(dequantize(quantize(weight.parameter(), format)));
  }
  const Tokens prompt = expected("prompt").to_vector<std::int64_t>();
  const Tensor wanted = Sequence(exact, 16).append(prompt);
  for (const bool maps : {false, true}) {
    const std::int64_t before = memory::statistics().live_bytes;
    const Decoder decoder(Source(path, {.mmap = maps}));
    const auto file_bytes = static_cast<std::int64_t>(std::filesystem::file_size(path));
    EXPECT_LT(memory::statistics().live_bytes - before, maps ? 1024 : file_bytes * 5 / 4);
    // Activations are rounded to 8 bits, and the logits' deviation is 1.
    EXPECT_TRUE(matches(Sequence(decoder, 16).append(prompt), wanted, {0, 0.1}));
  }
}

TEST(GgufDecoder, IsNotWrittenIfTheFormatCannotHoldIt) {
  const std::array<const char*, 3> cases[] = {
      {"gpt2", R"({"activation_function": "relu"})", "activation"},
      {"gemma3", R"({"query_pre_attn_scalar": 9})", "scale of attention"},
      {"gemma2", R"({"final_logit_softcapping": null})", "softcap"},
      {"qwen3_moe", R"({"norm_topk_prob": false})", "norm_topk_prob"},
      {"qwen2", R"({"rope_scaling": {"type": "llama3", "factor": 8, "low_freq_factor": 1,
          "high_freq_factor": 4}})",
       "rope scaling"}};
  for (const auto& each : cases) {
    const PatchedModel model(each[0], "config.json", each[1]);
    EXPECT_TRUE(throws([&] { written(model); }, ErrorKind::unsupported, {each[2]}));
    EXPECT_FALSE(std::filesystem::exists(model / "model.gguf"));
  }
  const PatchedModel model("gpt2");
  StateDict weights = load(model / "model.safetensors");
  weights["transformer.h.1.mlp.c_fc.weight"].fill_(NAN);
  save(model / "model.safetensors", weights);
  EXPECT_TRUE(throws([&] { written(model, "bf16"); }, ErrorKind::format, {"h.1.mlp.c_fc", "nan"}));
}

TEST(GgufDecoder, RefusesByNameWhatItLacks) {
  const std::pair<const char*, gguf::Value> features[] = {
      {"general.architecture", std::string("mamba")},
      {"llama.expert_count", std::uint32_t{8}},
      {"llama.attention.causal", false},
      {"llama.attention.value_length", std::uint32_t{4}},
      {"llama.attention.rope_pattern", std::vector<bool>{true, false}},
      {"llama.logit_scale", 2.0F},
      {"llama.rope.scaling.type", std::string("ntk")}};
  EditedFile file("llama");
  const gguf::Metadata original = file.metadata;
  for (const auto& feature : features) {
    file.metadata = original;
    file.metadata[feature.first] = feature.second;
    EXPECT_TRUE(
        throws([&] { file.decoder(); }, ErrorKind::unsupported, {"edited.gguf", feature.first}));
  }
}

TEST(GgufDecoder, ReportsAllTensorsThatDoNotFitItsMetadata) {
  EditedFile file("phi3");
  file.tensors["rope_factors_long.weight"] = tensor({1.0, 0.0});
  EXPECT_TRUE(
      throws([&] { file.decoder(); }, ErrorKind::format, {"rope_factors_long", "positive"}));
  file.tensors.erase("rope_factors_short.weight");
  file.tensors["blk.2.attn_norm.weight"] = ones({8});
  file.tensors["blk.0.ffn_up.weight"] = ones({12, 8});
  EXPECT_TRUE(
      throws([&] { file.decoder(); }, ErrorKind::format,
             {"missing (1): rope_factors_short.weight", "unexpected (1): blk.2.attn_norm.weight",
              "blk.0.ffn_up.weight is [12, 8] and should be [24, 8]"}));
}

TEST(GgufDecoder, RunsOrIsRefusedWhateverItsSettingsAre) {
  const gguf::Value values[] = {std::uint32_t{0},
                                std::uint32_t{1},
                                std::uint32_t{3},
                                std::int32_t{-1},
                                std::uint32_t{1 << 18},
                                1e-30F,
                                NAN,
                                std::vector<bool>{true}};
  int runs = 0;
  int refusals = 0;
  for (const std::string name : {"gemma3", "qwen3_moe"}) {
    EditedFile file(name);
    const gguf::Metadata original = file.metadata;
    int turn = 0;
    for (const auto& entry : original) {
      if (!entry.first.starts_with(name.substr(0, 5))) continue;
      for (int each = 0; each < 4; ++each, turn += 3) {
        file.metadata = original;
        file.metadata[entry.first] = values[(turn + turn / 24) % std::size(values)];
        try {
          EXPECT_EQ(Sequence(file.decoder(), 1).append({5}).shape(), Shape{300});
          ++runs;
        } catch (const Error& error) {
          EXPECT_NE(std::string(error.what()).find("edited.gguf"), std::string::npos)
              << entry.first << ": " << error.what();
          ++refusals;
        }
      }
    }
  }
  EXPECT_GT(runs, 10);
  EXPECT_GT(refusals, 10);
}

}  // namespace
}  // namespace weft::test::gguf_decoder_test
