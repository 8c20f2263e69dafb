// The Jinja language. The expected texts are those of Jinja 3.1, set up as transformers sets it up.

#include <weft/models/chat_template.h>

#include "support/expect.h"

namespace weft::test::jinja_test {
namespace {

std::string rendered(std::string_view source) { return models::ChatTemplate(source).render({}); }

TEST(Jinja, StripsWhitespaceAroundTags) {
  EXPECT_EQ(rendered("a\n  {% if true %}\n b\n  {% endif %}\nc\n"), "a\n b\nc");
  EXPECT_EQ(rendered("  {%+ if true +%}\n b {%- endif -%}  \n c {{- 1 -}} \n d\n\n"),
            "  \n bc1d\n");
  EXPECT_EQ(rendered("x {# c #}\n  {# d #}\ny  {#- e -#}  z"), "x yz");
  EXPECT_EQ(rendered("  {{ 1 }}  {% if 1 %}a{% endif %}\n  {{ 2 }}\n"), "  1  a  2");
  EXPECT_EQ(rendered(" {% raw %}\n{{ a }} {% if %}\n  {% endraw %}\nb"), "\n{{ a }} {% if %}\nb");
  EXPECT_EQ(rendered("a\r\nb\rc{{ 'x\r\ny' }}\r\n"), "a\nb\ncx\ny");
  EXPECT_EQ(rendered("{{ {'a': {'b': 1}} }} { {x} {"), "{'a': {'b': 1}} { {x} {");
}

TEST(Jinja, ReadsLiterals) {
  EXPECT_EQ(rendered(R"({{ "\x41\u00e9\U0001F600\101\q\'\"" 'b' }})"), R"(Aé😀A\q'"b)");
  EXPECT_EQ(rendered("{{ [1_000, 0x1F, 0b11, 0o17, 1e3, 1.5e-7, [[1, 2]].0.1] }}"),
            "[1000, 31, 3, 15, 1000.0, 1.5e-07, 2]");
  EXPECT_EQ(rendered("{{ [True, none, (), (1,), {1: 2,}] }}"), "[True, None, (), (1,), {1: 2}]");
}

TEST(Jinja, GroupsOperatorsAsJinjaDoes) {
  EXPECT_EQ(rendered("{{ [1 if false, 1 if 0 else 2 if 0 else 3, 0 or 'a', 1 and []] }}"),
            "[Undefined, 3, 'a', []]");
  EXPECT_EQ(rendered("{{ [1 < 2 < 3, 1 < 2 > 3, 3 < 2 < x.y, not 1 in [2], 1 not in [1]] }}"),
            "[True, False, False, True, False]");
  EXPECT_EQ(rendered("{{ [-2 ** 2, 2 ** 3 ** 2, 1 ~ 2 * 3, -1|abs, 'a' + ' b '|trim] }}"),
            "[4, 64, '16', 1, 'ab']");
  EXPECT_EQ(rendered("{{ [6 is divisibleby 3, x is not defined and 1, 1 is in [1]] }}"),
            "[True, 1, True]");
}

TEST(Jinja, ComputesAsPythonDoes) {
  EXPECT_EQ(rendered("{{ [7 // 2, -7 // 2, 7 % -2, -7.5 // 2, -7.5 % 2, 4 / 2, 2 ** -1] }}"),
            "[3, -4, -1, -4.0, 0.5, 2.0, 0.5]");
  EXPECT_EQ(rendered("{{ [0.1 + 0.2, 1e15, 1e16, 0.0001, 0.00001, -0.0, true + true] }}"),
            "[0.30000000000000004, 1000000000000000.0, 1e+16, 0.0001, 1e-05, -0.0, 2]");
  EXPECT_EQ(rendered("{{ ['ab' * 2, 2 * [1], (1,) + (2,), 1 == 1.0, [1] == (1,)] }}"),
            "['abab', [1, 1], (1, 2), True, False]");
  EXPECT_EQ(rendered("{{ [2.5|round, 2.675|round(2), 1250|round(-2), 2.11|round(1, 'ceil')] }}"),
            "[2.0, 2.67, 1200, 2.2]");
  EXPECT_EQ(rendered("{{ [' -1_0 '|int, '1.9'|int, 'x'|int(5), 'ff'|int(base=16), '３'|int] }}"),
            "[-10, 1, 5, 255, 3]");
  EXPECT_EQ(rendered("{{ ['.5'|float, '1e'|float, '1e999'|float, '-inf'|float, none|float] }}"),
            "[0.5, 0.0, inf, -inf, 0.0]");
}

TEST(Jinja, TreatsUndefinedAsEmpty) {
  EXPECT_EQ(rendered("[{{ x }}{{ x|length }}{{ x ~ 1 }}{% for a in x %}a{% endfor %}]"), "[01]");
  EXPECT_EQ(rendered("{{ [x == y, x is none, x is sequence, 1 in x, x|default(2), [1][5]] }}"),
            "[True, False, True, False, 2, Undefined]");
  EXPECT_EQ(rendered("{{ [none.a is defined, {}.a|default('d'), ''|default('e', true)] }}"),
            "[False, 'd', 'e']");
}

TEST(Jinja, KeepsAssignmentsInTheirScope) {
  EXPECT_EQ(
      rendered("{% set x = 1 %}{% for i in 'ab' %}{% set x = x + 1 %}{{ x }}{% endfor %}{{ x }}"),
      "221");
  EXPECT_EQ(rendered("{% for i in [1, 2] %}[{{ y }}]{% set y = i %}{% endfor %}[{{ y }}]"),
            "[][][]");
  EXPECT_EQ(rendered("{% if true %}{% set y = 1 %}{% endif %}{{ y }}"), "1");
  EXPECT_EQ(rendered("{% for i in [1] %}[{{ tools }}]{% endfor %}{% set tools = 1 %}"), "[]");
  EXPECT_EQ(rendered("{% with a = 1, b = a %}{{ a }}{{ b }}{% endwith %}{{ a }}"), "1");
  EXPECT_EQ(rendered("{% generation %}a{% set z = 1 %}{% endgeneration %}{{ z }}"), "a");
  EXPECT_EQ(rendered("{% set a, (b, c) = 1, 'xy' %}{{ c }}{{ b }}{{ a }}"), "yx1");
}

TEST(Jinja, ChangesOnlyNamespaces) {
  EXPECT_EQ(
      rendered(
          "{% set ns = namespace({'n': 0}, _hidden=1) %}"
          "{% for i in [1, 2] %}{% set ns.n = ns.n + i %}{% endfor %}{{ ns.n }}{{ ns._hidden }}"),
      "3");
  EXPECT_EQ(rendered("{% set b = [1] + [2] %}{% set c = b + [3] %}{% set d = b + [4] %}"
                     "{{ [b, c, d, c + [c]] }}"),
            "[[1, 2], [1, 2, 3], [1, 2, 4], [1, 2, 3, [1, 2, 3]]]");
  EXPECT_EQ(rendered("{% set s = 'a' ~ 'b' %}{% set t = s ~ s %}{{ [s ~ 'x', t ~ t, s] }}"),
            "['abx', 'abababab', 'ab']");
  EXPECT_EQ(rendered("{% set j = joiner() %}{% set c = cycler('a', 'b') %}"
                     "{% for i in range(3) %}{{ j() }}{{ c.next() }}{% endfor %}{{ c.current }}"),
            "a, b, ab");
}

TEST(Jinja, RunsLoops) {
  EXPECT_EQ(
      rendered("{% for x in [1, 2, 3] if x != 2 %}{{ [loop.index, loop.revindex0, loop.first, "
               "loop.last, loop.previtem, loop.nextitem] }}{% endfor %}"),
      "[1, 1, True, False, Undefined, 3][2, 0, False, True, 1, Undefined]");
  EXPECT_EQ(rendered("{% for x in 'aaé' %}{{ loop.cycle(1, 2) }}{{ loop.changed(x) }}{% endfor %}"),
            "1True2False1True");
  EXPECT_EQ(rendered("{% set ns = namespace(done=false) %}{% for x in [1, 2, 3] if not ns.done %}"
                     "{{ x }}{% set ns.done = x == 2 %}{% endfor %}"),
            "12");
  EXPECT_EQ(
      rendered(
          "{% for x in [] %}a{% else %}b{% endfor %}{% for x in [1] %}{% else %}c{% endfor %}"),
      "b");
  EXPECT_EQ(
      rendered(
          "{% for x in range(9) %}{% set y %}{% if x == 1 %}{% continue %}{% endif %}{% endset %}"
          "{{ x }}{% if x == 2 %}{% break %}{% endif %}{% endfor %}"),
      "02");
  EXPECT_EQ(
      rendered("{% for x in [1, [2, [3, 0]], 4] if x recursive %}"
               "{{ '(' ~ loop(x) ~ ')' if x is iterable else x ~ '@' ~ loop.depth }}{% endfor %}"),
      "1@1(2@2(3@3))4@1");
  EXPECT_EQ(rendered("{% for k, v in {'b': 1, 'a': 2}.items() %}{{ k }}{{ v }}{% endfor %}"),
            "b1a2");
}

TEST(Jinja, CallsMacros) {
  EXPECT_EQ(rendered("{% macro m(a, b=a + 1) %}{{ a }},{{ b }};{% endmacro %}"
                     "{{ m(1) }}{{ m(b=1) }}{{ m(1, x) }}{{ m(*[1], **{'b': 3}) }}"),
            "1,2;,1;1,;1,3;");
  EXPECT_EQ(rendered("{% macro m(a) %}{{ varargs }}{{ kwargs }}{% endmacro %}{{ m(1, 2, x=4) }}"),
            "(2,){'x': 4}");
  EXPECT_EQ(rendered("{% macro m() %}{{ v }}{% endmacro %}{% set v = 1 %}{{ m() }}"
                     "{% set v = 2 %}{% for v in [7] %}{{ m() }}{% endfor %}"),
            "12");
  EXPECT_EQ(
      rendered(
          "{% macro a(n) %}{{ b(n - 1) if n }}a{% endmacro %}"
          "{% macro b(n) %}{% macro c() %}{{ n }}{% endmacro %}{{ a(n) }}{{ c() }}{% endmacro %}"
          "{{ a(3) }}"),
      "a0a1a2a");
  EXPECT_EQ(rendered("{% macro m(xs) %}{% for x in xs %}<{{ caller(x) }}>{% endfor %}{% endmacro %}"
                     "{% set k = 3 %}{% call(v, w=(2)) m([1, 2]) %}{{ v * k * w }}{% endcall %}"),
            "<6><12>");
  EXPECT_EQ(rendered("{% set x | upper %}a{% endset %}{% filter trim %} {{ x }} {% endfilter %}"),
            "A");
}

TEST(Jinja, IndexesByCharacters) {
  EXPECT_EQ(rendered("{{ ['aé🧵b'|length, 'aé🧵b'[2], 'aé🧵b'[-3:-1], 'aé🧵b'[::-2]] }}"),
            "[4, '🧵', 'é🧵', 'bé']");
  EXPECT_EQ(rendered("{{ [[1, 2, 3][1:], [1, 2, 3][:-5], (1, 2, 3)[5:0:-1], 'é'|last] }}"),
            "[[2, 3], [], (3, 2), 'é']");
  EXPECT_EQ(rendered("{{ ['éaé'.find('é', 1), 'éaé'.rindex('a'), 'aaa'.count('aa')] }}"),
            "[2, 1, 1]");
  EXPECT_EQ(
      rendered("{% set d = {'items': 1, 'pop': 2} %}"
               "{{ [d.items is callable, d['items'], d.pop, d.get('x', 3), [5, 6].index(6)] }}"),
      "[True, 1, Undefined, 3, 1]");
}

TEST(Jinja, HasTheMethodsOfStrings) {
  EXPECT_EQ(
      rendered("{{ [' a  b c '.split(none, 1), 'a,,b'.split(','), 'a,b,c'.rsplit(',', 1)] }}"),
      "[['a', 'b c '], ['a', '', 'b'], ['a,b', 'c']]");
  EXPECT_EQ(
      rendered(
          R"({{ ['\u3000\x1ca\u00a0'.strip(), 'éaé'.lstrip('é'), 'a\r\nb\n'.splitlines()] }})"),
      "['a', 'aé', ['a', 'b']]");
  EXPECT_EQ(
      rendered("{{ ['aé'.replace('', '-'), 'aaa'.replace('a', '', 2), 'a=b=c'.rpartition('=')] }}"),
      "['-a-é-', 'a', ('a=b', '=', 'c')]");
  EXPECT_EQ(
      rendered(
          "{{ ['ab'.startswith(('x', 'a')), 'ab'.endswith('a', 0, 1), 'ab'.removeprefix('a')] }}"),
      "[True, True, 'b']");
  EXPECT_EQ(
      rendered("{{ ['Straße ﬁ'.upper(), 'ΟΔΟΣ'.lower(), 'éA b'.capitalize(), 'aÉ'.swapcase()] }}"),
      "['STRASSE FI', 'οδος', 'Éa b', 'Aé']");
  EXPECT_EQ(rendered(R"({{ "they're o-k".title() }} {{ "they're o-k"|title }})"),
            "They'Re O-K They're O-K");
  EXPECT_EQ(
      rendered(
          "{{ ['²'.isdigit(), '²'.isdecimal(), 'é1'.isalnum(), ''.isspace(), 'a1'.islower()] }}"),
      "[True, False, True, False, True]");
  EXPECT_EQ(rendered("{{ ['ab'.center(5, '*'), 'é'.ljust(3), '-5'.zfill(4), '-'.join('ab')] }}"),
            "['**ab*', 'é  ', '-005', 'a-b']");
}

TEST(Jinja, FormatsStrings) {
  EXPECT_EQ(
      rendered(
          "{{ '%s %r %-3d|%05d %#x %.2f %g %.1s%%' % ('a', 'b', 1, -3, 255, 2.675, 1e-5, 'éa') }}"),
      "a 'b' 1  |-0003 0xff 2.67 1e-05 é%");
  EXPECT_EQ(rendered("{{ '%(a)s' % {'a': 1} }} {{ '%s-%s'|format(1, none) }}"), "1 1-None");
  EXPECT_EQ(
      rendered("{{ '{} {{}} {k!r}'.format(1, k='v') }} {{ '{1}{0[a]}{0.a}'.format({'a': 1}, 2) }}"),
      "1 {} 'v' 211");
  EXPECT_EQ(
      rendered("{{ '{:*^6}|{:05d}|{:+,.2f}|{:.1%}|{:{}}'.format('é', -42, 1234.5, 0.256, 1, 3) }}"),
      "**é***|-0042|+1,234.50|25.6%|  1");
  EXPECT_EQ(rendered(R"({{ 'a\nb\n\nc'|indent(2) }}|{{ 'a\n\nb'|indent('>', true, true) }})"),
            "a\n  b\n\n  c|>a\n>\n>b");
  EXPECT_EQ(rendered("{{ 'foo bar baz quux'|truncate(10) }} {{ 'a b_c, d'|wordcount }}"),
            "foo... 3");
}

TEST(Jinja, PrintsAsReprAndJsonDumpsDo) {
  EXPECT_EQ(rendered(R"({{ ["it's", 'a"b\'', '\\\n\x00\x7f\xa0é\u200b'] }})"),
            R"(["it's", 'a"b\'', '\\\n\x00\x7f\xa0é\u200b'])");
  EXPECT_EQ(rendered("{{ {'a': 1}.items() }} {{ range(3) }} {{ namespace(a=none) }}"),
            "dict_items([('a', 1)]) range(0, 3) <Namespace {'a': None}>");
  EXPECT_EQ(rendered(R"({{ {'b': [1.0, {}, none], 'a': '<é\x01"\n', 1: true}|tojson }})"),
            R"({"b": [1.0, {}, null], "a": "<é\u0001\"\n", "1": true})");
  EXPECT_EQ(
      rendered(
          "{{ {'b': [1, []], 'a': 'é🧵'}|tojson(indent=1, sort_keys=true, ensure_ascii=true) }}"),
      "{\n \"a\": \"\\u00e9\\ud83e\\uddf5\",\n \"b\": [\n  1,\n  []\n ]\n}");
  EXPECT_EQ(rendered("{{ {'a': (1, 'nan'|float)}|tojson(separators=(',', ':')) }}"),
            R"({"a":[1,NaN]})");
}

TEST(Jinja, EscapesWhatIsAddedToSafeText) {
  EXPECT_EQ(
      rendered(
          R"({{ '<'|safe + "<'" }} {{ '<'|safe ~ '<' }} {{ '<'|e|e }} {{ ('%s'|safe) % '&' }})"),
      "<&lt;&#39; << &lt; &amp;");
}

TEST(Jinja, FiltersSequences) {
  EXPECT_EQ(
      rendered(
          "{% set u = [{'n': 'b', 'a': 2}, {'n': 'A', 'a': 2}, {'n': 'a'}] %}"
          "{{ u|sort(attribute='n')|join(',', 'n') }} {{ u|map(attribute='a', default=1)|sum }} "
          "{{ u|rejectattr('a')|list }} {{ u|selectattr('a', 'eq', 2)|map(attribute='n')|min }} "
          "{% for g in u|groupby('n') %}{{ g.grouper }}{{ g.list|length }}{% endfor %}"),
      "A,a,b 5 [{'n': 'a'}] A A2b1");
  EXPECT_EQ(
      rendered("{{ ['b', 'B', 'a']|unique|map('upper')|reverse }} {{ {'b': 1, 'A': 2}|dictsort }}"),
      "['A', 'B'] [('A', 2), ('b', 1)]");
  EXPECT_EQ(rendered("{{ range(5)|batch(3, 0)|list }} {{ range(5, 0, -1)|slice(2)|list }}"),
            "[[0, 1, 2], [3, 4, 0]] [[5, 4, 3], [2, 1]]");
  EXPECT_EQ(
      rendered("{{ (range(20)|batch(2)|list + [[0, 1]])|unique(attribute=1)|map('last')|list }}"),
      "[1, 3, 5, 7, 9, 11, 13, 15, 17, 19]");
}

TEST(Jinja, GivesAGeneratorsItemsOnce) {
  EXPECT_EQ(rendered("{% set g = [1, 2, 3]|select('odd') %}{{ g|first }}{{ g|list }}{{ g|list }}"),
            "1[3][]");
  EXPECT_EQ(
      rendered("{{ 'true' if []|select }} {{ none|map('upper')|list }}{% set unused = 3|items %}"),
      "true []");
}

TEST(Jinja, AllowsUnknownFiltersThatDoNotRun) {
  EXPECT_EQ(rendered("{% if false %}{{ x|nope }}{{ x is nope }}{% endif %}{{ x|nope if false }}ok"),
            "ok");
}

struct Fault {
  std::string_view source;
  std::string_view cause;
};

TEST(Jinja, NamesASyntaxErrorAndItsLine) {
  const Fault faults[] = {
      {"a\n{% if 1 %}\nb", "line 2: this block has no 'endif'"},
      {"{% endif %}", "'endif' is unknown or out of place"},
      {"\n\n{{ 1 + }}", "line 3: expected an expression, but found '}}'"},
      {"{{ (1] }}", "expected ')', but found ']'"},
      {"{{ 1", "the end of the template"},
      {"\n{{ 'a }}", "line 2: a string has no end"},
      {"{# a", "a comment has no end"},
      {"{% raw %}a", "no 'endraw'"},
      {"{{ a ? b }}", "unexpected character '?'"},
      {"{{ 007 }}", "'007' is no number"},
      {R"({{ '\x4' }})", "an escape"},
      {"{{ x|nope }}", "there is no filter 'nope'"},
      {"{% break %}", "inside a loop"},
      {"{% set none = 1 %}", "a variable to assign to"},
      {"{% call a or b() %}{% endcall %}", "expected a call"},
      {"{% macro m(a, a) %}{% endmacro %}", "two parameters"},
      {"{% for a in b %}{% set loop = 1 %}{% endfor %}", "the loop's own"},
  };
  for (const Fault& fault : faults) {
    EXPECT_TRUE(throws([&] { const models::ChatTemplate parsed(fault.source); }, ErrorKind::format,
                       {fault.cause}))
        << fault.source;
  }
}

TEST(Jinja, FailsWhereJinjaDoes) {
  const Fault faults[] = {
      {"\n{{ x.y }}", "line 2: 'x' is undefined"},
      {"{{ 'a' + {}.content }}", "'content' is undefined"},
      {"{{ 'a' + none }}", "'+' cannot take a string and None"},
      {"{{ 'a' < 1 }}", "a string and an integer have no order"},
      {"{{ 1 // 0 }}", "division by zero"},
      {"{{ [].append(1) }}", "'append' is not allowed"},
      {"{% set d = {} %}{% set d.a = 1 %}", "expected a namespace"},
      {"{% for a in tools %}{% endfor %}", "cannot iterate over None"},
      {"{% set a, b = [1] %}", "cannot unpack 1 values into 2"},
      {"{{ [1]|select|length }}", "a generator has no length"},
      {"{{ {}.items|tojson }}", "a value that JSON can hold"},
      {"{{ {[]: 1} }}", "a key of a dict"},
      {"{{ 'a'|replace('a') }}", "'replace' needs the argument 'new'"},
      {"{{ 'a'|trim(x=1) }}", "'trim' has no parameter 'x'"},
      {"{{ '%d %d' % 1 }}", "lacks an argument"},
      {"{% macro m() %}{% endmacro %}{{ m(1) }}", "at most 0 arguments"},
      {"{% macro m() %}{% endmacro %}{{ m(a=1) }}", "no keyword argument 'a'"},
      {"{% if true %}{{ 1|nope }}{% endif %}", "there is no filter 'nope'"},
      {"{{ range(100001) }}", "more than 100000 items"},
      {"\n\n{{ raise_exception('Roles must alternate') }}", "line 3: Roles must alternate"},
  };
  for (const Fault& fault : faults) {
    EXPECT_TRUE(throws([&] { rendered(fault.source); }, ErrorKind::argument, {fault.cause}))
        << fault.source;
  }
}

}  // namespace
}  // namespace weft::test::jinja_test
