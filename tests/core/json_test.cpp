#include <weft/json.h>

#include <cmath>
#include <limits>

#include "support/expect.h"

namespace weft::test::json_test {
namespace {

testing::AssertionResult refuses_json(std::string_view text, std::string_view cause) {
  return throws([&] { json::parse(text, "'a.json'"); }, ErrorKind::format, {"'a.json' ", cause});
}

/// Writes down each event as a word.
struct JsonEventLog : json::Handler {
  void start_array() override { words += "[ "; }
  void end_array() override { words += "] "; }
  void start_object() override { words += "{ "; }
  void end_object() override { words += "} "; }
  void key(std::string_view text) override { words.append(text).append(": "); }
  void string(std::string_view text) override { words.append(text).append(" "); }
  void scalar(json::Value&& value) override { words.append(value.dump()).append(" "); }

  std::string words;
};

TEST(Json, ReadsEveryType) {
  const json::Value root =
      json::parse(R"( {"list": [null, true, -3, 2.5e1], "text": "a\n\u00e9\ud83e\uddf5"} )");
  ASSERT_EQ(root.size(), 2U);
  ASSERT_EQ(root["list"].size(), 4U);
  EXPECT_TRUE(root["list"][0].is_null());
  EXPECT_TRUE(root["list"][1].as_bool());
  EXPECT_EQ(root["list"][2].as_integer(), -3);
  EXPECT_EQ(root["list"][2].as_double(), -3);
  EXPECT_EQ(root["list"][3].as_double(), 25);
  EXPECT_EQ(root["text"].as_string(), "a\né🧵");
  EXPECT_EQ(root.find("absent"), nullptr);
  EXPECT_EQ(root["list"].find("list"), nullptr);
}

TEST(Json, KeepsIntegersOf64BitsExact) {
  using Limits = std::numeric_limits<std::int64_t>;
  EXPECT_EQ(json::parse("9223372036854775807").as_integer(), Limits::max());
  EXPECT_EQ(json::parse("-9223372036854775808").as_integer(), Limits::min());
  EXPECT_EQ(json::parse("9223372036854775808").as_double(), 0x1p63);
  for (const char* text : {"9223372036854775808", "1.0", "1e2", "-0"})
    EXPECT_FALSE(json::parse(text).is_integer()) << text;
}

TEST(Json, TakesTheLastOfARepeatedKeyAndSkipsAByteOrderMark) {
  EXPECT_EQ(json::parse("\xef\xbb\xbf{\"b\": 1, \"a\": 2, \"b\": 3}").dump(), R"({"a":2,"b":3})");
}

TEST(Json, RefusesInvalidText) {
  for (const char* text : {"", "{", "[1,]", "{} x", "NaN", "[Infinity]", "1e999", "\"\xff\""})
    EXPECT_TRUE(refuses_json(text, "is not valid JSON")) << text;
  EXPECT_TRUE(refuses_json("[1,\n?]", "line 2"));
}

TEST(Json, LimitsItsDepthAndItsValues) {
  const auto nested = [](int depth) { return std::string(depth, '[') + std::string(depth, ']'); };
  EXPECT_EQ(json::parse(nested(64)).dump(), nested(64));
  EXPECT_TRUE(refuses_json(nested(65), "nests more than 64 levels"));

  std::string zeros = "[";
  for (std::int64_t i = 0; i < json::max_values; ++i) zeros += "0,";
  EXPECT_TRUE(refuses_json(zeros + "0]", "more than 10000000 values"));
}

TEST(Json, SaysWhatAValueLacks) {
  const json::Value list = json::parse("[1.5]");
  EXPECT_TRUE(throws([&] { list[0].as_integer(); }, ErrorKind::format, {"an integer", "1.5"}));
  EXPECT_TRUE(throws([&] { list[1]; }, ErrorKind::format, {"no item 1"}));
  EXPECT_TRUE(throws([&] { list["a"]; }, ErrorKind::format, {"no member 'a'"}));
}

TEST(Json, CopiesWholeTreesAndTakesItsOwnPart) {
  json::Value value = json::parse(R"({"a": ["b", {}]})");
  const json::Value copy = value;
  value = value["a"];
  EXPECT_EQ(value.dump(), R"(["b",{}])");
  EXPECT_EQ(copy.dump(), R"({"a":["b",{}]})");
}

TEST(Json, WritesOnlyWhatItCanRead) {
  const json::Array items = {json::Value(0.1), json::Value(std::nan("")), json::Value("\"\x01")};
  EXPECT_EQ(json::Value(items).dump(), R"([0.1,null,"\"\u0001"])");
  EXPECT_EQ(json::quote("é\xff"), "\"é\uFFFD\"");
  EXPECT_EQ(json::try_quote("é\n"), "\"é\\n\"");
  EXPECT_EQ(json::try_quote("é\xff"), std::nullopt);
}

TEST(Json, ScansInOrderUpToAFault) {
  JsonEventLog whole;
  EXPECT_EQ(json::scan(R"({"b": [1, "x"], "a": null, "b": {}})", whole), std::nullopt);
  EXPECT_EQ(whole.words, "{ b: [ 1 x ] a: null b: { } } ");

  JsonEventLog part;
  EXPECT_TRUE(json::scan("[1 2]", part).value_or("").starts_with("is not valid JSON"));
  EXPECT_EQ(part.words, "[ 1 ");
}

}  // namespace
}  // namespace weft::test::json_test
