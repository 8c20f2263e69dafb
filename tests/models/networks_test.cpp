#include <algorithm>
#include <cmath>
#include <thread>

#include <weft/models.h>
#include <weft/weft.h>

#include "support/expect.h"
#include "support/tiny_models.h"

namespace weft::test::networks_test {
namespace {

using namespace models;

constexpr Tolerance f32_rounding = {1e-4, 1e-4};

Tokens prompt() { return expected("prompt").to_vector<std::int64_t>(); }
Tokens continuation(int number) {
  return expected("decoder." + std::to_string(number) + ".tokens").to_vector<std::int64_t>();
}

TEST(Decoder, GivesTheLogitsAndTokensOfTransformers) {
  const json::Array cases = read_json(tiny("models.json"))["decoders"].as_array();
  for (const Device device : Device::all()) {
    for (int number = 0; number < (device.is_cpu() ? std::ssize(cases) : 2); ++number) {
      SCOPED_TRACE(to_string(device) + cases[number].dump());
      const Decoder decoder(
          PatchedModel(cases[number][0].as_string(), cases[number][1].dump()).path(), {device});
      const Tensor logits = expected("decoder." + std::to_string(number) + ".logits");
      EXPECT_TRUE(matches(decoder(expected("prompt").to(device).unsqueeze(0))(0, -1).to(Device()),
                          logits, f32_rounding));
      Tokens tokens = continuation(number);
      std::erase(tokens, 0);
      EXPECT_EQ(decoder.generate(prompt(), {.max_tokens = 20}), tokens);
    }
  }
}

TEST(Decoder, RunsInSixteenBits) {
  for (const auto& [dtype, error] : {std::pair(DType::f16, 0.02), std::pair(DType::bf16, 0.15)}) {
    for (const auto& [name, result] :
         {std::pair("gpt2", "decoder.0.logits"), std::pair("llama", "decoder.1.logits")}) {
      Sequence sequence(Decoder(tiny(name), {.dtype = dtype}), 16);
      Tensor logits;
      for (const std::int64_t token : prompt()) logits = sequence.append({token});
      EXPECT_EQ(logits.dtype(), dtype);
      EXPECT_TRUE(matches(logits.to(DType::f32), expected(result), {0, error})) << name;
    }
  }
}

TEST(Decoder, MakesAThousandTokensWithAPlanForEachSizeOfTheCache) {
  const Decoder decoder(tiny("llama"));
  Tokens text = decoder.generate({1}, {.max_tokens = 1000, .stop_tokens = Tokens()});
  ASSERT_EQ(text.size(), 1000U);
  EXPECT_EQ(decoder.plans().statistics().misses, 3);

  // A long prompt is read in parts.
  text.insert(text.begin(), 1);
  Sequence sequence(decoder, 1001);
  EXPECT_TRUE(
      matches(sequence.append(text), decoder(tensor(text).unsqueeze(0))(0, -1), f32_rounding));
  EXPECT_TRUE(throws([&] { sequence.append({1}); }, ErrorKind::argument, {"cannot take 1 more"}));
  sequence.truncate(700);
  EXPECT_EQ(sample(sequence.append({text[700]})), text[701]);
}

TEST(Decoder, StopsWhereItIsTold) {
  const Decoder decoder(tiny("gpt2"));
  const Tokens all = continuation(0);
  const auto other = std::ranges::find_if(all, [&](std::int64_t token) { return token != all[0]; });
  EXPECT_EQ(decoder.generate(prompt(), {.stop_tokens = Tokens{*other}}),
            Tokens(all.begin(), other));
  EXPECT_EQ(decoder.generate(prompt(), {.on_token = [](std::int64_t) { return false; }}),
            Tokens{all[0]});
  EXPECT_EQ(decoder.generate(prompt(), {.max_tokens = 0}), Tokens());
  EXPECT_EQ(decoder.generate({}, {.max_tokens = 3}), decoder.generate({0}, {.max_tokens = 3}));
  EXPECT_EQ(
      decoder.generate(Tokens(60, 1), {.max_tokens = INT64_MAX, .stop_tokens = Tokens()}).size(),
      5U);
  EXPECT_TRUE(throws([&] { decoder.generate(Tokens(65, 1)); }, ErrorKind::argument,
                     {"65 tokens", "at most 64"}));
  EXPECT_TRUE(throws([&] { decoder.generate({300}); }, ErrorKind::index, {"vocabulary of 300"}));
}

TEST(Decoder, StopsWhenItIsCancelled) {
  const Decoder decoder(tiny("llama"));
  std::stop_source source;
  int made = 0;
  const auto stop_at_third = [&](std::int64_t /*token*/) {
    if (++made == 3) std::jthread([&] { source.request_stop(); }).join();
    return true;
  };
  const auto generate = [&] {
    const Cancellable scope(source.get_token());
    decoder.generate(prompt(), {.max_tokens = 20, .on_token = stop_at_third});
  };
  EXPECT_TRUE(throws(generate, ErrorKind::cancelled, {"cancelled"}));
  EXPECT_EQ(made, 3);
  EXPECT_EQ(decoder.generate(prompt(), {.max_tokens = 20}), continuation(1));
}

TEST(Decoder, ServesSeveralThreads) {
  const Decoder decoder(tiny("llama"));
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread(
        [&] { EXPECT_EQ(decoder.generate(prompt(), {.max_tokens = 20}), continuation(1)); });
  }
}

TEST(Decoder, ReadsShardsOldNamesAndAConfigFromWindows) {
  const PatchedModel copy("gpt2");
  StateDict weights = load(copy / "model.safetensors").under("transformer.");
  weights["h.0.attn.bias"] = ones({1, 1, 4, 4});
  save(copy / "model.safetensors.index.json", weights, {.max_shard_bytes = 9000});
  std::filesystem::remove(copy / "model.safetensors");
  std::string config = "\xef\xbb\xbf";
  for (const char letter : copy.read("config.json"))
    config += letter == '\n' ? "\r\n" : std::string(1, letter);
  copy.write("config.json", config);
  const ScratchFolder outer;
  std::filesystem::copy(copy.path(), outer / "mön modèle");
  EXPECT_EQ(
      Decoder(std::filesystem::path(outer / "mön modèle")).generate(prompt(), {.max_tokens = 20}),
      continuation(0));
}

TEST(Decoder, RefusesByNameWhatItLacks) {
  const std::pair<const char*, const char*> features[] = {
      {R"({"model_type": "gemma"})", "gemma"},
      {R"({"hidden_act": "xielu"})", "xielu"},
      {R"({"rope_scaling": {"rope_type": "proportional"}})", "proportional"},
      {R"({"partial_rotary_factor": 0.5})", "partial_rotary_factor"},
      {R"({"quantization_config": {"bits": 4}})", "quantization_config"},
      {R"({"layer_types": ["full_attention", "chunked_attention"]})", "chunked_attention"},
      {R"({"is_causal": false})", "is_causal"},
      {R"({"model_type": "llama", "sliding_window": 16})", "sliding_window"}};
  for (const auto& feature : features) {
    const PatchedModel model("qwen2", "config.json", feature.first);
    EXPECT_TRUE(throws([&] { Decoder{model.path()}; }, ErrorKind::unsupported,
                       {"config.json", feature.second}));
  }
  const PatchedModel groups("gpt2", R"({"generation_config.json": {"num_beam_groups": 2}})");
  EXPECT_TRUE(throws([&] { Decoder(groups.path()).generate({1}); }, ErrorKind::unsupported,
                     {"num_beam_groups"}));
}

TEST(Decoder, SlidesItsWindowWithOnePlan) {
  const PatchedModel model("mistral", "config.json", R"({"sliding_window": 4})");
  for (const Device device : Device::all()) {
    const Decoder decoder(model.path(), {device});
    EXPECT_EQ(decoder.generate(prompt(), {.max_tokens = 20}), continuation(9)) << device;
    EXPECT_EQ(decoder.plans().statistics().misses, 1);
  }
}

TEST(Decoder, SeesOnlyItsWindowInALongText) {
  const Decoder decoder(PatchedModel("mistral", "config.json", R"({"sliding_window": 4})").path());
  const Tensor ids = remainder(arange(700) * arange(700), 299);
  const Tensor whole = decoder(ids.unsqueeze(0))(0);
  // Through two layers a token depends on six earlier ones, and only on how far back they are.
  const auto from_its_reach = [&](std::int64_t last) {
    return decoder(ids.narrow(0, last - 6, 7).unsqueeze(0))(0, -1);
  };
  Sequence sequence(decoder, 700);
  for (const std::int64_t size : {700, 514, 513, 257, 258, 259, 9, 12}) {
    sequence.truncate(std::min(sequence.size(), size - 1));
    const Tensor rest = ids.narrow(0, sequence.size(), size - sequence.size());
    const Tensor logits = from_its_reach(size - 1);
    EXPECT_TRUE(matches(sequence.append(rest.to_vector<std::int64_t>()), logits, f32_rounding));
    EXPECT_TRUE(matches(whole(size - 1), logits, f32_rounding)) << size;
  }
}

TEST(Decoder, HasTheContextThatItsArchitectureAndScalingGive) {
  const auto context = [](const char* name, const char* patch) {
    return Decoder(PatchedModel(name, "config.json", patch).path()).context_length();
  };
  EXPECT_EQ(context("mistral", "{}"), 131072);
  EXPECT_EQ(context("qwen2", R"({"max_position_embeddings": null})"), 32768);
  EXPECT_EQ(context("llama", R"({"rope_scaling": {"type": "linear", "factor": 4}})"), 8192);
  EXPECT_EQ(context("llama", R"({"rope_scaling": {"type": "llama3", "factor": 32,
      "low_freq_factor": 1, "high_freq_factor": 4, "original_max_position_embeddings": 128}})"),
            2048);
}

