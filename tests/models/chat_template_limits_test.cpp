#include <pthread.h>
#include <weft/models/chat_template.h>

#include "support/expect.h"

namespace weft::test::chat_template_limits_test {
namespace {

using namespace models;

std::string times(int count, std::string_view text) {
  std::string all;
  for (int i = 0; i < count; ++i) all += text;
  return all;
}

/// The text or the error's message, from a thread with a stack of 512 KiB.
std::string outcome(const std::string& source, const RenderOptions& options = {}) {
  std::string result;
  std::function<void()> work = [&] {
    try {
      result = ChatTemplate(source).render({}, options);
    } catch (const Error& error) {
      result = error.what();
    }
  };
  const auto start = [](void* function) -> void* {
    (*static_cast<std::function<void()>*>(function))();
    return nullptr;
  };
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, 512 << 10);
  pthread_t thread{};
  if (pthread_create(&thread, &attributes, start, &work) == 0) pthread_join(thread, nullptr);
  pthread_attr_destroy(&attributes);
  return result;
}

/// Sets `ns.x` to `first`, and then so many times to `next`.
std::string iterated(const std::string& first, int count, const std::string& next) {
  return "{% set ns = namespace(x=" + first + ") %}{% for i in range(" + std::to_string(count) +
         ") %}{% set ns.x = " + next + " %}{% endfor %}";
}

std::string on_line_1(const std::string& cause) { return "chat template, line 1: " + cause; }

TEST(ChatTemplateLimits, BoundTheSource) {
  EXPECT_EQ(outcome(std::string((1 << 20) + 1, 'a')),
            "the chat template has 1048577 bytes, and the limit is 1048576");
  EXPECT_EQ(outcome("a\xff"), "the chat template is not UTF-8, at byte 1");
  const std::string too_deep = on_line_1("blocks and expressions nest more than 64 deep");
  for (const char* opener :
       {"(", "[", "{1:", "f(", "a[", "-", "not ", "a|d(", "a is eq a(", "1 if 1 else ", "1 if "})
    EXPECT_EQ(outcome("{{ " + times(1000, opener)), too_deep) << opener;
  for (const char* tag : {"if 1", "for a in b", "macro m()", "call m()", "set a", "with"})
    EXPECT_EQ(outcome(times(1000, "{% " + std::string(tag) + " %}")), too_deep) << tag;
  EXPECT_EQ(outcome("{% set " + times(1000, "(")), too_deep);
}

TEST(ChatTemplateLimits, AllowLongChains) {
  EXPECT_EQ(outcome("{{ 0" + times(5000, " + 1") + " }}"), "5000");
  EXPECT_EQ(outcome("{{ 1" + times(5000, "|abs") + " }}"), "1");
  EXPECT_EQ(outcome("{% if 0 %}" + times(5000, "{% elif 0 %}") + "{% else %}a{% endif %}"), "a");
}

TEST(ChatTemplateLimits, BoundRecursion) {
  const std::string macro = "{% macro m(n) %}{{ m(n - 1) if n else 'end' }}{% endmacro %}";
  EXPECT_EQ(outcome(macro + "{{ m(255) }}"), "end");
  EXPECT_EQ(outcome(macro + "{{ m(256) }}"), on_line_1("calls nest more than 256 deep"));
  EXPECT_EQ(outcome("{% for a in [1] recursive %}{{ loop([1]) }}{% endfor %}"),
            on_line_1("calls nest more than 256 deep"));
  const std::string too_many = on_line_1("more than 32 generators draw from one another");
  EXPECT_EQ(outcome("{% macro m() %}{% for a in [1] if m() %}{% endfor %}{% endmacro %}{{ m() }}"),
            too_many);
  EXPECT_EQ(outcome(iterated("[1]", 1000, "[ns.x]|map('join')") + "{{ ns.x|list }}"), too_many);
  EXPECT_EQ(outcome("{% set ns = namespace() %}{% set ns.x = [ns]|map(attribute='x')|map('list') "
                    "%}{{ ns.x|list }}"),
            on_line_1("a generator asks itself for an item"));
  EXPECT_EQ(outcome("{% set ns = namespace() %}{% macro a() %}{% macro b() %}{% endmacro %}{% set "
                    "ns.b = b %}{% endmacro %}{{ a() }}{{ ns.b() }}"),
            on_line_1("a macro is called after the macro that defined it has returned"));
}

TEST(ChatTemplateLimits, BoundTheDepthOfValues) {
  EXPECT_EQ(outcome(iterated("1", 101, "[ns.x]")),
            on_line_1("lists and dicts nest more than 100 deep"));
  EXPECT_EQ(outcome(iterated("1", 100, "[ns.x]") + "{{ ns.x|tojson }}"),
            times(100, "[") + "1" + times(100, "]"));
  EXPECT_EQ(outcome(iterated("1", 100, "{0: ns.x}") + "{{ ns.x }}"),
            times(100, "{0: ") + "1" + times(100, "}"));
  EXPECT_EQ(outcome(iterated("1", 1, "ns") + "{{ ns }}"),
            on_line_1("a printed value nests more than 100 deep"));
}

// Under AddressSanitizer, this also shows that cycles do not leak.
TEST(ChatTemplateLimits, LetChainsAndCyclesBeFreed) {
  for (const char* link : {"namespace(x=[ns.x])", "[ns.x]|select", "[ns.x].count", "[ns, loop]"}) {
    EXPECT_EQ(outcome(iterated("1", 5000, link) + "a"), "a") << link;
    EXPECT_EQ(outcome(iterated("1", 5000, link) + "{% set ns.x = 0 %}a"), "a") << link;
  }
}

TEST(ChatTemplateLimits, BoundTheSteps) {
  const std::string runaways[] = {
      times(3, "{% for i in range(1000) %}") + times(3, "{% endfor %}"),
      iterated("[1]", 50, "[ns.x, ns.x]") + "{{ ns.x|tojson }}",
      iterated("[[1], [1]]", 50, "[[ns.x[0]] * 2, [ns.x[1]] * 2]") + "{{ ns.x[0] == ns.x[1] }}",
      "{{ ('a' * 9000 ~ 'b') in 'a' * 18000 }}",
      "{{ '%999999999999s' % 1 }}",
      "{{ [1]|slice(999999999999)|list }}",
  };
  for (const std::string& source : runaways) {
    EXPECT_EQ(outcome(source, {.max_steps = 100'000}),
              on_line_1("rendering takes more than the limit of 100000 steps"))
        << source;
  }
  EXPECT_EQ(outcome("{{ 'a' * 2 ** 62 }}"),
            on_line_1("rendering takes more than the limit of 10001600 steps"));
  EXPECT_EQ(outcome("{{ 2 ** 9999999999 }}"), on_line_1("an integer needs more than 64 bits"));
}

TEST(ChatTemplateLimits, BoundTheMemoryThatIsHeldAtOnce) {
  const RenderOptions options = {.max_memory = 1'000'000};
  const std::string too_much =
      on_line_1("rendering takes more than the limit of 1000000 bytes of memory");
  EXPECT_EQ(outcome(iterated("'a'", 40, "ns.x ~ ns.x"), options), too_much);
  EXPECT_EQ(outcome(iterated("[1]", 40, "ns.x + ns.x"), options), too_much);
  EXPECT_EQ(outcome("{% for i in range(2000) %}" + times(1000, "a") + "{% endfor %}", options),
            too_much);
  EXPECT_EQ(
      outcome(iterated("1", 2000, "namespace(a=i ~ '" + times(1000, "a") + "')") + "a", options),
      "a");
}

TEST(ChatTemplateLimits, LeaveLongChatsLinear) {
  const ChatTemplate gathering(
      "{% set ns = namespace(text='', seen=[]) %}{% for message in messages %}"
      "{% set ns.text = ns.text ~ message.content ~ messages[loop.index:]|length % 2 %}"
      "{% set ns.seen = ns.seen + [message] %}{% endfor %}{{ ns.text }}{{ ns.seen|length }}");
  const std::string content(1000, 'a');
  const std::vector<ChatMessage> messages(4000, {"user", content});
  // Copying what has been gathered, for each message, would take over a hundred million steps.
  EXPECT_TRUE(gathering.render(messages, {.max_steps = 2'000'000}) ==
              times(2000, content + "1" + content + "0") + "4000");
}

}  // namespace
}  // namespace weft::test::chat_template_limits_test
