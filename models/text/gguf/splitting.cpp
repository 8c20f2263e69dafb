#include "text/gguf/splitting.h"

#include <algorithm>

#include "text/scanners.h"

namespace weft::models {
namespace {

/// The letters that have a case, as DeepSeek LLM lists them.
constexpr std::string_view deepseek_letters =
    "A-Za-z\u00b5\u00c0-\u00d6\u00d8-\u00f6\u00f8-\u01ba\u01bc-\u01bf\u01c4-\u0293\u0295-\u02af"
    "\u0370-\u0373\u0376\u0377\u037b-\u037d\u037f\u0386\u0388-\u038a\u038c\u038e-\u03a1"
    "\u03a3-\u03f5\u03f7-\u0481\u048a-\u052f\u0531-\u0556\u10a0-\u10c5\u13a0-\u13f5\u13f8-\u13fd"
    "\u1c90-\u1cba\u1cbd-\u1cbf\u1d00-\u1d2b\u1d6b-\u1d77\u1d79-\u1d9a\u1e00-\u1f15\u1f18-\u1f1d"
    "\u1f20-\u1f45\u1f48-\u1f4d\u1f50-\u1f57\u1f59\u1f5b\u1f5d\u1f5f-\u1f7d\u1f80-\u1fb4"
    "\u1fb6-\u1fbc\u1fbe\u1fc2-\u1fc4\u1fc6-\u1fcc\u1fd0-\u1fd3\u1fd6-\u1fdb\u1fe0-\u1fec"
    "\u1ff2-\u1ff4\u1ff6-\u1ffc\u2102\u2107\u210a-\u2113\u2115\u2119-\u211d\u2124\u2126\u2128"
    "\u212a-\u212d\u212f-\u2134\u2139\u213c-\u213f\u2145-\u2149\u214e\u2183\u2184\u2c00-\u2c7b"
    "\u2c7e-\u2ce4\u2ceb-\u2cee\u2cf2\u2cf3\ua640-\ua66d\ua680-\ua69b\ua722-\ua76f\ua771-\ua787"
    "\ua78b-\ua78e\uab70-\uabbf\ufb00-\ufb06\ufb13-\ufb17\uff21-\uff3a\uff41-\uff5a"
    "\U00010400-\U0001044f\U000104b0-\U000104d3\U000104d8-\U000104fb\U00010c80-\U00010cb2"
    "\U00010cc0-\U00010cf2\U000118a0-\U000118df\U0001e900-\U0001e943";

/// A word ends where lower case turns to upper case. `ending` may follow it.
std::string camel_case_pattern(const std::string& ending, const std::string& digits) {
  const std::string lead = R"([^\r\n\p{L}\p{N}]?)";
  const std::string upper = R"([\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}])";
  const std::string lower = R"([\p{Ll}\p{Lm}\p{Lo}\p{M}])";
  return lead + upper + '*' + lower + '+' + ending + '|' + lead + upper + '+' + lower + '*' +
         ending + '|' + digits + R"(| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
}

std::vector<NamedSplitting> make_splittings() {
  const std::string digit = R"(\p{N})";
  const std::string digits = R"(\p{N}+)";
  const std::string up_to_3_digits = R"(\p{N}{1,3})";
  const std::string three_digits = "[0-9][0-9][0-9]";
  const std::string line_end = R"([\r\n])";
  const std::string contraction = "(?i:'s|'t|'re|'ve|'m|'ll|'d)";
  const std::string spaces = R"(|\s*[\r\n]+|\s+(?!\S)|\s+)";

  const std::string gpt2(gpt2_pattern);
  const std::string llama3 = llama3_pattern(up_to_3_digits);
  const std::string qwen35 = contraction +
                             R"(|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N})"
                             R"(| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*)" +
                             spaces;
  const std::string seed = contraction +
                           R"(|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1})"
                           R"(| ?[^\s\p{L}\p{N}\r\n]+)" +
                           spaces;
  const std::string bailing = R"('(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}+|\p{N})"
                              R"(| ?[^\s\p{L}\p{N}]++[\r\n]*|\s*[\r\n]|\s+(?!\S)|\s+)";
  const std::string bloom = " ?[^(\\s|.,!?\u2026\u3002\uff0c\u3001\u0964\u06d4\u060c)]+";
  const std::string deepseek_signs =
      "\\s?[!-/:-~\uff01-\uff0f\uff1a-\uff5e\u2018-\u201f\u3000-\u3002]+";
  const std::string deepseek_scripts = "[\u4e00-\u9fa5\u0800-\u4e00\uac00-\ud7ff]+";
  const std::string han_and_kana = "[\u4e00-\u9fa5\u3040-\u309f\u30a0-\u30ff]+";
  const std::string deepseek3 = R"re([!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+)re"
                                R"(|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+| ?[\p{P}\p{S}]+[\r\n]*)" +
                                spaces;

  return {
      {{"gpt-2", "phi-2", "mpt", "olmo", "jais", "exaone4", "gigachat", "mellum", "trillion",
        "granite-docling", "a.x-4.0"},
       {gpt2}},
      {{"smollm", "starcoder", "refact", "command-r", "codeshell", "exaone", "minerva-7b",
        "mellum2"},
       {digit, gpt2}},
      {.names = {"llama-bpe", "llama3", "llama-v3", "falcon3", "falcon-h1", "midm-2.0", "lfm2"},
       .patterns = {llama3},
       .prefers_whole_words = true,
       .adds_bos = true},
      {.names = {"glm4", "glm5"}, .patterns = {llama3}, .prefers_whole_words = true},
      {{"dbrx", "smaug-bpe", "chatglm-bpe"}, {llama3}},
      {{"qwen2", "deepseek-r1-qwen", "stablelm2", "hunyuan", "megrez", "kormo", "solar-open",
        "grok-2"},
       {llama3_pattern(digit)}},
      {{"qwen35"}, {qwen35}},
      {.names = {"tekken", "pixtral"},
       .patterns = {camel_case_pattern("", digit)},
       .prefers_whole_words = true,
       .adds_bos = true},
      {{"gpt-4o", "llama4", "minimax-m2", "kanana2"},
       {camel_case_pattern(contraction + '?', up_to_3_digits)}},
      {{"deepseek-llm"},
       {line_end, R"(\s?[)" + std::string(deepseek_letters) + "]+", deepseek_signs, R"(\s+$)",
        deepseek_scripts, digits}},
      {{"deepseek-coder"}, {line_end, R"(\s?\p{L}+)", R"(\s?\p{P}+)", deepseek_scripts, digit}},
      {{"deepseek-v3", "hunyuan-dense", "joyai-llm"}, {up_to_3_digits, han_and_kana, deepseek3}},
      {{"falcon"}, {R"([\p{P}$+<=>^~|`]+)", gpt2, three_digits}},
      {{"bloom", "poro-chat", "gpt3-finnish"}, {bloom}},
      {{"viking"}, {bloom, digit}},
      {{"seed-coder"}, {seed}},
      {{"bailingmoe", "bailingmoe2", "llada-moe"}, {bailing}},
      {{"default"}, {R"([\p{P}$+<=>^~|]+)", gpt2, digits, three_digits}},
  };
}

const std::vector<NamedSplitting>& named_splittings() {
  static const std::vector<NamedSplitting> table = make_splittings();
  return table;
}

/// A pattern may hold a line end itself, or its escape.
std::string with_escaped_line_ends(std::string_view pattern) {
  return Pattern::literal("\r").replace(Pattern::literal("\n").replace(pattern, R"(\n)"), R"(\r)");
}

}  // namespace

const NamedSplitting* splitting_named(std::string_view name) {
  for (const NamedSplitting& each : named_splittings()) {
    if (std::ranges::count(each.names, name) > 0) return &each;
  }
  return nullptr;
}

const NamedSplitting* splitting_with(const std::vector<std::string>& patterns,
                                     bool prefers_whole_words) {
  const NamedSplitting* found = nullptr;
  for (const NamedSplitting& each : named_splittings()) {
    if (!std::ranges::equal(patterns, each.patterns, {}, with_escaped_line_ends)) continue;
    if (each.prefers_whole_words == prefers_whole_words) return &each;
    found = &each;
  }
  return found;
}

}  // namespace weft::models