TEST(Decoder, PassesOverTheHeadsOfOtherTasks) {
  for (const auto& [name, number] : {std::pair("gpt2", 0), std::pair("llama", 1)}) {
    const PatchedModel model(name);
    StateDict weights = load(model / "model.safetensors");
    for (const char* spare : {"v_head.summary.weight", "score.weight", "model.projector.weight"})
      weights[spare] = ones({1, 16});
    save(model / "model.safetensors", weights);
    EXPECT_EQ(Decoder(model.path()).generate(prompt(), {.max_tokens = 20}), continuation(number));

    // Without this one, the logits would not be the model's.
    weights["lm_head.bias"] = ones({300});
    save(model / "model.safetensors", weights);
    EXPECT_TRUE(throws([&] { Decoder{model.path()}; }, ErrorKind::format, {"lm_head.bias"}));
  }
}

TEST(Decoder, ReportsAllThatDoesNotFitItsConfig) {
  const PatchedModel model(
      "qwen2",
      R"({"config.json": {"num_hidden_layers": 1, "intermediate_size": 8, "tie_word_embeddings": false}})");
  EXPECT_TRUE(
      throws([&] { Decoder{model.path()}; }, ErrorKind::format,
             {model.path(), "missing (1): lm_head.weight", "unexpected (12)", "misshapen (3)"}));
  for (const char* patch :
       {R"({"n_head": 0})", R"({"n_head": 3})", R"({"n_layer": 1e12})", R"({"n_embd": "16"})"}) {
    const PatchedModel broken("gpt2", "config.json", patch);
    EXPECT_TRUE(throws([&] { Decoder{broken.path()}; }, ErrorKind::format,
                       {json::parse(patch).as_object().begin()->first, "should"}));
  }
}

