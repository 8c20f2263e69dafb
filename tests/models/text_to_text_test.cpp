// Generating with T5 and BART, and beam search. The expected tokens are transformers', from
// make_seq2seq_data.py, or come from a search of all texts.

#include <algorithm>
#include <cmath>
#include <random>
#include <thread>

#include <weft/models.h>
#include <weft/weft.h>

#include "support/expect.h"
#include "support/tiny_models.h"

namespace weft::test::text_to_text_test {
namespace {

using namespace models;

/// From transformers' keywords.
TextToTextOptions options_in(const json::Value& keywords) {
  TextToTextOptions options;
  TokenSearchOptions& search = options.search;
  for (const auto& [key, value] : keywords.as_object()) {
    if (key == "num_beams") search.beams = value.as_integer();
    if (key == "length_penalty") search.length_penalty = value.as_double();
    if (key == "no_repeat_ngram_size") search.no_repeat_ngram_size = value.as_integer();
    if (key == "min_new_tokens") search.min_tokens = value.as_integer();
    if (key == "max_new_tokens") options.max_tokens = value.as_integer();
    if (key == "repetition_penalty") options.repetition_penalty = value.as_double();
    if (key == "early_stopping")
      search.early_stopping = value.is_string() ? EarlyStopping::never : EarlyStopping::at_once;
  }
  return options;
}

class TextToTexts : public testing::TestWithParam<std::string> {
 public:
  const std::string folder = tiny("seq2seq/" + GetParam());
  const TextToText model{folder};
};
INSTANTIATE_TEST_SUITE_P(Families, TextToTexts, testing::Values("t5", "flan", "mt5", "bart"));

TEST_P(TextToTexts, WriteTheTokensOfTransformersAloneAndInBatches) {
  const json::Value results = read_json(folder + ".json");
  std::vector<std::string> texts;
  for (const json::Value& text : results["texts"].as_array()) texts.push_back(text.as_string());
  model.train();  // Generating has no dropout even so.
  for (const json::Value& search : results["searches"].as_array()) {
    SCOPED_TRACE(search["options"].dump());
    const TextToTextOptions options = options_in(search["options"]);
    const std::vector<GenerateResult> batch = model.complete_batch(texts, options);
    for (std::size_t i = 0; i < texts.size(); ++i) {
      const Tokens wanted = integers_in(search["tokens"][i]);
      EXPECT_EQ(batch[i].tokens, wanted) << i;
      EXPECT_EQ(batch[i].text, model.tokenizer().decode(wanted, {.skip_special_tokens = true}));
      EXPECT_EQ(model.complete(texts[i], options).tokens, wanted) << i;
    }
  }
}

TEST_P(TextToTexts, WriteWhatTheyHaveBeenTrainedToAndSaveThat) {
  const auto ids_of = [&](const char* text) { return tensor(model.tokenizer().encode(text)); };
  EXPECT_NE(model.generate("ab"), "cafe");
  model.requires_grad_();
  const optim::Adam optimizer(model.parameters(), {.lr = 0.01});
  for (int step = 0; step < 200; ++step)
    optimizer.step(backward(model.loss(ids_of("ab").unsqueeze(0), ids_of("cafe").unsqueeze(0))));
  EXPECT_EQ(model.generate("ab"), "cafe");
  const ScratchFolder saved;
  model.save(saved / "model");
  EXPECT_EQ(TextToText(saved / "model").generate("ab"), "cafe");
}

TEST(TextToText, BatchesOfRandomTextsGiveWhatEachGivesAlone) {
  const TextToText model(tiny("seq2seq/flan"));
  std::mt19937 random(0);
  std::vector<std::string> texts(70);
  for (std::string& text : texts) {
    for (std::size_t left = random() % 40; left > 0; --left) text += "abcdefg "[random() % 8];
  }
  // Texts end at different times, so the batch shrinks.
  TextToTextOptions options = {.stop_strings = std::vector<std::string>{"a", "b", "c"}};
  for (const std::int64_t beams : {1, 2}) {
    options.search.beams = beams;
    const std::vector<GenerateResult> batch = model.complete_batch(texts, options);
    for (std::size_t i = 0; i < texts.size(); ++i)
      EXPECT_EQ(batch[i].tokens, model.complete(texts[i], options).tokens) << texts[i];
  }
  EXPECT_TRUE(model.complete_batch({}).empty());
}

TEST(TextToText, StreamsItsTextAndServesThreadsAtOnce) {
  const TextToText model(tiny("seq2seq/bart"));
  std::vector<std::string> streamed(3);
  {
    std::vector<std::jthread> threads;
    threads.reserve(streamed.size());
    for (std::string& text : streamed) {
      threads.emplace_back([&] {
        const auto append = [&](std::string_view piece) { return !text.append(piece).empty(); };
        model.complete("abc de f", {.on_text = append});
      });
    }
  }
  EXPECT_NE(streamed[0], "");
  for (const std::string& text : streamed) EXPECT_EQ(text, model.generate("abc de f"));
}

TEST(TextToText, TruncatesALongTextOnlyIfAskedTo) {
  const TextToText model(tiny("seq2seq/bart"));
  const std::string fits(45, 'a');  // With a space and two special tokens.
  EXPECT_FALSE(model.truncates(fits));
  EXPECT_TRUE(model.truncates(fits + 'b'));
  EXPECT_TRUE(throws([&] { model.generate(fits + 'b'); }, ErrorKind::argument, {"48", "truncate"}));
  EXPECT_TRUE(
      throws([&] { model.complete_batch({"a", fits + 'b'}); }, ErrorKind::argument, {"text 1"}));
  EXPECT_EQ(model.generate(fits + " fed", {.truncate = true}), model.generate(fits));
}

TEST(TextToText, RefusesOptionsThatNoSearchCanFollow) {
  const TextToText model(tiny("seq2seq/t5"));
  const auto refuses = [&](const TextToTextOptions& options, std::string_view phrase) {
    return throws([&] { model.generate("a", options); }, ErrorKind::argument, {phrase});
  };
  EXPECT_TRUE(refuses({.search = {.beams = 0}}, "1 to 256 beams"));
  EXPECT_TRUE(refuses({.sampling = {.temperature = 1}, .search = {.beams = 2}}, "does not sample"));
  EXPECT_TRUE(refuses({.search = {.length_penalty = NAN}}, "length penalty"));
  EXPECT_TRUE(refuses({.search = {.min_tokens = -1}}, "min_tokens"));
  EXPECT_TRUE(refuses({.search = {.beams = 2}, .logprobs = 1}, "logprobs"));
}

TEST(BeamSearch, WithABeamForEachTextFindsADecodersMostLikelyOne) {
  const Decoder decoder(tiny("gpt2"));
  const Tokens prompt = {5, 9};
  const Tokens allowed = {3, 7, 11};
  std::pair<double, Tokens> best = {-INFINITY, {}};
  for (std::size_t number = 0; number < 27; ++number) {
    const Tokens text = {allowed[number % 3], allowed[number / 3 % 3], allowed[number / 9]};
    const Tensor ids = cat({tensor(prompt), tensor(text)}).unsqueeze(0);
    const Tensor logprobs = log_softmax(decoder(ids)(0).narrow(0, 1, 3), 1);
    best = std::max(best, {sum(gather(logprobs, 1, tensor(text, {3, 1}))).item(), text});
  }
  GenerateOptions options = {.max_tokens = 3, .stop_tokens = Tokens()};
  options.search.beams = 9;
  options.mask_logits = [ids = tensor(allowed)](const Tokens& /*generated*/, const Tensor& logits) {
    return scatter(full_like(logits, -INFINITY), 0, ids, gather(logits, 0, ids));
  };
  const std::vector<GenerateResult> batch = decoder.complete_batch({{prompt, options}, {prompt}});
  EXPECT_EQ(batch[0].tokens, best.second);
  EXPECT_EQ(batch[1].tokens, decoder.generate(prompt));
}

TEST(TokenGenerator, RefusesANetworkThatGoesAroundItsCache) {
  const nn::Embedding table(23, 23);
  const TokenGenerator generator(
      tiny("seq2seq/opt"), table,
      {.layers = 1, .heads = 1, .head_features = 4, .context_length = 8},
      [&](const Tensor& ids, KvCache& /*cache*/) { return table(ids).select(1, -1); });
  EXPECT_TRUE(throws([&] { generator.complete({3}); }, ErrorKind::argument, {"0 of its 1 layers"}));
}

}  // namespace
}  // namespace weft::test::text_to_text_test
