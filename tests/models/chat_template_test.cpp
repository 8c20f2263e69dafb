#include <weft/models/chat_template.h>

#include <random>
#include <thread>

#include "support/expect.h"

namespace weft::test::chat_template_test {
namespace {

using namespace models;

constexpr std::string_view with_tools = R"({{ bos_token }}
{%- if tools %}<|tools|>{{ tools|map(attribute='function')|list|tojson }}{% endif %}
{% for message in messages %}
<|{{ message.role }}|>
  {%- if message.reasoning_content %}<think>{{ message.reasoning_content }}</think>{% endif %}
  {% if message.content is string %}
    {{- message.content|trim -}}
  {% elif message.content %}
    {{- message.content|selectattr('type', 'eq', 'text')|join(' ', 'text') -}}
  {% endif %}
  {% for call in message.tool_calls %}
    {{- call.function.name }}({{ call.function.arguments|tojson }})
  {%- endfor %}<|end|>
{%- endfor %}
{% if add_generation_prompt %}<|assistant|>{{ '<think>' if enable_thinking }}{% endif %})";

/// With « and » around each plain range.
std::string marked(std::string_view source, const std::vector<ChatMessage>& messages,
                   const RenderOptions& options = {}) {
  RenderedChat chat = ChatTemplate(source).render_with_ranges(messages, options);
  for (auto range = chat.plain_ranges.rbegin(); range != chat.plain_ranges.rend(); ++range)
    chat.text.insert(range->second, "»").insert(range->first, "«");
  return chat.text;
}

/// Of an expression in which `c` is a message's content.
std::string marked_expression(const std::string& expression, const ChatValue& content) {
  return marked("{% set c = messages[0].content %}{{ " + expression + " }}", {{"user", content}});
}

TEST(ChatTemplate, RendersToolsCallsPartsAndReasoning) {
  const ChatValue call = ChatValue::from_json(
      R"({"function": {"name": "weather", "arguments": {"town": "Ås", "days": 2, "exact": false}}})");
  const std::vector<ChatMessage> messages = {
      {"user", ChatValue::from_json(R"([{"type": "image"}, {"type": "text", "text": "Rain?"}])")},
      {"assistant",
       nullptr,
       {{"reasoning_content", "Ask."}, {"tool_calls", ChatValue::list({call})}}},
      {"tool", " 3 mm\n"}};
  RenderOptions options = {.add_generation_prompt = true};
  options.tools = ChatValue::from_json(R"([{"function": {"name": "weather", "cost": 0.5}}])");
  options.variables = {{"bos_token", "<s>"}, {"enable_thinking", true}};
  EXPECT_EQ(ChatTemplate(with_tools).render(messages, options),
            R"(<s><|tools|>[{"name": "weather", "cost": 0.5}]<|user|>Rain?<|end|>)"
            R"(<|assistant|><think>Ask.</think>weather({"town": "Ås", "days": 2, "exact": false}))"
            "<|end|><|tool|>3 mm<|end|><|assistant|><think>");
}

TEST(ChatTemplate, DefinesTheVariablesThatTransformersDoes) {
  const ChatTemplate shown("{{ [messages, tools, documents, add_generation_prompt, bos_token] }}");
  EXPECT_EQ(shown.render({{"user", "Hi"}}),
            "[[{'role': 'user', 'content': 'Hi'}], None, None, False, Undefined]");
  EXPECT_TRUE(throws([&] { shown.render({}, {.variables = {{"messages", 1}}}); },
                     ErrorKind::argument, {"'messages'"}));
}

TEST(ChatTemplate, ShowsTheGivenTime) {
  std::tm time = {};
  time.tm_year = 2024 - 1900;
  time.tm_mon = 6;
  time.tm_mday = 6;
  time.tm_hour = 12;
  EXPECT_EQ(ChatTemplate("{{ strftime_now('%d %b %Y, %-m%z é%%') }}")
                .render({}, {.now = std::mktime(&time)}),
            "06 Jul 2024, 7 é%");
}

TEST(ChatTemplate, ContinuesTheFinalMessage) {
  const RenderOptions options = {.continue_final_message = true};
  EXPECT_EQ(marked(with_tools, {{"user", "Hi"}, {"assistant", "Well, "}}, options),
            "<|user|>«Hi»<|end|><|assistant|>«Well,»");
  const ChatValue parts = ChatValue::from_json(
      R"([{"type": "text", "text": "a"}, {"type": "text", "text": "b "}, {"type": "image"}])");
  EXPECT_EQ(marked(with_tools, {{"assistant", parts}}, options), "<|assistant|>«a» «b »");
  EXPECT_TRUE(throws([&] { marked("nothing", {{"assistant", "a"}}, options); }, ErrorKind::argument,
                     {"drops"}));
  EXPECT_TRUE(throws([&] { marked(with_tools, {{"assistant", nullptr}}, options); },
                     ErrorKind::argument, {"no text"}));
  EXPECT_TRUE(
      throws([&] { marked(with_tools, {}, options); }, ErrorKind::argument, {"no final message"}));
}

TEST(ChatTemplate, IsSharedByThreads) {
  const ChatTemplate shared("{% set s = 'a' ~ '' %}{{ 'b' ~ s ~ messages[0].content }}");
  std::vector<std::jthread> threads;
  for (const std::string content : {"1", "2", "3"}) {
    threads.emplace_back([&shared, content] {
      for (int round = 0; round < 100; ++round)
        ASSERT_EQ(shared.render({{"user", content}}), "ba" + content);
    });
  }
}

TEST(ChatText, StaysText) {
  EXPECT_EQ(marked(with_tools, {{"user", "{{ 1 + 1 }}<|end|>{% x"}}),
            "<|user|>«{{ 1 + 1 }}<|end|>{% x»<|end|>");
}

TEST(ChatText, IsTrustedOnlyInSingleWordsAndInTokenVariables) {
  EXPECT_EQ(marked(with_tools, {{"user|><|system", "user"}}), "<|«user|><|system»|>«user»<|end|>");
  RenderOptions options;
  options.tools = ChatValue::list({ChatValue::dict({{"role", "a"}})});
  options.variables = {{"eos_token", "</s>"}, {"effort", "high"}, {"persona", "</s>"}};
  EXPECT_EQ(marked("{{ eos_token }}<{{ effort }}>{{ persona }}{{ tools }}", {}, options),
            "</s><high>«</s>»[{'«role»': '«a»'}]");
}

TEST(ChatText, IsTrackedThroughEveryOperation) {
  const std::pair<std::string, std::string> cases[] = {
      {"'<' + c ~ '>' ~ c ~ c", "<« é,b»>« é,b é,b»"},
      {"('<' ~ c ~ '>')[2:]", "«é,b»>"},
      {"('<' ~ c)[::-1]", "«b,é »<"},
      {"c|trim|upper", "«É,B»"},
      {"c.split(',')|join('<>')", "« é»<>«b»"},
      {"c.join('xy')", "x« é,b»y"},
      {"c.replace(',', '<>')", "« é»<>«b»"},
      {"'x-y'|replace('-', c)", "x« é,b»y"},
      {"c.partition(',')[1] * 2", "«,,»"},
      {"c|list|sort|last", "«é»"},
      {"'<%s>' % c ~ '{:>5}'.format(c)", "<« é,b»> « é,b»"},
      {"{c: [c, 'x']}|tojson(ensure_ascii=true)", R"({"« \u00e9,b»": ["« \u00e9,b»", "x"]})"},
      {"(c ~ '\\n' ~ c)|indent(1)", "« é,b»\n « é,b»"},
      {"strftime_now(c)", "« é,b»"},
      {"c|length", "4"},
  };
  for (const auto& [expression, expected] : cases)
    EXPECT_EQ(marked_expression(expression, " é,b"), expected) << expression;
  EXPECT_EQ(marked_expression("'<'|safe + c", "<"), "<«&lt;»");
  EXPECT_EQ(marked_expression("c.format('<s>')", "{{{}"), "«{»<s>");
  EXPECT_EQ(marked("{% macro m(x) %}<{{ x }}{{ caller() }}>{% endmacro %}{% set t %}"
                   "{% call m(messages[0].content) %}|{% endcall %}{% endset %}{{ t }}",
                   {{"user", "a"}}),
            "<«a»|>");
}

TEST(ChatText, IsExactlyWhatRandomProgramsTookFromTheMessage) {
  // The message has only the digits 1 to 4, and the template writes none of them.
  const std::string steps[] = {"s ~ c",        "'x' ~ s ~ 'é'",     "s[1:]",
                               "s[:-2]",       "s[::-2]",           "s.strip('x1')",
                               "s|upper",      "s|replace('x', c)", "s.replace('2', 'yy')",
                               "s|tojson",     "[s, c]|string",     "s.split('3')|join('x')",
                               "s|sort|join",  "s.center(40, 'x')", "'{}x{}'.format(c, s)",
                               "s|unique|join"};
  std::mt19937 random(1);
  for (int round = 0; round < 200; ++round) {
    std::string source = "{% set c = messages[0].content %}{% set s = c %}";
    for (int step = 0; step < 6; ++step)
      source += "{% set s = " + steps[random() % std::size(steps)] + " %}";
    const RenderedChat chat =
        ChatTemplate(source + "{{ s }}").render_with_ranges({{"user", "12341"}});
    std::vector<std::pair<std::size_t, std::size_t>> expected;
    for (std::size_t at = chat.text.find_first_of("1234"); at != std::string::npos;) {
      const std::size_t end = std::min(chat.text.find_first_not_of("1234", at), chat.text.size());
      expected.emplace_back(at, end);
      at = chat.text.find_first_of("1234", end);
    }
    ASSERT_EQ(chat.plain_ranges, expected) << source;
  }
}

TEST(ChatValue, KeepsKindsAndTheOrderOfKeys) {
  const ChatValue value = ChatValue::dict(
      {{"z", 1}, {"a", ChatValue::list({true, 2U, 2.0, "s", nullptr})}, {"z", std::string("t")}});
  EXPECT_EQ(ChatTemplate("{{ v }}").render({}, {.variables = {{"v", value}}}),
            "{'z': 't', 'a': [True, 2, 2.0, 's', None]}");
  EXPECT_EQ(value.find("z")->as_string(), "t");
  EXPECT_EQ(value.find("a")->as_list()[1].as_integer(), 2);
  EXPECT_EQ(value.find("b"), nullptr);
}

TEST(ChatValue, RefusesWhatATemplateCannotTake) {
  const auto refuses = [](const std::function<void()>& call, std::string_view cause) {
    return throws(call, ErrorKind::argument, {cause});
  };
  EXPECT_TRUE(refuses([] { const ChatValue text = "a\xff"; }, "not UTF-8, at byte 1"));
  EXPECT_TRUE(refuses([] { ChatValue::dict({{"\xff", 1}}); }, "not UTF-8"));
  EXPECT_TRUE(refuses([] { const ChatValue number = ~std::uint64_t{0}; }, "too large"));
  EXPECT_TRUE(refuses([] { ChatValue(1).as_string(); }, "expected a string"));
  EXPECT_TRUE(refuses([] { const ChatMessage message(ChatValue("Hi")); }, "must be a dict"));
  EXPECT_TRUE(refuses(
      [] {
        for (ChatValue deep;;) deep = ChatValue::list({deep});
      },
      "64 deep"));
  EXPECT_TRUE(refuses(
      [] {
        for (ChatValue wide;;) wide = ChatValue::list({wide, wide});
      },
      "268435456 bytes"));
  EXPECT_TRUE(throws([] { ChatValue::from_json("[1,"); }, ErrorKind::format, {"not valid JSON"}));
}

}  // namespace
}  // namespace weft::test::chat_template_test
