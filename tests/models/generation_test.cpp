#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>
#include <set>

#include <weft/models.h>
#include <weft/weft.h>

#include "support/expect.h"
#include "support/scripted_model.h"
#include "support/tiny_models.h"
#include "text/stop_strings.h"

namespace weft::test::generation_test {
namespace {

using namespace models;
using Strings = std::vector<std::string>;

TEST(Sampling, KeepsTheTokensThatASortWouldKeep) {
  std::mt19937 random(1);
  for (int round = 0; round < 40; ++round) {
    // Whole logits make ties, and these limits are never near a sum of their probabilities.
    std::vector<float> logits(1 + random() % 9);
    for (float& logit : logits) logit = static_cast<float>(random() % 3);
    const double top_p = std::array{0.0, 0.4141, 0.7919, 1.0}[random() % 4];
    const double min_p = std::array{0.0, 0.3, 1.0}[random() % 3];

    std::vector<std::pair<float, std::int64_t>> ranked;
    double total = 0;
    for (const float logit : logits) {
      ranked.emplace_back(-logit, std::ssize(ranked));
      total += std::exp(logit);
    }
    std::ranges::sort(ranked);
    std::set<std::int64_t> wanted;
    double mass = 0;
    for (const auto& [negated, token] : ranked) {
      if (!wanted.empty() && (mass >= top_p || std::exp(ranked[0].first - negated) < min_p)) break;
      wanted.insert(token);
      mass += std::exp(-negated) / total;
    }

    std::set<std::int64_t> seen;
    const SamplingOptions options = {1, 0, top_p, Generator(round), min_p};
    for (int draw = 0; draw < 100 || (seen != wanted && draw < 2000); ++draw)
      seen.insert(sample(tensor(logits), options));
    EXPECT_EQ(seen, wanted) << round;
  }
}

TEST(Sampling, AppliesMinPAfterTheTemperature) {
  // At this temperature the weights are 1, 16, 4 and 9, of which a fifth of 16 keeps three.
  const Tensor logits = log(tensor({0.1, 0.4, 0.2, 0.3}));
  const SamplingOptions options = {.temperature = 0.5, .generator = Generator(1), .min_p = 0.2};
  constexpr int draws = 2000;
  std::vector<double> shares(4);
  for (int draw = 0; draw < draws; ++draw) shares.at(sample(logits, options)) += 1.0 / draws;
  const std::array wanted = {0.0, 16.0 / 29, 4.0 / 29, 9.0 / 29};
  for (std::size_t i = 0; i < wanted.size(); ++i)
    EXPECT_NEAR(shares[i], wanted[i], 4 * std::sqrt(wanted[i] * (1 - wanted[i]) / draws));
}

TEST(Sampling, NeverChoosesAMaskedToken) {
  const Tensor logits = tensor({-INFINITY, -1e30F, -INFINITY});
  for (const double temperature : {0.0, 1e-300, 1.0, 1e300}) {
    EXPECT_EQ(sample(logits, {.temperature = temperature}), 1);
    EXPECT_EQ(sample(logits, {.temperature = temperature, .top_k = 2, .top_p = 0.9}), 1);
  }
}

TEST(Sampling, NamesWhatIsWrong) {
  EXPECT_TRUE(throws([] { sample(full({3}, -INFINITY)); }, ErrorKind::arithmetic, {"masked"}));
  EXPECT_TRUE(throws([] { sample(tensor({9.0F, NAN, 1.0F})); }, ErrorKind::arithmetic, {"nan"}));
  for (const double min_p : {-0.1, 1.5, double(NAN)}) {
    EXPECT_TRUE(
        throws([&] { sample(ones({3}), {.min_p = min_p}); }, ErrorKind::argument, {"min_p"}));
  }
}

TEST(StopStrings, CutAsASearchOfTheWholeTextDoes) {
  std::mt19937 random(2);
  const auto word = [&](std::size_t length) {
    std::string text(length, 'a');
    for (char& letter : text) letter = "aab"[random() % 3];
    return text;
  };
  for (int round = 0; round < 2000; ++round) {
    const Strings stops = {word(2 + random() % 7), word(3 + random() % 7)};
    const std::string text = word(random() % 30);
    std::pair<std::size_t, std::size_t> end_and_start = {SIZE_MAX, text.size()};
    for (const std::string& stop : stops) {
      if (const std::size_t at = text.find(stop); at != std::string::npos)
        end_and_start = std::min(end_and_start, {at + stop.size(), at});
    }

    StopStrings search(stops);
    std::string given;
    for (std::size_t at = 0, step = 1 + random() % 5; at < text.size(); at += step)
      given += search.put(text.substr(at, step));
    EXPECT_EQ(search.is_found(), end_and_start.first != SIZE_MAX);
    ASSERT_EQ(given + search.held(), text.substr(0, end_and_start.second));
    EXPECT_TRUE(stops[0].starts_with(search.held()) || stops[1].starts_with(search.held()));
  }
}

class Generating : public testing::Test {
 public:
  /// The model says `text`, and `pieces` gets what is streamed.
  Completion say(const std::string& text, const Strings& stop_strings, std::int64_t most = 50) {
    pieces.clear();
    GenerateOptions options = {.max_tokens = most, .mask_logits = saying(tokenizer.encode(text))};
    options.tokenizer = tokenizer;
    options.stop_strings = stop_strings;
    options.on_text = [&](std::string_view piece) {
      pieces.emplace_back(piece);
      return piece != "!";
    };
    Completion completion = decoder.complete({5}, options);
    EXPECT_EQ(std::accumulate(pieces.begin(), pieces.end(), std::string()), completion.text);
    return completion;
  }

