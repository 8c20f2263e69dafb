#include <weft/models/tokenizer.h>

#include <regex.h>

#include <random>

#include "support/expect.h"
#include "support/tiny_models.h"

namespace weft::test::tokenizer_patterns_test {
namespace {

using namespace models;

/// Its tokens decode to the text with a "~" before each piece.
Tokenizer splitting_at(const std::string& pattern) {
  const json::Value patch = json::parse(
      R"({"pre_tokenizer": {"type": "Sequence", "pretokenizers": [
        {"type": "Split", "pattern": {"Regex": )" +
      json::quote(pattern) + R"(}},
        {"type": "ByteLevel", "add_prefix_space": false, "use_regex": false},
        {"type": "Metaspace", "replacement": "~", "split": false}]}})");
  return Tokenizer::from_json(patched_json(tiny("gpt2/tokenizer.json"), patch));
}

std::string cut(const std::string& pattern, const std::string& text) {
  const Tokenizer tokenizer = splitting_at(pattern);
  return tokenizer.decode(tokenizer.encode(text));
}

std::string llama3_with(const std::string& digits) {
  return R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|)" + digits +
         R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
}

TEST(TokenizerPatterns, CutAsInHuggingFacesLibrary) {
  EXPECT_EQ(cut(R"( ?[^(\s|[.,!?…])]+)", "Warp, weft (a|b)…"), "~Warp~,~ weft~ (~a~|~b~)…");
  EXPECT_EQ(cut(R"([\p{L}&&[^\p{Han}]]+)", "loom织布weft &"), "~loom~织布~weft~ &");
  EXPECT_EQ(cut(R"(\p{N}{1,3}+)", "in 1234567"), "~in ~1234567");
  EXPECT_EQ(cut(R"(\w+)", "10 m² cafe\u0301"), "~10~ ~m²~ ~cafe\u0301");
  EXPECT_EQ(cut(R"([\H]+)", "face xyz12"), "~face~ xyz~12");
  EXPECT_EQ(cut(R"([^\S\n]+)", "a\u180eb\u00a0c\nd"), "~a\u180eb~\u00a0~c\nd");
  EXPECT_EQ(cut("|ab", "abé"), "~a~b~é");
}

TEST(TokenizerPatterns, WellKnownOnesCutAsOnigurumaDoes) {
  const std::string word = R"(\p{Alphabetic}\p{M}\p{Nd}\p{Pc}\x{200c}\x{200d})";
  const std::string patterns[] = {
      R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)",
      llama3_with(R"(\p{N}{1,3})"),
      llama3_with(R"(\p{N})"),
      R"([\p{P}!-/:-@\[-`{-~])",
      "[" + word + "]+|[^" + word + R"(\s]+)",
      R"(\s+)",
      R"(\s+$)",
      R"(\p{N})",
      R"(\p{N}+)"};
  const std::vector<std::string> parts = {
      " ",      " ",      " ",      "'",      "'",      "\n",     "\r",     "\t",    "s",  "S", "t",
      "re",     "vE",     "ll",     "LL",     "l",      "d",      "M",      "1",     "23", "ſ", "ß",
      "ﬆ",      "é",      "²",      "½",      "٣",      "Ⅷ",      "织",     "…",     "🧵", "ª", "‿",
      "\u0301", "\u0085", "\u00a0", "\u180e", "\u2028", "\u3000", "\u200b", "\u200d"};
  std::mt19937 random(1);
  for (const std::string& pattern : patterns) {
    // The group hides the pattern from the table of scanners.
    const Tokenizer scanned = splitting_at(pattern);
    const Tokenizer searched = splitting_at("(?:" + pattern + ")");
    for (int round = 0; round < 2000; ++round) {
      std::string text;
      for (int i = 0; i <= round % 16; ++i) {
        if (random() % 6 == 0) {
          text += static_cast<char>(random() % 128);
        } else {
          text += parts[random() % parts.size()];
        }
      }
      ASSERT_EQ(scanned.encode(text), searched.encode(text)) << pattern << json::quote(text);
    }
  }
}

TEST(TokenizerPatterns, BacktrackOverTwelveMillionSpaces) {
  const Tokenizer tokenizer = Tokenizer::from_json(R"({"model": {"vocab": {"[UNK]": 0, "a": 1}},
      "pre_tokenizer": {"type": "Split", "pattern": {"Regex": "\\s*[\\r\\n]+|\\s+"}}})");
  std::string text;
  text.resize(12'000'000, ' ');
  EXPECT_EQ(tokenizer.encode(text + 'a'), (Tokens{0, 1}));
}

TEST(TokenizerPatterns, RefuseToBacktrackExponentially) {
  EXPECT_TRUE(throws([] { cut("(a|aa)+$", std::string(100, 'a') + 'b'); }, ErrorKind::unsupported,
                     {"pattern", "backtracks"}));
}

TEST(Oniguruma, LeavesTheProgramTheRegularExpressionsOfItsCLibrary) {
  regex_t pattern;
  ASSERT_EQ(regcomp(&pattern, "^a+(b|c)$", REG_EXTENDED | REG_NOSUB), 0);
  EXPECT_EQ(regexec(&pattern, "aac", 0, nullptr, 0), 0);
  EXPECT_EQ(regexec(&pattern, "AAC", 0, nullptr, 0), REG_NOMATCH);
  regfree(&pattern);
}

}  // namespace
}  // namespace weft::test::tokenizer_patterns_test
