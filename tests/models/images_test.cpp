// The models for images, against what make_vision_data.py wrote.

#include <algorithm>
#include <random>
#include <thread>

#include <weft/models.h>
#include <weft/weft.h>

#include "support/expect.h"
#include "support/tiny_models.h"

namespace weft::test::images_test {
namespace {

using namespace models;

constexpr Tolerance f32_rounding = {1e-4, 1e-4};

Tensor theirs(const std::string& name) {
  return load(tiny("vision/expected.safetensors")).at(name);
}
json::Value inputs() { return read_json(tiny("vision/inputs.json")); }
Tensor picture() { return read_image(tiny("images/picture.png")); }

/// The picture's pixels and their mirror image.
Tensor pair_for(const ImageModel& model) {
  const Tensor pixels = model.preprocess(picture());
  return stack({pixels, flip(pixels, 2)});
}

PatchedModel with_config(const std::string& name, const std::string& patch) {
  return PatchedModel("vision/" + name, "config.json", patch);
}

class ImageFamily : public testing::TestWithParam<std::string> {
 public:
  Tensor reference(const std::string& what) const { return theirs(GetParam() + '.' + what); }

  const std::string folder = tiny("vision/" + GetParam());
};

INSTANTIATE_TEST_SUITE_P(, ImageFamily,
                         testing::Values("vit", "dinov2", "dinov2_swiglu", "clip", "convnext",
                                         "resnet18", "ecaresnet26t", "resnetblur50d", "resnetrs50",
                                         "seresnextaa101d_32x8d"),
                         [](const auto& test) { return test.param; });

TEST_P(ImageFamily, GivesTheLabelsAndEmbeddingsOfItsLibrary) {
  const Classifier classifier(folder);
  EXPECT_TRUE(matches(classifier(pair_for(classifier)), reference("logits"), f32_rounding));
  const Tensor probabilities = softmax(reference("logits")(0), 0);
  const std::vector<Prediction> best = classifier.classify(picture());
  ASSERT_EQ(best.size(), 3U);
  EXPECT_EQ(best[0].index, argmax(probabilities).item<std::int64_t>());
  for (const Prediction& each : best) {
    EXPECT_NEAR(each.probability, probabilities(each.index).item(), 1e-4);
    EXPECT_EQ(each.label, (std::array{"ash", "birch", "cedar"}[each.index]));
  }
  const ImageEncoder encoder(folder);
  EXPECT_TRUE(matches(encoder(pair_for(encoder)), reference("features"), f32_rounding));
  EXPECT_TRUE(
      matches(encoder.embed({picture()})(0), normalize(reference("features"))(0), f32_rounding));
}

TEST_P(ImageFamily, HasTheGradientsOfItsLibrary) {
  const Classifier classifier(folder);
  classifier.requires_grad_(true);
  classifier.train();
  const Tensor logits = classifier(pair_for(classifier));
  EXPECT_TRUE(matches(logits.detach(), reference("training"), {1e-3, 1e-3}));
  const Gradients gradients = backward(sum(logits * logits));
  Tensors norms;
  for (const Tensor& parameter : classifier.parameters()) {
    if (gradients.contains(parameter)) norms.push_back(vector_norm(gradients[parameter]));
  }
  EXPECT_TRUE(matches(sort(stack(norms)).values, reference("gradients"), {1e-2, 1e-3}));
}

TEST_P(ImageFamily, LearnsWithANewHeadAndIsSaved) {
  manual_seed(0);
  const auto model = Classifier::with_new_head(folder, {"as it is", "mirrored"});
  EXPECT_TRUE(model.is_training());
  const Tensor pixels = pair_for(model);
  const optim::AdamW adam(model.parameters(), {.lr = 1e-2});
  const auto loss = [&] { return cross_entropy(model(pixels), arange(2)); };
  const double before = loss().item();
  for (int step = 0; step < 3; ++step) adam.step(backward(loss()));
  EXPECT_LT(loss().item(), before);

  // Labelling in training mode neither uses a batch's statistics nor changes the running ones.
  const Prediction while_training = model.classify(picture())[0];
  const ScratchFolder saved;
  model.save(saved.path());
  const Classifier again(saved.path());
  EXPECT_EQ(again.labels(), model.labels());
  EXPECT_NEAR(again.classify(picture())[0].probability, while_training.probability, 1e-5);
  model.eval();
  EXPECT_TRUE(matches(again(pixels), model(pixels).detach(), f32_rounding));

  ImageEncoder(folder).save(saved.path());
  EXPECT_TRUE(matches(ImageEncoder(saved.path())(pixels), reference("features"), f32_rounding));
  EXPECT_TRUE(throws([&] { Classifier{saved.path()}; }, ErrorKind::unsupported,
                     {"weft embed", "with_new_head"}));
}

TEST(ImageModels, RunOnEachDevice) {
  for (const Device device : Device::all()) {
    const ImageEncoder encoder(tiny("vision/dinov2"), {device});
    const Tensor rows = encoder.embed({flip(picture(), 0), picture(), picture()}).to(Device());
    const Tensor row = normalize(theirs("dinov2.features"))(0);
    EXPECT_TRUE(matches(rows.narrow(0, 1, 2), stack({row, row}), f32_rounding)) << device;
  }
}

TEST(ImageModels, RunInFewerBits) {
  for (const std::string name : {"dinov2", "convnext", "resnet18"}) {
    const std::string folder = tiny("vision/" + name);
    const double probability = amax(softmax(theirs(name + ".logits")(0), 0)).item();
    const Classifier narrow(folder, {.dtype = DType::f16});
    EXPECT_NEAR(narrow.classify(picture())[0].probability, probability, 0.01) << name;
    const Classifier quantized(folder);
    // This ResNet's only linear layer is narrower than a block.
    EXPECT_EQ(nn::quantize(quantized, BlockFormat::named("q8_0")).empty(), name == "resnet18");
    EXPECT_NEAR(quantized.classify(picture())[0].probability, probability, 0.01) << name;
  }
}

TEST(ImageModels, TakePixelsOfAnySize) {
  for (const std::string name : {"vit", "dinov2", "clip", "convnext"}) {
    const ImageEncoder encoder(tiny("vision/" + name));
    EXPECT_TRUE(matches(encoder.hidden_states(pair_for(encoder).narrow(3, 0, 9)),
                        theirs(name + ".narrow_states"), f32_rounding))
        << name;
  }
}

TEST(ImageModels, HaveDropoutWhereTransformersHasIt) {
  for (const std::string name : {"vit", "dinov2"}) {
    for (const std::string key : {"hidden_dropout_prob", "attention_probs_dropout_prob"}) {
      const Classifier model(with_config(name, "{\"" + key + "\": 1}").path());
      model.train();
      EXPECT_TRUE(matches(model(pair_for(model)), theirs(name + '.' + key), f32_rounding)) << key;
      EXPECT_NEAR(model.classify(picture())[0].probability,
                  amax(softmax(theirs(name + ".logits")(0), 0)).item(), 1e-4);
    }
  }
}

TEST(ImageModels, DropAtRandomOnlyInTrainingMode) {
  const std::string resnet = R"({"model_args": {"layers": [2, 1, 1, 1], "channels": [4, 4, 4, 8],)";
  const std::pair<std::string, std::string> cases[] = {
      {"dinov2", R"({"drop_path_rate": 0.5})"},
      {"convnext", R"({"drop_path_rate": 0.5})"},
      {"resnet18", resnet + R"("drop_path_rate": 0.5}})"},
      {"resnet18", resnet + R"("drop_rate": 0.5}})"}};
  manual_seed(0);
  for (const auto& [name, patch] : cases) {
    const Classifier model(with_config(name, patch).path());
    EXPECT_TRUE(matches(model(pair_for(model)), theirs(name + ".logits"), f32_rounding)) << patch;
    model.train();
    const Tensor copies = repeat(pair_for(model).narrow(0, 0, 1), {8, 1, 1, 1});
    EXPECT_GT(amax(var(model(copies), 0)).item(), 1e-4) << patch;
  }
}

TEST(ImageModels, GiveEachImageOfABatchWhatItGetsAlone) {
  const PatchedModel uncropped("vision/dinov2", "preprocessor_config.json",
                               R"({"do_center_crop": false})");
  for (const std::string& folder : {tiny("vision/vit"), std::string(uncropped.path())}) {
    const ImageEncoder encoder(folder);
    Tensors images;
    for (std::int64_t width = 3; width < 24; width += 3)
      images.push_back(picture().narrow(1, 0, width));
    const Tensor rows = encoder.embed(images);
    std::vector<std::jthread> threads;
    threads.reserve(images.size());
    for (std::int64_t i = 0; i < std::ssize(images); ++i) {
      threads.emplace_back([&, i] {
        const Tensor alone = normalize(encoder(encoder.preprocess(images[i]).unsqueeze(0)));
        EXPECT_TRUE(matches(rows(i), alone(0), f32_rounding));
        EXPECT_TRUE(matches(encoder.embed({images[i]}), alone, f32_rounding));
      });
    }
    EXPECT_EQ(encoder.embed({}).shape(), (Shape{0, 8}));
  }
  EXPECT_TRUE(Classifier(tiny("vision/vit")).classify_batch({}).empty());
}

TEST(ImageModels, LoadTheStateDictsOfTransformers) {
  const PatchedModel vit("vision/vit");
  save(vit / "model.safetensors", load(tiny("vision/vit_state_dict.safetensors")));
  const Classifier from_vit(vit.path());
  EXPECT_TRUE(matches(from_vit(pair_for(from_vit)), theirs("vit.logits"), f32_rounding));

  const PatchedModel timm = with_config("resnet18", R"({"model_type": "timm_wrapper"})");
  StateDict wrapped;
  wrapped.update(load(timm / "model.safetensors"), "timm_model.");
  save(timm / "model.safetensors", wrapped);
  const Classifier from_timm(timm.path());
  EXPECT_TRUE(matches(from_timm(pair_for(from_timm)), theirs("resnet18.logits"), f32_rounding));
}

TEST(ImageModels, SaveTheTensorsThatOnlyTransformersReads) {
  const ScratchFolder saved;
  ImageEncoder(tiny("vision/dinov2")).save(saved.path());
  EXPECT_TRUE(
      matches(load(saved / "model.safetensors").at("embeddings.mask_token"),
              load(tiny("vision/dinov2/model.safetensors")).at("dinov2.embeddings.mask_token")));
}

TEST(ImageModels, NameTheClassesOfTimm) {
  const auto labels = [](const std::string& names) {
    return Classifier(with_config("resnet18", "{\"label_names\":" + names + '}').path()).labels();
  };
  EXPECT_EQ(labels("null"), (std::vector<std::string>{"LABEL_0", "LABEL_1", "LABEL_2"}));
  EXPECT_EQ(labels(R"({"1": "b"})"), (std::vector<std::string>{"LABEL_0", "b", "LABEL_2"}));
  EXPECT_TRUE(throws([&] { labels(R"(["a"])"); }, ErrorKind::format, {"label_names", "3 classes"}));
}

TEST(ImageModels, RefuseWhatTheyCannotDo) {
  const auto refuses = [](const std::string& name, const std::string& patch, ErrorKind kind,
                          std::string_view cause) {
    return throws([&] { Classifier{with_config(name, patch).path()}; }, kind, {cause});
  };
  constexpr ErrorKind unsupported = ErrorKind::unsupported;
  for (const std::string name : {"vit_base_patch16_224", "resnet19", "resnet18x", "resnext50", ""})
    EXPECT_TRUE(refuses("resnet18", "{\"architecture\":\"" + name + "\"}", unsupported, "ONNX"));
  EXPECT_TRUE(
      refuses("resnet18", R"({"model_args": {"output_stride": 8}})", unsupported, "stride"));
  EXPECT_TRUE(refuses("resnet18", R"({"global_pool": "max"})", unsupported, "global_pool"));
  EXPECT_TRUE(refuses("resnet18", R"({"pretrained_cfg": {"crop_mode": "border"}})", unsupported,
                      "crop_mode"));
  EXPECT_TRUE(refuses("resnet18", R"({"pretrained_cfg": {"std": [1, 0, 1]}})", ErrorKind::format,
                      "positive"));
  EXPECT_TRUE(refuses("vit", R"({"patch_size": 13})", ErrorKind::format, "at most image_size"));
  EXPECT_TRUE(refuses("vit", R"({"image_size": 16})", ErrorKind::format, "position_embeddings"));
  EXPECT_TRUE(refuses("convnext", R"({"num_stages": 3})", ErrorKind::format, "num_stages"));
  EXPECT_TRUE(
      refuses("dinov2", R"({"architectures": ["Dinov2Model"]})", unsupported, "weft embed"));
  EXPECT_TRUE(throws([] { ImageEncoder{tiny("gpt2")}; }, unsupported, {"weft generate"}));

  const ImageEncoder encoder(tiny("vision/vit"));
  EXPECT_TRUE(throws([&] { encoder.embed_texts({"a"}); }, unsupported, {"only images"}));
  EXPECT_TRUE(throws([&] { encoder(picture()); }, ErrorKind::shape, {"preprocess"}));
  EXPECT_TRUE(throws([&] { encoder.embed({zeros({3, 12, 12})}); }, ErrorKind::shape, {"u8"}));
  const Tensor endless = picture()(0, 0).expand({1, 1 << 23, 3});
  EXPECT_TRUE(throws([&] { encoder.embed({endless}); }, ErrorKind::shape, {"limit for a side"}));
}

TEST(Preprocessing, GivesThePixelsOfTransformersAndTimm) {
  const Tensors images = {picture(), picture().transpose(0, 1),
                          picture().reshape({-1, 2, 3}).narrow(0, 0, 400)};
  const auto check = [&](const PatchedModel& folder, const std::string& result) {
    const ImageEncoder model(folder.path());
    for (std::int64_t i = 0; i < 3; ++i)
      EXPECT_TRUE(matches(model.preprocess(images[i]), theirs(result)(i), {0, 1e-5})) << result;
  };
  const json::Value cases = inputs();
  for (std::size_t i = 0; i < cases["processors"].size(); ++i) {
    check(PatchedModel("vision/vit", "preprocessor_config.json", cases["processors"][i].dump()),
          "processor." + std::to_string(i));
  }
  for (std::size_t i = 0; i < cases["transforms"].size(); ++i) {
    check(with_config("resnet18", "{\"pretrained_cfg\":" + cases["transforms"][i].dump() + '}'),
          "transform." + std::to_string(i));
  }
}

TEST(Preprocessing, KeepsAnImageOfOneColourAtAnySize) {
  std::mt19937 random(0);
  const auto side = [&] {
    return static_cast<std::int64_t>(1 + random() % (1U << (random() % 10)));
  };
  for (const std::string name : {"vit", "dinov2", "convnext", "resnet18"}) {
    const ImageEncoder model(tiny("vision/" + name));
    const Tensor colour = picture()(7, 9);
    const Tensor plain = model.preprocess(colour.expand({1, 1, 3}));
    EXPECT_TRUE(matches(plain, plain.narrow(1, 0, 1).narrow(2, 0, 1).expand(plain.shape())));
    for (int trial = 0; trial < 25; ++trial) {
      const Shape shape = {side(), side(), 3};
      EXPECT_TRUE(matches(model.preprocess(colour.expand(shape)), plain)) << name << shape;
    }
  }
}

std::vector<std::string> captions() {
  const json::Value all = inputs();
  std::vector<std::string> texts;
  for (const json::Value& text : all["texts"].as_array()) texts.push_back(text.as_string());
  return texts;
}

TEST(Clip, EmbedsTextsAsTransformersDoes) {
  for (const Device device : Device::all()) {
    const ImageEncoder clip(tiny("vision/clip"), {device});
    const Tensor texts = clip.embed_texts(captions());
    EXPECT_TRUE(matches(texts.to(Device()), theirs("clip.texts"), f32_rounding));
    EXPECT_TRUE(matches(normalize(clip.text_features(theirs("clip.ids").to(device))).to(Device()),
                        theirs("clip.texts"), f32_rounding));
    const Tensor logits = clip.similarity_scale() * linear(clip.embed({picture()}), texts);
    EXPECT_TRUE(matches(logits(0).to(Device()), theirs("clip.similarities")(0), f32_rounding));
    EXPECT_EQ(clip.embed_texts({}).shape(), (Shape{0, 5}));
  }
}

TEST(Clip, KeepsTheOrderOfManyTexts) {
  const std::vector<std::string> few = captions();
  std::vector<std::string> many(200);
  for (std::size_t i = 0; i < many.size(); ++i) many[i] = few[i % few.size()];
  EXPECT_TRUE(matches(ImageEncoder(tiny("vision/clip")).embed_texts(many),
                      repeat(theirs("clip.texts"), {50, 1}), f32_rounding));
}

TEST(Clip, SaysWhenItDropsSomeOfAText) {
  const ImageEncoder clip(tiny("vision/clip"));
  EXPECT_EQ(clip.max_length(), 16);
  EXPECT_FALSE(clip.truncates(captions()[0]));
  EXPECT_TRUE(clip.truncates(captions()[3]));
  EXPECT_TRUE(throws([&] { clip.text_features(zeros({1, 17}, {DType::i64})); }, ErrorKind::shape,
                     {"from 1 to 16"}));
}

TEST(Clip, EmbedsImagesWithoutATokenizer) {
  const PatchedModel folder("vision/clip");
  std::filesystem::remove(folder / "tokenizer.json");
  const ImageEncoder clip(folder.path());
  EXPECT_TRUE(
      matches(clip.embed({picture()})(0), normalize(theirs("clip.features"))(0), f32_rounding));
  EXPECT_TRUE(throws([&] { clip.embed_texts({"a"}); }, ErrorKind::io, {"tokenizer.json"}));
}

}  // namespace
}  // namespace weft::test::images_test
