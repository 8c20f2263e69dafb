#include <weft/models/decoder.h>
#include <weft/weft.h>

#include "support/expect.h"
#include "support/interrupting.h"
#include "support/tiny_models.h"

namespace weft::test::batch_test {
namespace {

using namespace models;

constexpr Tolerance f32_rounding = {1e-4, 1e-4};

Tokens text_of(std::int64_t length, std::int64_t seed = 1) {
  return remainder(arange(length) * arange(length) * seed + seed, 299).to_vector<std::int64_t>();
}

/// Without a cache or a plan.
Tensor all_logits(const Decoder& decoder, const Tokens& text) {
  return decoder(tensor(text).unsqueeze(0))(0);
}

TEST(Batch, GivesEachMemberTheLogitsOfItsOwnText) {
  // With Phi-3, the members pass the original length of 16 at different steps.
  for (const char* name : {"gpt2", "qwen3_moe", "gemma3", "phi3"}) {
    const Decoder decoder(tiny(name));
    std::vector<Tokens> texts = {text_of(14, 2), text_of(1, 3), text_of(20, 4), {}};
    Batch batch(decoder, 4, 30);
    for (const std::int64_t member : {2, 0, 1}) {
      EXPECT_TRUE(matches(batch.append(member, texts[member]),
                          all_logits(decoder, texts[member])(-1), f32_rounding));
    }
    for (std::int64_t step = 0; step < 6; ++step) {
      if (step == 4) {
        batch.remove(1);
        texts.erase(texts.begin() + 1);
        batch.truncate(1, 5);
        texts[1].resize(5);
      }
      const Tokens next = text_of(batch.members(), step + 5);
      const Tensor logits = batch.step(next);
      ASSERT_EQ(logits.shape(), (Shape{std::ssize(texts), 300}));
      for (std::int64_t member = 0; member < batch.members(); ++member) {
        texts[member].push_back(next[member]);
        EXPECT_EQ(batch.size(member), std::ssize(texts[member]));
        EXPECT_TRUE(matches(logits(member), all_logits(decoder, texts[member])(-1), f32_rounding))
            << name << ", step " << step << ", member " << member;
      }
    }
    EXPECT_EQ(decoder.plans().statistics().fallbacks, 0);
  }
}

TEST(Batch, RefusesWhatDoesNotFitAndStaysAsItWas) {
  const Decoder decoder(tiny("gpt2"));
  EXPECT_TRUE(throws([&] { Batch(decoder, 0, 8); }, ErrorKind::argument, {"members, got 0"}));
  EXPECT_TRUE(throws([&] { Batch(decoder, 1, 65); }, ErrorKind::argument, {"64 tokens, got 65"}));
  Batch batch(decoder, 2, 3);
  batch.append(1, {1, 2, 3});
  EXPECT_TRUE(throws([&] { batch.step({1}); }, ErrorKind::argument, {"each of 2 members"}));
  EXPECT_TRUE(throws([&] { batch.step({1, 300}); }, ErrorKind::index, {"vocabulary of 300"}));
  EXPECT_TRUE(throws([&] { batch.step({1, 1}); }, ErrorKind::argument, {"cannot take 1 more"}));
  EXPECT_TRUE(throws([&] { batch.append(2, {1}); }, ErrorKind::index, {"no member 2"}));
  EXPECT_TRUE(throws([&] { batch.truncate(0, 1); }, ErrorKind::argument, {"cannot be cut to 1"}));
  EXPECT_EQ(batch.size(0), 0);
  batch.remove(1);
  batch.remove(0);
  EXPECT_TRUE(throws([&] { batch.remove(0); }, ErrorKind::index, {"no member 0"}));
  EXPECT_TRUE(throws([&] { batch.step({}); }, ErrorKind::argument, {"no members"}));
}

TEST(Sequence, GivesTheLogitsAfterEveryTokenOfSeveralChunks) {
  const Decoder decoder(tiny("llama"));
  const Tokens text = text_of(1030);
  Sequence sequence(decoder, 1030);
  const Tensor first = sequence.append_all({text.begin(), text.begin() + 5});
  const Tensor rest = sequence.append_all({text.begin() + 5, text.end()});
  EXPECT_TRUE(matches(cat({first, rest}, 0), all_logits(decoder, text), f32_rounding));
}

TEST(Sequence, GrowsItsCacheWithUseAndKeepsNoPlanOfALongPrompt) {
  const Decoder decoder(tiny("llama"));
  const Tokens text = text_of(600);
  const Tensor logits = all_logits(decoder, text);
  constexpr std::int64_t bytes_for_a_token = std::int64_t{2} * 2 * 16 * 4;
  const std::int64_t before = memory::statistics().live_bytes;
  Sequence sequence(decoder, 768);
  for (const auto& [size, room] : {std::pair(200, 256), std::pair(257, 512), std::pair(600, 768)}) {
    EXPECT_TRUE(matches(sequence.append({text.begin() + sequence.size(), text.begin() + size}),
                        logits(size - 1), f32_rounding));
    EXPECT_EQ(memory::statistics().live_bytes - before, room * bytes_for_a_token);
  }
}

TEST(Sequence, KeepsItsPlanForOneTokenAmongManyPrompts) {
  const Decoder decoder(tiny("qwen3"));
  Sequence sequence(decoder, 64);
  for (std::int64_t length = 2; length < 40; length += 3) {
    sequence.truncate(0);
    sequence.append(text_of(length));
    sequence.append({1});
  }
  EXPECT_EQ(decoder.plans().statistics().misses, 1);
}

TEST(Sequence, StaysValidWhereverAnAppendIsCancelled) {
  // Llama's cache grows, and Phi-3's is read again with other angles.
  for (const auto& [name, size] : {std::pair("llama", 255), std::pair("phi3", 15)}) {
    const Decoder decoder(tiny(name));
    const Tokens start = text_of(size - 1);
    const Tensor logits = all_logits(decoder, text_of(size))(-1);
    int checks = 0;
    for (bool is_cancelled = true; is_cancelled; checks += 1 + checks / 3) {
      Sequence sequence(decoder, size + 4);
      sequence.append(start);
      is_cancelled = is_cancelled_after(checks, [&] { sequence.append({7, 8, 9, 10}); });
      EXPECT_EQ(sequence.size(), is_cancelled ? size - 1 : size + 3);
      sequence.truncate(size - 1);
      EXPECT_TRUE(matches(sequence.append({text_of(size).back()}), logits, f32_rounding)) << checks;
    }
    EXPECT_GT(checks, 20);
  }
}

TEST(Sequence, CanBeCancelledAfterItHasWrittenToTheCache) {
  const Decoder decoder(tiny("llama"));
  std::stop_source source;
  const auto stop_here = [&](const Tensor& x) {
    return copy_after([&] { source.request_stop(); }, x);
  };
  decoder.add_adapter("model.layers.1.mlp.down_proj",
                      [&](const Tensor& x) { return stop_here(x.narrow(-1, 0, 16)); });
  Sequence sequence(decoder, 8);
  const Cancellable scope(source.get_token());
  EXPECT_TRUE(throws([&] { sequence.append({1, 2}); }, ErrorKind::cancelled, {}));
  EXPECT_EQ(sequence.size(), 0);
}

TEST(Sequence, StaysValidWhenItsCacheCannotGrow) {
  const Decoder decoder(tiny("llama"));
  const Tokens text = text_of(257);
  const Tensor logits = all_logits(decoder, text)(-1);
  Sequence sequence(decoder, 2048);
  sequence.append({text.begin(), text.end() - 1});
  // That is enough for the first layer to grow to 2,048 tokens, and not for the second.
  memory::set_budget(memory::statistics().live_bytes + 300'000);
  EXPECT_TRUE(throws([&] { sequence.append(Tokens(1500, 1)); }, ErrorKind::out_of_memory, {}));
  memory::set_budget({});
  EXPECT_TRUE(matches(sequence.append({text.back()}), logits, f32_rounding));
}

}  // namespace
}  // namespace weft::test::batch_test