TEST(Decoder, TrainsOnlyItsAdaptersAndThenGeneratesWithThem) {
  const Decoder decoder(tiny("llama"));
  EXPECT_EQ(decoder.generate(prompt(), {.max_tokens = 20}), continuation(1));
  for (const auto& [name, in, out] : decoder.projections())
    decoder.add_adapter(name, nn::Linear(zeros({out, in})));
  ASSERT_EQ(decoder.trainable_parameters().size(), 14U);
  EXPECT_TRUE(decoder.named_parameters().contains("model.layers.1.mlp.up_proj.adapter.weight"));
  const optim::Adam adam(decoder.trainable_parameters(), {.lr = 0.02});
  for (int step = 0; step < 60; ++step)
    adam.step(backward(cross_entropy(decoder(arange(1, 7).unsqueeze(0))(0), arange(2, 8))));
  EXPECT_EQ(decoder.generate({1}, {.max_tokens = 6}), (Tokens{2, 3, 4, 5, 6, 7}));
  EXPECT_TRUE(throws([&] { decoder.add_adapter("q", nn::Identity()); }, ErrorKind::argument,
                     {"no projection 'q'"}));
}

TEST(Sampling, DrawsWithTheRightProbabilities) {
  const Tensor logits = log(tensor({0.1, 0.4, 0.2, 0.3}));
  const auto shares = [&](SamplingOptions options) {
    options.generator = Generator(1);
    std::vector<float> counts(4);
    for (int draw = 0; draw < 2000; ++draw) counts.at(sample(logits, options)) += 1;
    return tensor(counts) / 2000;
  };
  // Four standard deviations, and none at all for a share of 0.
  const auto are = [](const Tensor& seen, const Tensor& wanted) {
    return all(abs(seen - wanted) <= 4 * sqrt(wanted * (1 - wanted) / 2000)).item<bool>();
  };
  EXPECT_TRUE(are(shares({.temperature = 1}), tensor({0.1, 0.4, 0.2, 0.3})));
  EXPECT_TRUE(are(shares({.temperature = 0.5}), tensor({1.0, 16.0, 4.0, 9.0}) / 30));
  EXPECT_TRUE(are(shares({.temperature = 1, .top_k = 2}), tensor({0.0, 4.0, 0.0, 3.0}) / 7));
  EXPECT_TRUE(are(shares({.temperature = 1, .top_p = 0.75}), tensor({0.0, 4.0, 2.0, 3.0}) / 9));
  EXPECT_EQ(sample(logits, {.temperature = 1e-300}), 1);
  EXPECT_EQ(sample(logits, {.temperature = 9, .top_p = 0}), 1);
  EXPECT_TRUE(
      throws([&] { sample(logits, {.temperature = -1}); }, ErrorKind::argument, {"temperature"}));
  EXPECT_TRUE(throws([&] { sample(logits * NAN); }, ErrorKind::arithmetic, {"nan"}));
}

