// The calls that take texts.

#include <cmath>
#include <thread>

#include <weft/weft.h>

#include "models/text_encoder_cases.h"
#include "support/expect.h"

namespace weft::test::text_tasks_test {
namespace {

using namespace models;

constexpr Tolerance f32_rounding = {1e-4, 1e-4};

class TextTasks : public TextEncoderCase {};
INSTANTIATE_TEST_SUITE_P(Families, TextTasks, TextEncoderCase::families());

TEST_P(TextTasks, EmbedAsTransformersDoes) {
  for (const Device device : Device::all()) {
    // These two have all that packing adds to BERT on a GPU.
    if (!device.is_cpu() && GetParam() != "mpnet" && GetParam() != "modernbert") continue;
    EXPECT_TRUE(matches(Encoder(folder, {device}).embed(texts).to(Device()),
                        tensors.at("embeddings"), f32_rounding))
        << device;
  }
}

TEST_P(TextTasks, ClassifyTextsAndPairsAsTransformersDoes) {
  const TextClassifier classifier(folder);
  const Tensor singles = softmax(tensors.at("singles"), 1);
  EXPECT_TRUE(matches(probabilities_in(classifier.classify_batch(texts)), singles, f32_rounding));
  std::vector<TextPair> pairs;
  pairs.reserve(texts.size());
  for (const std::string& text : texts) pairs.emplace_back(question, text);
  EXPECT_TRUE(matches(probabilities_in(classifier.classify_pairs(pairs)),
                      softmax(tensors.at("pairs"), 1), f32_rounding));
  const std::vector<Prediction> best = classifier.classify(texts[0], 2);
  ASSERT_EQ(best.size(), 2U);
  EXPECT_EQ(best[0].label, classifier.labels()[argmax(singles(0)).item<std::int64_t>()]);
  EXPECT_TRUE(classifier.classify_batch({}).empty());
  EXPECT_TRUE(classifier.truncates(texts[4]) && classifier.truncates(question, texts[4]));
  EXPECT_FALSE(classifier.truncates(texts[0]) || classifier.truncates(question, texts[0]));
}

TEST_P(TextTasks, GroupEntitiesAsTransformersDoes) {
  const Tagger tagger(folder);
  for (const auto& [strategy, aggregation] : {std::pair("none", Aggregation::none),
                                              {"simple", Aggregation::simple},
                                              {"first", Aggregation::first},
                                              {"average", Aggregation::average},
                                              {"max", Aggregation::max}}) {
    SCOPED_TRACE(strategy);
    const json::Value& wanted = results["entities"][strategy];
    const std::vector<Entity> found = tagger.tag_batch(texts, {aggregation})[2];
    ASSERT_EQ(found.size(), wanted.size());
    for (std::size_t i = 0; i < found.size(); ++i) {
      const std::int64_t begin = wanted[i][1].as_integer();
      const std::int64_t end = wanted[i][2].as_integer();
      EXPECT_EQ(found[i].label, wanted[i][0].as_string());
      EXPECT_EQ(TextRange(found[i].begin, found[i].end), TextRange(begin, end));
      EXPECT_EQ(found[i].text, texts[2].substr(begin, end - begin));
      EXPECT_NEAR(found[i].score, wanted[i][3].as_double(), 1e-4);
    }
  }
  EXPECT_TRUE(tagger.tag("").empty());
}

TEST_P(TextTasks, TagEachTokenOfALongTextOnce) {
  const PatchedModel numbered(
      name, "config.json", R"({"id2label": {"0": "0", "1": "1", "2": "2", "3": "3", "4": "4"}})");
  std::string labels;
  for (const Entity& token : Tagger(numbered.path()).tag(texts[4], {Aggregation::none}))
    labels += token.label;
  EXPECT_EQ(labels, results["long_tags"].as_string());
}

TEST_P(TextTasks, AnswerFromAllWindowsOfAContext) {
  const Answerer answerer(tiny(name_with("span")));
  const std::vector<TextPair> pairs = {
      {question, texts[0]}, {question, texts[2]}, {question, texts[4]}};
  AnswerOptions options = {.max_answer_tokens = 3, .overlap = 5};
  const std::vector<Answer> answers = answerer.answer_batch(pairs, options);
  options.allow_no_answer = true;
  for (std::size_t i = 0; i < pairs.size(); ++i) {
    const json::Value& wanted = results["answers"][i];
    const std::int64_t begin = wanted[0].as_integer();
    const std::int64_t end = wanted[1].as_integer();
    EXPECT_EQ(TextRange(answers[i].begin, answers[i].end), TextRange(begin, end));
    EXPECT_EQ(answers[i].text, pairs[i].second.substr(begin, end - begin));
    EXPECT_NEAR(answers[i].score, wanted[2].as_double(), 1e-4);
    const Answer cautious = answerer.answer(question, pairs[i].second, options);
    EXPECT_EQ(cautious.text.empty(), wanted[3].as_double() > wanted[2].as_double());
    EXPECT_NEAR(cautious.score, std::max(wanted[2].as_double(), wanted[3].as_double()), 1e-4);
  }
  EXPECT_EQ(answerer.answer(question, "").text, "");
}

TEST_P(TextTasks, RunInSixteenBits) {
  const Tensor rows = Encoder(folder, {.dtype = DType::f16}).embed(texts);
  EXPECT_TRUE(matches(rows, tensors.at("embeddings"), {0, 0.02}));
  const TextClassifier classifier(folder, {.dtype = DType::f16});
  EXPECT_TRUE(matches(probabilities_in(classifier.classify_batch(texts)),
                      softmax(tensors.at("singles"), 1), {0, 0.02}));
}

/// The tiny BERT with the first of its classifier's outputs alone.
class CrossEncoder : public PatchedModel {
 public:
  explicit CrossEncoder(const std::string& settings = "")
      : PatchedModel("text_encoders/bert", "config.json",
                     R"({"architectures": ["BertForSequenceClassification"],
                         "id2label": {"0": "LABEL_0"})" +
                         settings + "}") {
    StateDict weights = load(*this / "model.safetensors");
    for (const char* name : {"classifier.weight", "classifier.bias"})
      weights[name] = weights[name].narrow(0, 0, 1);
    weights.erase("qa_outputs.weight");
    save(*this / "model.safetensors", weights);
  }
};

TEST(Reranker, ScoresWithTheActivationThatItsConfigNames) {
  const std::vector<std::string> texts = TextEncoderCase::read_texts();
  const Tensor logits = load(tiny("text_encoders/bert.safetensors")).at("pairs").select(1, 0);
  const auto scores = [&](const std::string& settings) {
    return tensor(Reranker(CrossEncoder(settings).path()).score("bad é", texts)).to(DType::f32);
  };
  EXPECT_TRUE(matches(scores(""), sigmoid(logits), f32_rounding));
  EXPECT_TRUE(matches(scores(R"(, "sbert_ce_default_activation_function": "torch.nn.Identity")"),
                      logits, f32_rounding));
  EXPECT_TRUE(
      throws([&] { scores(R"(, "sentence_transformers": {"activation_fn": "torch.nn.Tanh"})"); },
             ErrorKind::unsupported, {"Tanh"}));

  std::vector<std::int64_t> order;
  for (const Ranked& each : Reranker(CrossEncoder().path()).rerank("bad é", texts))
    order.push_back(each.index);
  EXPECT_EQ(order, topk(logits, 5).indices.to_vector<std::int64_t>());
}

TEST(Reranker, KeepsItsActivationWhenItIsSaved) {
  const CrossEncoder source;
  source.write("config_sentence_transformers.json", R"({"activation_fn": "torch.nn.Identity"})");
  const ScratchFolder saved;
  Reranker(source.path()).save(saved.path());
  const auto scores = Reranker(saved.path()).score("bad é", TextEncoderCase::read_texts());
  EXPECT_TRUE(matches(tensor(scores).to(DType::f32),
                      load(tiny("text_encoders/bert.safetensors")).at("pairs").select(1, 0),
                      f32_rounding));
}

TEST(TextClassifier, FollowsItsProblemType) {
  const Tensor logits = load(tiny("text_encoders/bert.safetensors")).at("singles");
  const auto outputs = [](const std::string& problem) {
    const PatchedModel model("text_encoders/bert", "config.json",
                             R"({"problem_type": ")" + problem + R"("})");
    return probabilities_in(
        TextClassifier(model.path()).classify_batch(TextEncoderCase::read_texts()));
  };
  EXPECT_TRUE(matches(outputs("multi_label_classification"), sigmoid(logits), f32_rounding));
  EXPECT_TRUE(matches(outputs("regression"), logits, f32_rounding));
  EXPECT_TRUE(throws([&] { outputs("ranking"); }, ErrorKind::unsupported, {"ranking"}));
}

TEST(Tasks, AModelForAnotherTaskNamesItsCommand) {
  const auto refuses = [](const std::function<void()>& load, std::string_view advice) {
    return throws(load, ErrorKind::unsupported, {advice});
  };
  const auto with_class = [](const std::string& name) {
    return PatchedModel("text_encoders/bert", "config.json",
                        R"({"architectures": [")" + name + R"("]})");
  };
  EXPECT_TRUE(refuses([&] { Encoder{tiny("gpt2")}; }, "`weft generate`"));
  EXPECT_TRUE(refuses([&] { Tagger{tiny("resnet")}; }, "`weft classify`"));
  EXPECT_TRUE(refuses([&] { Decoder{tiny("bert")}; }, "`weft embed`"));
  EXPECT_TRUE(refuses([&] { Tagger{CrossEncoder().path()}; }, "`weft rerank`"));
  EXPECT_TRUE(refuses([&] { Encoder(CrossEncoder().path()).embed({"a"}); }, "`weft rerank`"));
  EXPECT_TRUE(refuses([&] { Reranker{with_class("BertForSequenceClassification").path()}; },
                      "`weft classify`"));
  EXPECT_TRUE(refuses([&] { Reranker{tiny("text_encoders/bert")}; }, "`weft classify`"));
  EXPECT_TRUE(
      refuses([&] { Answerer{with_class("BertForTokenClassification").path()}; }, "`weft tag`"));
  EXPECT_TRUE(
      refuses([&] { Tagger{with_class("BertForQuestionAnswering").path()}; }, "`weft answer`"));
  EXPECT_TRUE(
      refuses([&] { TextClassifier{with_class("BertForMaskedLM").path()}; }, "with_new_head"));
  const PatchedModel unknown("bert", "config.json", R"({"model_type": "deberta-v2"})");
  EXPECT_TRUE(refuses([&] { TextClassifier{unknown.path()}; }, "ONNX"));
  EXPECT_EQ(tasks_of(Source(CrossEncoder().path())),
            (std::vector{Task::reranking, Task::text_classification, Task::text_embedding}));
}

TEST(TextEncoders, RefuseSettingsThatTheyCannotFollow) {
  const std::tuple<const char*, const char*, ErrorKind, const char*> cases[] = {
      {"roberta", R"({"is_decoder": true})", ErrorKind::unsupported, "is_decoder"},
      {"roberta", R"({"pad_token_id": null})", ErrorKind::format, "pad_token_id"},
      {"roberta", R"({"max_position_embeddings": 2})", ErrorKind::format, "max_position"},
      {"bert", R"({"hidden_dropout_prob": 2})", ErrorKind::format, "hidden_dropout_prob"},
      {"bert", R"({"num_hidden_layers": 1})", ErrorKind::format, "layer.1"},
      {"distilbert", R"({"n_heads": 3})", ErrorKind::format, "n_heads"},
      {"mpnet", R"({"relative_attention_num_buckets": 8})", ErrorKind::unsupported, "buckets"},
      {"modernbert", R"({"classifier_pooling": "max"})", ErrorKind::unsupported, "pooling"},
      {"modernbert", R"({"layer_types": ["full_attention"]})", ErrorKind::format, "layer_types"},
      {"modernbert", R"({"rope_parameters": {"full_attention": {"rope_type": "yarn"}}})",
       ErrorKind::unsupported, "yarn"}};
  for (const auto& [family, patch, kind, phrase] : cases) {
    const PatchedModel model(std::string("text_encoders/") + family, "config.json", patch);
    EXPECT_TRUE(throws([&] { Encoder{model.path()}; }, kind, {phrase})) << patch;
  }
}

TEST(Answerer, RefusesAQuestionOrOptionsThatLeaveNoAnswer) {
  const Answerer answerer(tiny("text_encoders/bert"));
  EXPECT_TRUE(throws([&] { answerer.answer(std::string(30, 'a'), "b"); }, ErrorKind::argument,
                     {"no room", "24 tokens"}));
  EXPECT_TRUE(throws([&] { answerer.answer("a", "b", {.max_answer_tokens = 0}); },
                     ErrorKind::argument, {"max_answer_tokens"}));
}

TEST(Tagger, RefusesLogitsThatAreNotFinite) {
  const Tagger tagger(tiny("text_encoders/bert"));
  tagger.named_parameters().at("classifier.bias").fill_(std::nan(""));
  EXPECT_TRUE(throws([&] { tagger.tag("a"); }, ErrorKind::arithmetic, {"not finite"}));
}

TEST(Packing, GivesEachOfManyTextsItsOwnRowThroughFewPlans) {
  const Encoder encoder(tiny("text_encoders/mpnet"));
  const std::vector<std::string> texts = TextEncoderCase::read_texts();
  const Tensor wanted = load(tiny("text_encoders/mpnet.safetensors")).at("embeddings");
  const auto check = [&](std::int64_t count) {
    std::vector<std::int64_t> choices;
    std::vector<std::string> many;
    many.reserve(count);
    for (std::int64_t i = 0; i < count; ++i)
      many.push_back(texts[choices.emplace_back((i * i + i / 3) % 5)]);
    EXPECT_TRUE(matches(encoder.embed(many), gather_rows(wanted, choices), f32_rounding)) << count;
  };
  std::jthread other([&] { check(300); });
  for (std::int64_t count = 1; count < 200; count += 3) check(count);
  other.join();
  EXPECT_LE(encoder.plans().statistics().misses, 24);
  EXPECT_EQ(encoder.plans().statistics().fallbacks, 0);
}

}  // namespace
}  // namespace weft::test::text_tasks_test
