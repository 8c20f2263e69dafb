// What T5, BART and Whisper share: training, saving and quantizing. The expected values are
// transformers', from make_seq2seq_data.py.

#include <map>

#include <weft/models.h>
#include <weft/weft.h>

#include "support/expect.h"
#include "support/tiny_models.h"

namespace weft::test::encoder_decoder_test {
namespace {

using namespace models;

constexpr Tolerance f32_rounding = {1e-4, 1e-4};

class EncoderDecoders : public testing::TestWithParam<std::string> {
 public:
  EncoderDecoder open(const std::string& path) const {
    if (hears) return Transcriber(path);
    return TextToText(path);
  }

  /// A patch in which one kind of dropout drops all, and the others nothing.
  std::string dropout_patch(std::size_t certain) const {
    json::Object patch;
    for (std::size_t i = 0; i < dropouts.size(); ++i)
      patch[dropouts[i].as_string()] = json::Value(i == certain ? 1.0 : 0.0);
    return json::Value(patch).dump();
  }

  Tensor last_logits(const EncoderDecoder& model) const {
    const std::int64_t start = config["decoder_start_token_id"].as_integer();
    const std::vector<std::int64_t> ids = {start, 5, 8, 1, start, 12, 4, 4};
    return model(input, tensor(ids, {2, 4}), mask).select(1, -1);
  }

  const bool hears = GetParam() == "whisper";
  const std::string name = "seq2seq/" + GetParam();
  const std::string folder = tiny(name);
  const json::Value config = read_json(folder + "/config.json");
  const json::Value dropouts = read_json(folder + ".json")["dropouts"];
  const StateDict tensors = load(folder + ".safetensors");
  const Tensor input =
      hears ? tensors.at("features") : tensor(Tokens{4, 9, 5, 11, 1, 7, 6, 1, 0, 0}, {2, 5});
  const Tensor mask = hears ? Tensor() : input != 0;
  const Tensor labels = tensor(Tokens{5, 8, 1, -100, 12, 4, 4, 1}, {2, 4});
};
INSTANTIATE_TEST_SUITE_P(Families, EncoderDecoders,
                         testing::Values("t5", "flan", "mt5", "bart", "whisper"));

TEST_P(EncoderDecoders, DropWhereTransformersDoesAndOnlyInTrainingMode) {
  for (std::size_t key = 0; key < dropouts.size(); ++key) {
    SCOPED_TRACE(dropouts[key].as_string());
    const PatchedModel patched(name, "config.json", dropout_patch(key));
    const EncoderDecoder model = open(patched.path());
    EXPECT_TRUE(matches(last_logits(model), tensors.at("logits")(0), f32_rounding));
    model.train();
    EXPECT_TRUE(matches(last_logits(model), tensors.at("logits")(key + 1), f32_rounding));
  }
}

TEST_P(EncoderDecoders, HaveTheLossAndTheGradientsOfTransformers) {
  const EncoderDecoder model = open(folder);
  model.requires_grad_();
  const Tensor loss = model.loss(input, labels, mask);
  EXPECT_TRUE(matches(loss, tensors.at("loss"), f32_rounding));
  const Gradients gradients = backward(loss);
  const StateDict parameters = model.named_parameters();
  Tensors norms;
  for (const auto& entry : std::map(parameters.begin(), parameters.end()))
    norms.push_back(sqrt(sum(square(gradients[entry.second]))));
  EXPECT_TRUE(matches(stack(norms), tensors.at("gradients"), {1e-3, 1e-4}));
}

TEST_P(EncoderDecoders, SaveTheCheckpointThatTheyCameFrom) {
  const ScratchFolder saved;
  open(folder).save(saved / "model");
  const StateDict checkpoint = load(folder + "/model.safetensors");
  const StateDict written = load(saved / "model/model.safetensors");
  EXPECT_EQ(written.size(), checkpoint.size());
  for (const auto& [key, value] : checkpoint) EXPECT_TRUE(matches(written.at(key), value)) << key;
  EXPECT_TRUE(matches(last_logits(open(saved / "model")), tensors.at("logits")(0), f32_rounding));
}

TEST_P(EncoderDecoders, RunQuantizedAndSaveThatAsFloats) {
  const EncoderDecoder model = open(folder);
  // Weights and activations are each rounded by up to 0.4% of their largest, in every layer.
  const Tolerance of_8_bits = {0, 0.03 * amax(abs(tensors.at("logits")(0))).item()};
  EXPECT_FALSE(nn::quantize(model, BlockFormat::named("q8_0")).empty());
  EXPECT_TRUE(matches(last_logits(model), tensors.at("logits")(0), of_8_bits));
  const ScratchFolder saved;
  model.save(saved / "model");
  EXPECT_TRUE(matches(last_logits(open(saved / "model")), last_logits(model), of_8_bits));
}

TEST_P(EncoderDecoders, RefuseInputsOfTheWrongShapes) {
  const EncoderDecoder model = open(folder);
  EXPECT_TRUE(throws([&] { model.loss(input(0), labels); }, ErrorKind::shape, {"[batch, "}));
  EXPECT_TRUE(throws([&] { model.loss(input, labels(0)); }, ErrorKind::shape, {"labels"}));
  EXPECT_TRUE(throws([&] { model.loss(input, labels.narrow(0, 0, 1)); }, ErrorKind::shape,
                     {"batch of 2", "one of 1"}));
}

TEST(EncoderDecoder, NamesTheCommandForAModelOfAnotherTask) {
  EXPECT_TRUE(throws([] { TextToText(tiny("seq2seq/whisper")); }, ErrorKind::unsupported,
                     {"weft transcribe"}));
  EXPECT_TRUE(throws([] { Transcriber(tiny("seq2seq/t5")); }, ErrorKind::unsupported,
                     {"weft generate", "TextToText"}));
  EXPECT_TRUE(
      throws([] { Decoder(tiny("seq2seq/bart")); }, ErrorKind::unsupported, {"TextToText"}));
  EXPECT_TRUE(throws([] { TextToText(tiny("seq2seq/opt")); }, ErrorKind::unsupported, {"ONNX"}));
}

}  // namespace
}  // namespace weft::test::encoder_decoder_test