TEST(Encoder, PoolsAsSentenceTransformersDoes) {
  const json::Array cases = read_json(tiny("models.json"))["encoders"].as_array();
  const json::Array listed = read_json(tiny("tokenizers.json"))["texts"].as_array();
  std::vector<std::string> texts;
  texts.reserve(listed.size());
  for (const json::Value& text : listed) texts.push_back(text.as_string());
  for (const Device device : Device::all()) {
    for (int number = device.is_cpu() ? 0 : 2; number < std::ssize(cases); ++number) {
      const Encoder encoder(
          PatchedModel(cases[number][0].as_string(), cases[number][1].dump()).path(), {device});
      const Tensor rows = expected("encoder." + std::to_string(number));
      EXPECT_TRUE(matches(encoder.embed(texts).to(Device()), rows, f32_rounding))
          << number << device;
      EXPECT_EQ(encoder.embed({}).shape(), (Shape{0, rows.size(1)}));
    }
  }
  EXPECT_TRUE(matches(Encoder(tiny("bert"), {.dtype = DType::f16}).embed(texts),
                      expected("encoder.0"), {0, 0.02}));
}

TEST(Encoder, TakesAMaskAndTypes) {
  const Tensor ids = expected("encoder.ids");
  EXPECT_TRUE(matches(Encoder(tiny("bert"))(ids, {ids != 9, remainder(ids, 2)}),
                      expected("encoder.states"), f32_rounding));
}

TEST(Encoder, RefusesByNameWhatItLacks) {
  const std::pair<const char*, const char*> features[] = {
      {R"({"config.json": {"position_embedding_type": "relative_key"}})", "relative_key"},
      {R"({"config.json": {"model_type": "albert"}})", "albert"},
      {R"({"modules.json": [{"type": "sentence_transformers.models.LSTM"}]})", "LSTM"}};
  for (const auto& feature : features) {
    EXPECT_TRUE(throws([&] { Encoder{PatchedModel("bert", feature.first).path()}; },
                       ErrorKind::unsupported, {feature.second}));
  }
}

/// Patches that make the tiny BERT a sentence-transformers model with a prompt of two tokens.
constexpr std::string_view with_prompt = R"({
    "modules.json": [{"type": "Transformer"}, {"type": "Pooling", "path": "pooling"}],
    "pooling/config.json": {"pooling_mode": "mean"},
    "sentence_bert_config.json": {"max_seq_length": 7},
    "config_sentence_transformers.json": {"prompts": {"q": ":: "}, "default_prompt_name": "q"}})";

TEST(Encoder, CountsItsPromptTowardsTruncation) {
  const Encoder encoder(PatchedModel("bert", with_prompt).path());
  EXPECT_FALSE(encoder.truncates("..."));
  EXPECT_TRUE(encoder.truncates("...."));
}

TEST(Encoder, DoesNotDropAClassificationHeadInSilence) {
  const auto with_head = [](std::int64_t labels, std::string_view patches) {
    const PatchedModel model("bert", patches);
    StateDict weights = load(model / "model.safetensors");
    weights["classifier.weight"] = ones({labels, 16});
    save(model / "model.safetensors", weights);
    return Encoder(model.path());
  };
  EXPECT_TRUE(
      throws([&] { with_head(1, "{}").embed({"a"}); }, ErrorKind::unsupported, {"cross-encoder"}));
  EXPECT_TRUE(with_head(3, "{}").drops_head());
  EXPECT_EQ(with_head(1, with_prompt).embed({"a"}).shape(), (Shape{1, 16}));
  EXPECT_FALSE(Encoder(tiny("bert")).drops_head());
}

