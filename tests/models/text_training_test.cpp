// Training text encoders, giving them new heads, and saving them.

#include <map>
#include <set>

#include <weft/weft.h>

#include "models/text_encoder_cases.h"
#include "support/expect.h"

namespace weft::test::text_training_test {
namespace {

using namespace models;

constexpr Tolerance f32_rounding = {1e-4, 1e-4};

class TextTraining : public TextEncoderCase {};
INSTANTIATE_TEST_SUITE_P(Families, TextTraining, TextEncoderCase::families());

TextModel with_head(const std::string& head, const std::string& folder) {
  if (head == "text") return TextClassifier(folder);
  if (head == "token") return Tagger(folder);
  return Answerer(folder);
}

/// The logits of a padded batch, without those of its padding.
Tensor batch_logits(const TextModel& model) {
  const PaddedBatch batch =
      model.tokenizer().pad(model.tokenizer().tokenize_pairs({{"a", "d"}, {"b c", "e f"}}));
  const bool has_types = model.has_member("bert");
  const Tensor logits =
      model(batch.input_ids, {batch.attention_mask, has_types ? batch.token_type_ids : Tensor()});
  return (logits.dim() == 2 ? logits : logits(batch.attention_mask == 1)).flatten();
}

/// A patch in which one kind of dropout drops all, and the others nothing.
std::string dropout_patch(const json::Value& keys, std::size_t certain) {
  json::Object patch;
  for (std::size_t i = 0; i < keys.size(); ++i)
    patch[keys[i].as_string()] = json::Value(i == certain ? 1.0 : 0.0);
  return json::Value(patch).dump();
}

TEST_P(TextTraining, DropsWhereTransformersDoesAndOnlyInTrainingMode) {
  const json::Value& keys = results["dropouts"];
  for (std::size_t key = 0; key < keys.size(); ++key) {
    for (const std::string head : {"text", "token", "span"}) {
      const PatchedModel patched(name_with(head), "config.json", dropout_patch(keys, key));
      SCOPED_TRACE(head + ' ' + keys[key].as_string());
      const TextModel model = with_head(head, patched.path());
      EXPECT_TRUE(matches(batch_logits(model), tensors.at(head)(0), f32_rounding));
      model.train();
      EXPECT_TRUE(matches(batch_logits(model), tensors.at(head)(key + 1), f32_rounding));
    }
  }
}

TEST_P(TextTraining, HasTheGradientsOfTransformers) {
  for (const std::string head : {"text", "token", "span"}) {
    const TextModel model = with_head(head, tiny(name_with(head)));
    model.requires_grad_();
    const Gradients gradients = backward(sum(square(batch_logits(model))));
    const StateDict parameters = model.named_parameters();
    Tensors norms;
    for (const auto& entry : std::map(parameters.begin(), parameters.end()))
      norms.push_back(sqrt(sum(square(gradients[entry.second]))));
    EXPECT_TRUE(matches(stack(norms), tensors.at(head + ".gradients"), {1e-3, 1e-3})) << head;
  }
}

TEST_P(TextTraining, SavesTheNamesThatTransformersHas) {
  for (const std::string head : {"text", "token", "span"}) {
    const StateDict checkpoint = load(tiny(name_with(head) + "/model.safetensors"));
    const ScratchFolder saved;
    with_head(head, tiny(name_with(head))).save(saved / "model");
    std::set<std::string> outside_layers;
    for (const auto& [key, value] : load(saved / "model/model.safetensors")) {
      EXPECT_TRUE(matches(value, checkpoint.at(key))) << key;
      if (key.find(".layer") == std::string::npos) outside_layers.insert(key);
    }
    std::set<std::string> wanted;
    for (const json::Value& key : results["parameters"][head].as_array())
      wanted.insert(key.as_string());
    EXPECT_EQ(outside_layers, wanted);
    EXPECT_TRUE(
        matches(batch_logits(with_head(head, saved / "model")), tensors.at(head)(0), f32_rounding));
  }
}

TEST_P(TextTraining, TrainsANewHeadOnABareBodyAndSavesIt) {
  const ScratchFolder saved;
  Encoder(folder).save(saved / "bare");
  EXPECT_TRUE(
      matches(Encoder(saved / "bare").embed(texts), tensors.at("embeddings"), f32_rounding));

  manual_seed(0);
  const auto model = TextClassifier::with_new_head(saved / "bare", {"early", "late"});
  EXPECT_TRUE(model.is_training());
  EXPECT_EQ(model.trainable_parameters().size(), model.parameters().size());
  const std::vector<std::string> samples = {"a b", "e f f"};
  // Taking texts, it uses no dropout, and its plans follow the weights as they change.
  const Tensor before = probabilities_in(model.classify_batch(samples));
  EXPECT_TRUE(matches(probabilities_in(model.classify_batch(samples)), before));
  EXPECT_TRUE(has_values(before, {0.5, 0.5, 0.5, 0.5}, {0, 0.1}));
  const PaddedBatch batch = model.tokenizer().pad(model.tokenizer().tokenize_batch(samples));
  const optim::AdamW adam(model.parameters(), {.lr = 0.005});
  for (int step = 0; step < 150; ++step)
    adam.step(backward(cross_entropy(model(batch.input_ids, {batch.attention_mask}), arange(2))));
  const Tensor after = probabilities_in(model.classify_batch(samples));
  EXPECT_TRUE(has_values(after, {1, 0, 0, 1}, {0, 0.2}));

  model.save(saved / "tuned");
  EXPECT_EQ(tasks_of(Source(saved / "tuned"))[0], Task::text_classification);
  const TextClassifier tuned(saved / "tuned");
  EXPECT_EQ(tuned.labels(), model.labels());
  EXPECT_TRUE(matches(probabilities_in(tuned.classify_batch(samples)), after, f32_rounding));
}

TEST_P(TextTraining, QuantizesAndSavesTheRoundedWeightsAsFloats) {
  // A block of q8_0 has 32 elements, which the tiny models' rows lack.
  const PatchedModel wide(name, "config.json", R"({"hidden_size": 32, "dim": 32})");
  manual_seed(0);
  StateDict weights;
  for (const auto& [key, value] : load(folder + "/model.safetensors")) {
    Shape shape = value.shape();
    for (std::int64_t& size : shape) size = size == 8 ? 32 : size;
    if (key.find("Wqkv") != std::string::npos) shape[0] = 96;
    weights[key] = value.dim() == 1 && key.ends_with("weight") ? ones(shape) : randn(shape) * 0.1;
  }
  save(wide / "model.safetensors", weights);

  const TextClassifier model(wide.path());
  const Tensor exact = probabilities_in(model.classify_batch(texts));
  EXPECT_FALSE(nn::quantize(model, BlockFormat::named("q8_0")).empty());
  const Tensor rounded = probabilities_in(model.classify_batch(texts));
  EXPECT_TRUE(matches(rounded, exact, {0, 0.01}));
  EXPECT_FALSE(matches(rounded, exact));
  model.save(wide / "saved");
  for (const auto& [key, value] : load(wide / "saved/model.safetensors"))
    EXPECT_TRUE(matches(value, weights.at(key), {0, 0.005})) << key;
  EXPECT_TRUE(matches(probabilities_in(TextClassifier(wide / "saved").classify_batch(texts)), exact,
                      {0, 0.01}));
}

TEST(NewHeads, AreSavedForTheirTasks) {
  const std::string body = tiny("text_encoders/roberta");
  const ScratchFolder saved;
  const auto task_of = [&](const TextModel& model) {
    model.save(saved.path());
    return tasks_of(Source(saved.path()))[0];
  };
  EXPECT_EQ(task_of(Reranker::with_new_head(body)), Task::reranking);
  EXPECT_EQ(Reranker(saved.path()).score("a", {"b", "c"}).size(), 2U);
  EXPECT_EQ(task_of(Answerer::with_new_head(body)), Task::question_answering);
  EXPECT_EQ(Answerer(saved.path()).answer("a", "b").text, "b");
  EXPECT_EQ(task_of(Tagger::with_new_head(body, {"B-X"})), Task::token_classification);
  EXPECT_EQ(Tagger(saved.path()).tag("a b").size(), 2U);
  TextClassifier::with_new_head(body, {"x", "y"}, {}, ProblemType::multi_label).save(saved.path());
  EXPECT_EQ(Labels::read(Json::read(saved / "config.json")).problem, ProblemType::multi_label);
  EXPECT_TRUE(throws([&] { Tagger::with_new_head(body, {}); }, ErrorKind::argument, {"label"}));
  EXPECT_TRUE(
      throws([&] { Tagger::with_new_head(body, {"x", "x"}); }, ErrorKind::argument, {"twice"}));
}

TEST(SavedReranker, DoesNotTakeTheActivationOfTheModelThatItReplaces) {
  const ScratchFolder saved;
  saved.write("config_sentence_transformers.json", R"({"activation_fn": "torch.nn.Identity"})");
  const Reranker reranker = Reranker::with_new_head(tiny("text_encoders/bert"));
  reranker.save(saved.path());
  EXPECT_NEAR(Reranker(saved.path()).score("a", {"b"})[0], reranker.score("a", {"b"})[0], 1e-5);
}

TEST(SavedEncoder, KeepsItsTrainedSentenceModules) {
  const PatchedModel source("bert", R"({
      "modules.json": [{"type": "Transformer"}, {"type": "Pooling", "path": "pooling"},
                       {"type": "Dense", "path": "dense"}, {"type": "Normalize"}],
      "pooling/config.json": {"pooling_mode": "max"}})");
  const Encoder encoder(source.path());
  const std::vector<std::string> texts = {"the loom", "a"};
  const Tensor before = encoder.embed(texts);
  encoder.requires_grad_();
  const PaddedBatch batch = encoder.tokenizer().pad(encoder.tokenizer().tokenize_batch(texts));
  const Tensor rows =
      encoder.pool(encoder(batch.input_ids, {batch.attention_mask}), batch.attention_mask);
  EXPECT_TRUE(matches(rows.detach(), before, f32_rounding));
  optim::AdamW(encoder.parameters(), {.lr = 0.1}).step(backward(sum(rows(0) * rows(1))));
  EXPECT_FALSE(matches(encoder.embed(texts), before, f32_rounding));

  const ScratchFolder saved;
  encoder.save(saved.path());
  EXPECT_TRUE(matches(Encoder(saved.path()).embed(texts), encoder.embed(texts), f32_rounding));
  // Saving over it leaves nothing of that model, and a folder can be saved over itself.
  Encoder(tiny("text_encoders/bert")).save(saved.path());
  Encoder(saved.path()).save(saved.path());
  EXPECT_TRUE(matches(Encoder(saved.path()).embed(texts),
                      Encoder(tiny("text_encoders/bert")).embed(texts)));
  EXPECT_TRUE(throws([&] { encoder.save(saved / "config.json/model"); }, ErrorKind::io,
                     {"cannot make the folder"}));
}

}  // namespace
}  // namespace weft::test::text_training_test