  Decoder decoder{tiny("gpt2")};
  Tokenizer tokenizer{tiny("gpt2")};
  Tokens prompt = expected("prompt").to_vector<std::int64_t>();
  Strings pieces;
};

TEST_F(Generating, StopsAtAStringInsideATokenOrAcrossSeveral) {
  ASSERT_EQ(tokenizer.encode("x word").size(), 2U);
  const Completion inside = say("x word more", {"or"});
  EXPECT_EQ(inside.text, "x w");
  EXPECT_EQ(inside.tokens, tokenizer.encode("x word"));
  EXPECT_EQ(inside.finish_reason, FinishReason::stop_string);

  EXPECT_EQ(say("x word the end", {"never", "rd th"}).text, "x wo");
  EXPECT_EQ(say("织布机", {"布"}).text, "织");
  EXPECT_EQ(say("织布机", {"x"}).text, "织布机");
  EXPECT_EQ(pieces, (Strings{"织", "布", "机"}));
}

TEST_F(Generating, HoldsBackOnlyWhatMayBeAStopString) {
  EXPECT_EQ(say("xyxyzx", {"xyy"}).finish_reason, FinishReason::stop_token);
  EXPECT_EQ(pieces, (Strings{"xy", "xyz", "x"}));
  EXPECT_EQ(say("xyz", {"xyz"}, 2).text, "xy");
}

TEST_F(Generating, SaysWhyItEnded) {
  const Completion stopped = say("x!y", {});
  EXPECT_EQ(stopped.text, "x!");
  EXPECT_EQ(stopped.finish_reason, FinishReason::callback);
  EXPECT_EQ(say("xyz", {}, 2).finish_reason, FinishReason::max_tokens);
  const Completion full = say(std::string(80, 'x'), {}, 100);
  EXPECT_EQ(full.finish_reason, FinishReason::context_full);
  EXPECT_EQ(full.tokens.size(), 64U);
}

TEST_F(Generating, StopsAtASpecialTokenThatIsGivenAsAString) {
  const Decoder llama(tiny("llama"));
  const Tokenizer words(tiny("llama"));
  GenerateOptions options = {.mask_logits = saying({7, 1, 7}), .tokenizer = words};
  EXPECT_EQ(llama.generate({1}, options), (Tokens{7, 1, 7}));
  options.stop_strings = Strings{"<s>"};
  EXPECT_EQ(llama.generate({1}, options), Tokens{7});
}

TEST_F(Generating, TakesTheModelsOwnStopStrings) {
  const PatchedModel model("gpt2", "generation_config.json", R"({"stop_strings": ["yz"]})");
  const Decoder patched(model.path());
  GenerateOptions options = {.mask_logits = saying(tokenizer.encode("xyzx"))};
  EXPECT_TRUE(
      throws([&] { patched.generate({5}, options); }, ErrorKind::argument, {"'yz'", "tokenizer"}));
  options.tokenizer = tokenizer;
  EXPECT_EQ(patched.complete({5}, options).text, "x");
}

TEST_F(Generating, GivesTheLogProbabilitiesOfTransformers) {
  const std::vector<float> logits = expected("decoder.0.logits").to_vector<float>();
  double total = 0;
  for (const float logit : logits) total += std::exp(static_cast<double>(logit));
  Tokens ranked(logits.size());
  std::iota(ranked.begin(), ranked.end(), 0);
  std::ranges::sort(ranked, std::greater(), [&](std::int64_t token) { return logits[token]; });

  // Neither a mask that writes in place, nor the penalty or the temperature, changes them.
  const auto only_seven = [](const Tokens&, const Tensor& given) {
    given.copy_(masked_fill(given, arange(given.numel()) != 7, -INFINITY));
    return given;
  };
  for (const double penalty : {1.0, 2.0}) {
    const Completion made = decoder.complete(prompt, {.max_tokens = 2,
                                                      .sampling = {.temperature = 3},
                                                      .repetition_penalty = penalty,
                                                      .mask_logits = only_seven,
                                                      .logprobs = 3});
    ASSERT_EQ(made.tokens, (Tokens{7, 7}));
    ASSERT_EQ(made.top_logprobs.size(), 2U);
    ASSERT_EQ(made.top_logprobs[0].size(), 3U);
    EXPECT_NEAR(made.logprobs[0], logits[7] - std::log(total), 2e-4);
    for (std::size_t i = 0; i < 3; ++i) {
      EXPECT_EQ(made.top_logprobs[0][i].token, ranked[i]);
      EXPECT_NEAR(made.top_logprobs[0][i].logprob, logits[ranked[i]] - std::log(total), 2e-4);
    }
  }
  EXPECT_EQ(decoder.complete(prompt, {.max_tokens = 1, .logprobs = 999}).top_logprobs.at(0).size(),
            300U);
}

TEST_F(Generating, GivesEachMemberOfABatchWhatItGetsAlone) {
  const auto requests = [&] {
    std::vector<GenerateRequest> all;
    for (const std::int64_t most : {3, 0, 12, 1, 7, 12}) {
      const std::int64_t number = std::ssize(all);
      GenerateRequest& request = all.emplace_back();
      request.prompt.assign(prompt.begin() + number, prompt.end());
      request.options.max_tokens = most;
      request.options.sampling = {.temperature = number % 2 == 0 ? 1.0 : 0.0,
                                  .generator = Generator(number)};
    }
    all[4].prompt.resize(62, 9);
    return all;
  };
  const std::vector<Completion> together = decoder.complete_batch(requests());
  const std::vector<GenerateRequest> each = requests();
  ASSERT_EQ(together.size(), each.size());
  for (std::size_t i = 0; i < each.size(); ++i)
    EXPECT_EQ(together[i].tokens, decoder.generate(each[i].prompt, each[i].options)) << i;
  EXPECT_EQ(together[4].finish_reason, FinishReason::context_full);
  EXPECT_TRUE(decoder.complete_batch({}).empty());
}

TEST_F(Generating, RepeatsABatchThatSharesOneGenerator) {
  const auto texts_for = [&](std::uint64_t seed) {
    GenerateRequest request = {prompt};
    request.options.max_tokens = 6;
    request.options.sampling = {.temperature = 2, .generator = Generator(seed)};
    const std::vector<Completion> made = decoder.complete_batch({request, request});
    return std::pair(made[0].tokens, made[1].tokens);
  };
  EXPECT_EQ(texts_for(1), texts_for(1));
  EXPECT_NE(texts_for(1), texts_for(2));
  EXPECT_NE(texts_for(1).first, texts_for(1).second);
}

TEST_F(Generating, NamesWhatIsWrong) {
  const auto fails = [&](const GenerateOptions& options, ErrorKind kind, std::string_view phrase) {
    return throws([&] { decoder.generate(prompt, options); }, kind, {phrase});
  };
  const auto adding = [](double value) {
    return [value](const Tokens&, const Tensor& logits) { return logits + value; };
  };
  EXPECT_TRUE(fails({.mask_logits = adding(-INFINITY)}, ErrorKind::arithmetic, "masked"));
  EXPECT_TRUE(fails({.mask_logits = adding(NAN)}, ErrorKind::arithmetic, "nan"));
  EXPECT_TRUE(fails({.mask_logits = [](const Tokens&, const Tensor&) { return ones({2}); }},
                    ErrorKind::shape, "300 logits"));
  EXPECT_TRUE(fails({.logprobs = -1}, ErrorKind::argument, "logprobs"));
  EXPECT_TRUE(fails({.max_tokens = 0, .sampling = {.top_p = 2}}, ErrorKind::argument, "top_p"));
  EXPECT_TRUE(fails({.on_text = [](auto) { return true; }}, ErrorKind::argument, "tokenizer"));
  EXPECT_TRUE(throws([&] { say("x", {""}); }, ErrorKind::argument, {"empty"}));
  EXPECT_TRUE(throws([&] { say("x", {"\xe7"}); }, ErrorKind::argument, {"UTF-8"}));
}

}  // namespace
}  // namespace weft::test::generation_test
