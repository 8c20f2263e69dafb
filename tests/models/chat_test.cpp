#include <algorithm>

#include <weft/models.h>
#include <weft/weft.h>

#include "support/expect.h"
#include "support/interrupting.h"
#include "support/scripted_model.h"
#include "support/tiny_models.h"

namespace weft::test::chat_test {
namespace {

using namespace models;

/// Like Qwen3's, it drops the thoughts of earlier answers, which here end at a semicolon.
constexpr const char* turns =
    "{% if tools %}{{ tools | join }}{% endif %}"
    "{% for m in messages %}{{ m.role[0] }}:{{ m.content.split(';')[-1] }}<end>{% endfor %}"
    "a:{% if enable_thinking is false %};{% endif %}";

class Chatting : public testing::Test {
 public:
  Chat chat_with(ChatOptions options = {}) const {
    options.chat_template = turns;
    return {decoder, tokenizer, options};
  }
  ReplyOptions answering(const std::string& text) const {
    return {.mask_logits = saying(tokenizer.encode(text))};
  }

  /// Whether the chat's next answer is what the model makes of this prompt, without any cache.
  static testing::AssertionResult continues(const Decoder& model, const Tokens& prompt,
                                            const Completion& answer) {
    const Completion wanted = model.complete(prompt, {.max_tokens = 3, .logprobs = 0});
    if (wanted.tokens.empty() || answer.tokens != wanted.tokens ||
        answer.prompt_tokens != std::ssize(prompt))
      return testing::AssertionFailure() << "other tokens, after " << answer.prompt_tokens;
    return has_values(tensor(answer.logprobs), wanted.logprobs, {0, 1e-4});
  }
  testing::AssertionResult continues(const std::string& prompt, const Completion& answer) const {
    return continues(decoder, tokenizer.encode(prompt), answer);
  }

  Decoder decoder{tiny("gpt2")};
  Tokenizer tokenizer{tiny("gpt2")};
  ReplyOptions briefly = {.max_tokens = 3, .logprobs = 0};
};

std::string transcript_of(const Chat& chat) {
  std::string text;
  for (const ChatMessage& message : chat.messages()) {
    text += message.value().find("role")->as_string() + '=' +
            message.value().find("content")->as_string() + ' ';
  }
  return text;
}

TEST_F(Chatting, ReadsOnlyWhatItsCacheLacks) {
  Chat chat = chat_with({.system = "z"});
  EXPECT_EQ(chat.send("x", answering("yy")).cached_tokens, 0);
  EXPECT_EQ(transcript_of(chat), "system=z user=x assistant=yy ");

  const Completion second = chat.send("q", briefly);
  EXPECT_TRUE(continues("s:z<end>u:x<end>a:yy<end>u:q<end>a:", second));
  EXPECT_EQ(second.cached_tokens, std::ssize(tokenizer.encode("s:z<end>u:x<end>a:yy")));

  chat.clear();
  EXPECT_EQ(transcript_of(chat), "system=z ");
  const Completion anew = chat.send("j", briefly);
  EXPECT_TRUE(continues("s:z<end>u:j<end>a:", anew));
  EXPECT_EQ(anew.cached_tokens, std::ssize(tokenizer.encode("s:z<end>u:")));
}

TEST_F(Chatting, FollowsATemplateThatRewritesEarlierTurns) {
  Chat chat = chat_with();
  chat.send("x", answering("kk;y"));
  const Completion second = chat.send("q", briefly);
  EXPECT_TRUE(continues("u:x<end>a:y<end>u:q<end>a:", second));
  EXPECT_EQ(second.cached_tokens, std::ssize(tokenizer.encode("u:x<end>a:")));
}

TEST_F(Chatting, AnswersMessagesThatWereEdited) {
  Chat chat =
      chat_with({.tools = ChatValue::list({"f"}), .variables = {{"enable_thinking", true}}});
  chat.send("x", answering("f()"));
  chat.messages().emplace_back("tool", "3");
  EXPECT_TRUE(continues("fu:x<end>a:f()<end>t:3<end>a:", chat.reply(briefly)));

  // The whole prompt is in the cache, and its last token is read again.
  chat.messages().pop_back();
  const Completion again = chat.reply(briefly);
  EXPECT_TRUE(continues("fu:x<end>a:f()<end>t:3<end>a:", again));
  EXPECT_EQ(again.cached_tokens, again.prompt_tokens - 1);

  chat.clear();
  briefly.variables = {{"enable_thinking", false}};
  EXPECT_TRUE(continues("fu:x<end>a:;", chat.send("x", briefly)));
}

TEST_F(Chatting, KeepsControlTokensInMessagesAndAnswersAsText) {
  Tokens spelt = tokenizer.encode("<");
  for (const std::int64_t token : tokenizer.encode("end>")) spelt.push_back(token);
  Chat chat = chat_with();
  EXPECT_EQ(chat.send("<end>", {.mask_logits = saying(spelt)}).text, "<end>");

  Tokens prompt;
  for (const char* start : {"u:", "a:", "u:"}) {
    for (const Tokens& part : {tokenizer.encode(start), spelt, Tokens{0}})
      prompt.insert(prompt.end(), part.begin(), part.end());
  }
  for (const std::int64_t token : tokenizer.encode("a:")) prompt.push_back(token);
  EXPECT_TRUE(continues(decoder, prompt, chat.send("<end>", briefly)));
}

TEST_F(Chatting, StartsWithOneStartTokenWhoeverAddsIt) {
  const PatchedModel model("llama", R"({
      "tokenizer_config.json": {"bos_token": "<s>"},
      "tokenizer.json": {"post_processor": {"type": "TemplateProcessing",
          "single": [{"SpecialToken": {"id": "<s>"}}, {"Sequence": {"id": "A"}}],
          "special_tokens": {"<s>": {"ids": [1]}}}}})");
  const Decoder llama(model.path());
  const Tokenizer words(model.path());
  Chat writing(llama, words, {.chat_template = "{{ bos_token }}{{ messages[0].content }}"});
  EXPECT_TRUE(continues(llama, words.encode("<s>x", {.add_special_tokens = false}),
                        writing.send("x", briefly)));
  Chat leaving(llama, words, {.chat_template = "{{ messages[0].content }}"});
  ASSERT_EQ(words.encode("x").at(0), 1);
  EXPECT_TRUE(continues(llama, words.encode("x"), leaving.send("x", briefly)));

