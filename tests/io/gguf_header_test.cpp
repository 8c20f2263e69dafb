#include <weft/io/files.h>
#include <weft/io/gguf.h>

#include "support/expect.h"
#include "support/gguf_bytes.h"
#include "support/scratch_folder.h"

namespace weft::test::gguf_header_test {
namespace {

using G = GgufBytes;

class GgufHeader : public testing::Test {
 public:
  gguf::Header read(const G& file) const {
    return gguf::read_header(folder.write("x.gguf", file.str()));
  }
  /// Lists are parsed by `read_header` and passed over by `load`, so each is asked.
  testing::AssertionResult refuses(const std::string& bytes, std::string_view phrase) const {
    const std::string path = folder.write("x.gguf", bytes);
    const auto result = throws([&] { gguf::read_header(path); }, ErrorKind::format, {path, phrase});
    return result ? throws([&] { gguf::load(path); }, ErrorKind::format, {path, phrase}) : result;
  }
  testing::AssertionResult refuses(const G& file, std::string_view phrase) const {
    return refuses(file.str(), phrase);
  }

  ScratchFolder folder;
};

/// The same metadata as bytes and as values, with the keys in order.
std::pair<G, gguf::Metadata> every_type() {
  std::pair<G, gguf::Metadata> both;
  const auto add = [&]<class T>(const std::string& key, std::uint32_t type, const T& value,
                                const std::string& bytes) {
    both.first.key(key, type, bytes).key(key + "s", G::list, G::list_of(type, 2, bytes + bytes));
    both.second[key] = value;
    both.second[key + "s"] = std::vector<T>{value, value};
  };
  add("a", 0, std::uint8_t{200}, "\xc8");
  add("b", 1, std::int8_t{-2}, "\xfe");
  add("c", 2, std::uint16_t{0x8001}, "\x01\x80");
  add("d", 3, std::int16_t{-2}, "\xfe\xff");
  add("e", 4, std::uint32_t{0x80030201}, "\x01\x02\x03\x80");
  add("f", 5, std::int32_t{-3}, "\xfd\xff\xff\xff");
  add("g", 6, 1.5F, raw_bytes(1.5F));
  add("h", 7, true, "\x01");
  add("i", 8, std::string("é\0.", 4), G::text_of({"é\0.", 4}));
  add("j", 10, ~std::uint64_t{0}, std::string(8, '\xff'));
  add("k", 11, std::int64_t{-1}, std::string(8, '\xff'));
  add("l", 12, 0.1, raw_bytes(0.1));
  return both;
}

TEST_F(GgufHeader, ReadsEveryTypeOfValueInBothVersions) {
  auto [file, metadata] = every_type();
  EXPECT_TRUE(read(file).metadata == metadata);
  file.version = 2;
  EXPECT_TRUE(read(file).metadata == metadata);
  EXPECT_TRUE(gguf::load(folder / "x.gguf").empty());
}

TEST_F(GgufHeader, WritesEveryTypeOfValue) {
  const auto [file, metadata] = every_type();
  gguf::save(folder / "x.gguf", metadata, {});
  EXPECT_EQ(folder.read("x.gguf"), file.str());
}

TEST_F(GgufHeader, ReadsTextsAcrossTheEndsOfItsBuffer) {
  std::vector<std::string> texts = {std::string(200'000, 'x')};
  for (int i = 0; i < 20'000; ++i) texts.push_back(std::string(i % 23, 'y') + std::to_string(i));
  std::string items;
  for (const std::string& text : texts) items += G::text_of(text);
  G file;
  file.key("texts", G::list, G::list_of(G::text, texts.size(), items));
  file.tensor("last", {1}, G::f32_tensor, raw_bytes(4.0F));
  EXPECT_TRUE(read(file).metadata.at("texts") == gguf::Value(texts));
  EXPECT_TRUE(has_values(gguf::load(folder / "x.gguf").at(0).weight.data(), {4}));
}

TEST_F(GgufHeader, NamesTheNestedListsThatItLeavesOut) {
  const gguf::Header header = read(small_gguf());
  EXPECT_EQ(header.skipped_keys, std::vector<std::string>{"nested"});
  EXPECT_EQ(header.metadata.size(), 3U);
  ASSERT_EQ(header.tensors.size(), 2U);
  EXPECT_EQ(header.tensors[0].name, "matrix");
  EXPECT_EQ(header.tensors[0].format, "q8_0");
  EXPECT_EQ(header.tensors[0].shape, (Shape{2, 32}));
}

TEST_F(GgufHeader, DescribesValues) {
  EXPECT_EQ(gguf::describe(std::uint8_t{65}), "65");
  EXPECT_EQ(gguf::describe(std::int8_t{-65}), "-65");
  EXPECT_EQ(gguf::describe(1e-5F), "1e-05");
  EXPECT_EQ(gguf::describe(std::string("a\n\"")), R"("a\n\"")");
  EXPECT_EQ(gguf::describe(std::vector<bool>{true, false}), "[true, false]");
  EXPECT_EQ(gguf::describe(std::vector<std::int32_t>(9, 1)),
            "[1, 1, 1, 1, 1, 1, 1, 1, ...] (9 items)");
  EXPECT_EQ(gguf::integer_in(std::int8_t{-3}), -3);
  EXPECT_EQ(gguf::integer_in(std::uint64_t{1} << 63), std::nullopt);
  EXPECT_EQ(gguf::integer_in(true), std::nullopt);
}

TEST_F(GgufHeader, ListsFormatsThatLoadRefusesByName) {
  for (const auto& [type, format] : {std::pair{G::iq2_xs_tensor, "iq2_xs"}, {137, "type 137"}}) {
    const G file = G().tensor("odd", {256}, type, std::string(74, '\0'));
    EXPECT_EQ(read(file).tensors.at(0).format, format);
    const std::string path = folder / "x.gguf";
    EXPECT_EQ(inspect(path).tensors.size(), 1U);
    EXPECT_TRUE(throws([&] { gguf::load(path); }, ErrorKind::unsupported, {"'odd'", format}));
    EXPECT_TRUE(throws([&] { load(path); }, ErrorKind::unsupported, {"'odd'", format}));
  }
}

TEST_F(GgufHeader, SaysWhatElseAFileIs) {
  EXPECT_TRUE(refuses("", "empty"));
  EXPECT_TRUE(refuses("version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"));
  EXPECT_TRUE(refuses("<!DOCTYPE html><html></html>", "HTML page"));
  EXPECT_TRUE(refuses(G::text_of("{}"), "a safetensors file"));
  EXPECT_TRUE(refuses("tjgg\3", "GGJT"));
  EXPECT_TRUE(refuses("\1\2\3\4\5", "not a GGUF file"));
  G file = small_gguf();
  for (const auto& [version, phrase] : {std::pair{1U, "version 1"},
                                        {4U, "version 4"},
                                        {0U, "version 0"},
                                        {3U << 24, "big-endian"}}) {
    file.version = version;
    EXPECT_TRUE(refuses(file, phrase));
  }
}

TEST_F(GgufHeader, RefusesAFileThatIsCutOffAnywhere) {
  const std::string whole = small_gguf().str();
  for (std::size_t size = 1; size < whole.size(); ++size)
    ASSERT_TRUE(refuses(whole.substr(0, size), "cut off")) << size;
  EXPECT_TRUE(refuses(whole.substr(0, whole.find("tokens") + 40), "the value of 'tokens'"));
}

TEST_F(GgufHeader, RefusesCountsThatTheFileCannotHold) {
  constexpr std::uint64_t huge = std::uint64_t{1} << 61;
  EXPECT_TRUE(refuses(G().key("a", G::text, raw_bytes(huge)), "within the value of 'a'"));
  for (const std::uint32_t type : {G::text, 12U})
    EXPECT_TRUE(refuses(G().key("a", G::list, G::list_of(type, huge, "")), "the value of 'a'"));
  EXPECT_TRUE(refuses(G().key("a", G::list, G::list_of(G::list, huge, "")), "the value of 'a'"));
  G file;
  file.tensor_count = 999'999;
  EXPECT_TRUE(refuses(file, "the list of its 999999 tensors"));
  file.key_count = huge;
  EXPECT_TRUE(refuses(file, "keys, and the limit is 100000"));
  file.tensor_count = huge;
  EXPECT_TRUE(refuses(file, "tensors, and the limit is 1000000"));
}

TEST_F(GgufHeader, RefusesAHeaderPastTheLimitWithoutReadingIt) {
  const G file = G().key("a", G::list, G::list_of(0, 150'000'000, ""));
  const std::string path = folder.write("x.gguf", file.str());
  std::filesystem::resize_file(path, 200'000'000);
  EXPECT_TRUE(throws([&] { gguf::read_header(path); }, ErrorKind::format, {"'a'", "100000000"}));
}

TEST_F(GgufHeader, RefusesBadMetadata) {
  const std::string one = raw_bytes(1);
  EXPECT_TRUE(refuses(G().key("a", G::i32, one).key("a", G::i32, one), "'a' comes twice"));
  EXPECT_TRUE(refuses(G().key("", G::i32, one), "key 1 of 1 is empty"));
  EXPECT_TRUE(refuses(G().key("a", 13, one), "'a' has the unknown type 13"));
  EXPECT_TRUE(refuses(G().key("a", G::list, G::list_of(13, 1, one)), "unknown type 13"));
  std::string deep = G::list_of(G::i32, 0, "");
  for (int level = 0; level < 64; ++level) deep = G::list_of(G::list, 1, deep);
  EXPECT_TRUE(refuses(G().key("a", G::list, deep), "more than 64 lists"));
  for (const std::uint32_t alignment : {0U, 24U, 1U << 31})
    EXPECT_TRUE(
        refuses(G().key("general.alignment", G::u32, raw_bytes(alignment)), "power of two"));
  EXPECT_TRUE(refuses(G().key("general.alignment", G::list, G::list_of(G::u32, 1, one)),
                      "general.alignment is [1]"));
  EXPECT_TRUE(refuses(G().key("split.count", G::text, G::text_of("2")), "should be a count"));
}

TEST_F(GgufHeader, RefusesBadTensors) {
  const auto with = [](const std::vector<std::uint64_t>& sizes, std::uint32_t type,
                       std::uint64_t offset, const std::string& name = "b") {
    G file = G().tensor("a", {16}, G::f32_tensor, std::string(200, '\0'));
    return G(file.record(name, sizes, type, offset));
  };
  EXPECT_EQ(read(with({16}, G::f32_tensor, 64)).tensors.size(), 2U);
  EXPECT_TRUE(refuses(with({16}, G::f32_tensor, 64, "a"), "'a' comes twice"));
  EXPECT_TRUE(refuses(with({16}, G::f32_tensor, 32), "'a' and 'b' overlap"));
  EXPECT_TRUE(refuses(with({16}, G::f32_tensor, 68), "no multiple of the alignment"));
  EXPECT_TRUE(refuses(with({16}, G::f32_tensor, 160), "cut off"));
  EXPECT_TRUE(refuses(with({16}, G::f32_tensor, ~std::uint64_t{31}), "impossible offset"));
  EXPECT_TRUE(refuses(with({16, 2}, G::q8_0_tensor, 64), "rows of 16 elements"));
  EXPECT_TRUE(refuses(with({}, G::q8_0_tensor, 64), "rows of 1 elements"));
  EXPECT_TRUE(refuses(with({1U << 31, 1U << 31, 4}, G::q8_0_tensor, 64), "overflows"));
  EXPECT_TRUE(refuses(with({~std::uint64_t{0}}, G::f32_tensor, 64), "has the shape"));
  EXPECT_TRUE(refuses(with(std::vector<std::uint64_t>(9, 1), G::f32_tensor, 64), "9 axes"));
}

class GgufParts : public GgufHeader {
 public:
  GgufParts() {
    write(1, G().key("name", G::text, G::text_of("whole")).part(0, 3, 2));
    write(2, part(1, 3, 2, "a"));
    write(3, part(2, 3, 2, "b"));
  }

  static G part(int index, int count, int tensors, const std::string& name) {
    return G().part(index, count, tensors).tensor(name, {32, 1}, G::q8_0_tensor, q8_0_block(index));
  }
  static std::string name_of(int number) {
    return "x-0000" + std::to_string(number) + "-of-00003.gguf";
  }
  void write(int number, const G& file) const { folder.write(name_of(number), file.str()); }
  testing::AssertionResult refuses_last(const G& file, std::string_view phrase) const {
    write(3, file);
    return throws([&] { gguf::read_header(folder / name_of(1)); }, ErrorKind::format, {phrase});
  }
};

TEST_F(GgufParts, AnyPartStandsForTheWhole) {
  for (const int number : {1, 2, 3}) {
    const std::string path = folder / name_of(number);
    EXPECT_TRUE(
        (gguf::read_header(path).metadata == gguf::Metadata{{"name", std::string("whole")}}));
    const std::vector<gguf::NamedWeight> weights = gguf::load(path, {.mmap = number == 2});
    ASSERT_EQ(weights.size(), 2U);
    EXPECT_EQ(weights[1].name, "b");
    EXPECT_EQ(dequantize(weights[1].weight).to_vector<float>()[0], 1);
    EXPECT_EQ(load(path).at("a").to_vector<float>()[0], 0.5);
  }
}

TEST_F(GgufParts, MustAgree) {
  EXPECT_TRUE(refuses_last(part(1, 3, 2, "b"), "00003.gguf', its header says that it is part 2"));
  EXPECT_TRUE(refuses_last(part(2, 4, 2, "b"), "part 3 of 4"));
  EXPECT_TRUE(refuses_last(G(), "does not say that it is a part"));
  EXPECT_TRUE(refuses_last(part(2, 3, 5, "b"), "a file of 5 tensors"));
  EXPECT_TRUE(refuses_last(part(2, 3, 2, "a"), "'a' comes twice"));
  EXPECT_TRUE(refuses_last(G().part(2, 3, 2), "have 1 tensors, and should have 2"));
  EXPECT_TRUE(refuses_last(G().part(2, 3, 2).record("b", {9}, G::f32_tensor, 0),
                           "00003.gguf', it is cut off"));
  std::filesystem::remove(folder / name_of(3));
  EXPECT_TRUE(throws([&] { load(folder / name_of(1)); }, ErrorKind::io, {name_of(3), "missing"}));
}

TEST_F(GgufParts, AreFoundOnlyByTheirNames) {
  EXPECT_TRUE(refuses(part(1, 3, 2, "a"), "must end in -00002-of-00003.gguf"));
  EXPECT_TRUE(refuses(part(0, 501, 2, "a"), "the limit is 500"));
  // llama.cpp leaves these keys in a file that it has merged.
  EXPECT_EQ(read(part(0, 0, 1, "a")).tensors.size(), 1U);

  EXPECT_EQ(gguf::PartName::parse("a/b-00002-of-00012.gguf")->with_number(11),
            "a/b-00011-of-00012.gguf");
  for (const char* name : {"b.gguf", "b-00000-of-00002.gguf", "b-00003-of-00002.gguf",
                           "b-0001x-of-00002.gguf", "b-00001-of-00002.ggux"})
    EXPECT_FALSE(gguf::PartName::parse(name)) << name;
}

}  // namespace
}  // namespace weft::test::gguf_header_test