TEST(Classifier, GivesThePixelsAndLogitsOfTransformers) {
  const Tensor image = read_image(tiny("images/picture.png"));
  for (const Device device : Device::all()) {
    for (const std::string name : {"resnet", "resnet_basic"}) {
      const Classifier classifier(tiny(name), {device});
      const Tensor pixels = expected(name + ".pixels");
      const Tensor logits = expected(name + ".logits");
      // Pillow's weights have 22 bits, so a value may round to the next of the 256 levels.
      EXPECT_TRUE(
          matches(classifier.preprocess(image).to(Device()), pixels, {0, 1.01 / 255 / 0.2}));
      EXPECT_TRUE(matches(classifier(pixels.to(device).unsqueeze(0))(0).to(Device()), logits,
                          f32_rounding));
      const std::vector<Prediction> best = classifier.classify(image, 99);
      ASSERT_EQ(best.size(), 7U);
      EXPECT_EQ(best[0].index, argmax(logits).item<std::int64_t>());
      for (const Prediction& each : best)
        EXPECT_NEAR(each.probability, softmax(logits, 0)(each.index).item(), 1e-3);
    }
  }
}

TEST(Images, AreReadAsPillowReadsThem) {
  for (const auto& entry : std::filesystem::directory_iterator(tiny("images"))) {
    // JPEG leaves the last bits to the decoder.
    const double levels = entry.path().extension() == ".jpg" ? 3 : 0;
    EXPECT_TRUE(matches(read_image(entry.path()),
                        expected("image." + entry.path().filename().string()), {0, levels}))
        << entry;
  }
}

/// Changes a PNG's header, and gives it the checksum that then fits.
std::string png_with_size(std::string png, std::uint32_t height, std::uint32_t width) {
  const auto put = [&](std::size_t at, std::uint32_t number) {
    for (std::size_t i = 0; i < 4; ++i) png[at + i] = static_cast<char>(number >> (24 - 8 * i));
  };
  put(16, width);
  put(20, height);
  std::uint32_t checksum = ~0U;
  for (const char byte : png.substr(12, 17)) {
    checksum ^= static_cast<std::uint8_t>(byte);
    for (int bit = 0; bit < 8; ++bit) checksum = checksum >> 1 ^ (checksum & 1) * 0xedb88320;
  }
  put(29, ~checksum);
  return png;
}

TEST(Images, AreRefusedIfCutOffOrOfAnotherKind) {
  const PatchedModel folder("images");
  const auto refuses = [&](const std::string& content, std::string_view cause) {
    return throws([&] { read_image(folder.write("bad", content)); }, ErrorKind::format,
                  {folder / "bad", cause});
  };
  for (const std::string& whole : {folder.read("RGBA.png"), folder.read("turned_6.jpg")}) {
    for (std::size_t size = 8; size < whole.size() - 4; size += 5)
      EXPECT_TRUE(refuses(whole.substr(0, size), "cut off"));
  }
  EXPECT_TRUE(refuses("GIF89a", "neither a JPEG nor a PNG"));
  EXPECT_TRUE(refuses(folder.read("L.png").replace(16, 8, std::string("\0\0\x50\0\0\0\x50\0", 8)),
                      "the limit is"));
  EXPECT_TRUE(refuses(png_with_size(folder.read("L.png"), 0x5000, 0x5000), "the limit is"));
}

TEST(Images, AreRefusedIfDamagedOrTooLarge) {
  const PatchedModel folder("images");
  const auto refuses = [&](const std::string& content, std::string_view cause) {
    return throws([&] { read_image(folder.write("bad", content)); }, ErrorKind::format,
                  {folder / "bad", cause});
  };
  const std::string jpeg = folder.read("turned_1.jpg");
  const auto with_size = [&](const char* height_and_width) {
    return std::string(jpeg).replace(jpeg.find("\xff\xc0") + 5, 4, height_and_width);
  };
  EXPECT_TRUE(refuses(with_size("\x50\x01\x50\x01"), "the limit is"));
  EXPECT_TRUE(refuses(with_size("\x01\x01\x01\x01"), "premature end"));

  std::string progressive = folder.read("progressive.jpg");
  const std::size_t last_scan = progressive.rfind("\xff\xda");
  const std::string again = progressive.substr(last_scan, progressive.size() - 2 - last_scan);
  EXPECT_TRUE(refuses(progressive.insert(last_scan, again), "cannot be decoded"));

  const std::string png = folder.read("L.png");
  EXPECT_TRUE(refuses(std::string(png).replace(png.find("IDAT") + 12, 2, "??"), "IDAT"));
  EXPECT_TRUE(refuses(png_with_size(png, 1, 1 << 28), "cut off"));
}

}  // namespace
}  // namespace weft::test::networks_test