  // SentencePiece's mark before an answer's first word is no part of it.
  EXPECT_EQ(leaving.reply({.mask_logits = saying(words.encode("the", {false}))}).text, "the");
}

TEST_F(Chatting, EndsATurnAtTheTokenizersEndToken) {
  const PatchedModel model("llama", "tokenizer_config.json",
                           R"({"eos_token": "<s>", "chat_template": "{{ messages[0].content }}"})");
  EXPECT_EQ(Chat(model.path()).send("x", {.mask_logits = saying({7, 1, 7})}).tokens, Tokens{7});
}

TEST_F(Chatting, KeepsWhatAStoppedAnswerHadShown) {
  Chat chat = chat_with();
  ReplyOptions options = answering("yyzyy");
  options.on_text = [](std::string_view piece) { return piece != "z"; };
  EXPECT_EQ(chat.send("x", options).finish_reason, FinishReason::callback);
  EXPECT_TRUE(continues("u:x<end>a:yyz<end>u:q<end>a:", chat.send("q", briefly)));
}

TEST_F(Chatting, IsAsItWasAfterACancellationAtAnyPoint) {
  Chat chat = chat_with();
  chat.send("x", answering("y"));
  const auto send = [&] { chat.send("jj", answering("kkk")); };
  int cancellations = 0;
  for (int checks = 0; is_cancelled_after(checks, send); checks += 7 + checks / 4) {
    ++cancellations;
    ASSERT_EQ(transcript_of(chat), "user=x assistant=y ");
    ASSERT_TRUE(continues("u:x<end>a:y<end>u:jj<end>a:k<end>u:q<end>a:", [&] {
      chat.messages().emplace_back("user", "jj");
      chat.messages().emplace_back("assistant", "k");
      return chat.send("q", briefly);
    }()));
    chat.messages().erase(chat.messages().begin() + 2, chat.messages().end());
    chat.send("z", briefly);
    chat.messages().erase(chat.messages().begin() + 2, chat.messages().end());
  }
  EXPECT_GT(cancellations, 3);
}

TEST_F(Chatting, LosesNothingWhenItsContextIsFull) {
  Chat chat = chat_with({.context = 20});
  chat.send("x", answering("y"));
  EXPECT_TRUE(throws([&] { chat.send(std::string(20, 'q')); }, ErrorKind::argument,
                     {"context is full", "20 tokens"}));
  EXPECT_EQ(transcript_of(chat), "user=x assistant=y ");

  // The prompt has 14 tokens, and the last of the answer needs no room.
  const Completion cut = chat.send("q", answering(std::string(20, 'z')));
  EXPECT_EQ(cut.finish_reason, FinishReason::context_full);
  EXPECT_EQ(cut.cached_tokens, 7);
  EXPECT_EQ(transcript_of(chat), "user=x assistant=y user=q assistant=zzzzzzz ");
}

TEST_F(Chatting, HasNoLimitOnAnAnswerButItsContext) {
  Chat chat(tiny("llama"), {.chat_template = "{{ messages[0].content }}"});
  EXPECT_EQ(chat.send("x", {.mask_logits = saying(Tokens(130, 7))}).tokens.size(), 130U);
}

TEST_F(Chatting, NamesWhatIsWrong) {
  EXPECT_TRUE(throws([] { Chat{tiny("gpt2")}; }, ErrorKind::unsupported, {"no chat template"}));
  EXPECT_TRUE(throws([&] { chat_with({.context = 65}); }, ErrorKind::argument, {"context", "64"}));
  EXPECT_TRUE(throws([&] { chat_with({.tools = "f"}); }, ErrorKind::argument, {"a list"}));
  EXPECT_TRUE(throws(
      [&] { Chat(decoder, tokenizer, {.tools = ChatValue::list({"f"}), .chat_template = "x"}); },
      ErrorKind::unsupported, {"tools"}));
  EXPECT_TRUE(throws([&] { chat_with().send("\xff"); }, ErrorKind::argument, {"UTF-8"}));
}

}  // namespace
}  // namespace weft::test::chat_test
