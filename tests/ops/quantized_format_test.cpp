// Formats, layouts and the ops that decode. tests/gpu/quantized_test.cpp has the other devices.

#include <weft/weft.h>

#include "cpu/quantized/layout.h"
#include "support/expect.h"
#include "support/quantized.h"

namespace weft::test::quantized_format_test {
namespace {

using tile::Value;

Tensor floats_of(const TestWeight& weight) { return weight.values.to(DType::f32); }

TEST(BlockFormat, DecodesAnyBytesAsTheNaiveDecodersDo) {
  for (const std::string_view name : block_format_names) {
    for (const Shape& shape : {Shape{2, 19, 1280}, Shape{256}, Shape{0, 256}, Shape{3, 0}}) {
      const TestWeight weight = wild_weight(name, shape);
      EXPECT_TRUE(matches(dequantize(weight.stored), floats_of(weight))) << name;
      EXPECT_TRUE(matches(dequantize(weight.stored.packed()), floats_of(weight))) << name;
    }
  }
}

TEST(BlockFormat, ReadsEveryHalfPrecisionNumber) {
  const BlockFormat halves("halves", 1, 2,
                           [](const BlockBytes& block, const Value&) { return block.f16(0); });
  std::vector<std::uint8_t> bytes;
  std::vector<double> expected;
  for (int bits = 0; bits < 1 << 16; ++bits) {
    bytes.insert(bytes.end(),
                 {static_cast<std::uint8_t>(bits), static_cast<std::uint8_t>(bits >> 8)});
    expected.push_back(std::bit_cast<Half>(static_cast<std::uint16_t>(bits)));
  }
  EXPECT_TRUE(has_values(dequantize({halves, {1 << 16}, tensor(bytes)}), expected));
}

TEST(BlockFormat, TakesEveryExponentOfMxfp4) {
  std::vector<std::uint8_t> bytes;
  for (int exponent = 0; exponent < 256; ++exponent) {
    bytes.push_back(exponent);
    for (int code = 0; code < 16; ++code) bytes.push_back(17 * code);
  }
  const TestWeight weight = weight_of_bytes("mxfp4", {256, 32}, bytes);
  EXPECT_TRUE(matches(dequantize(weight.stored), floats_of(weight)));
}

TEST(BlockFormat, IsFoundByNameInEitherCaseOrRefusedByName) {
  const BlockFormat format = BlockFormat::named("Q4_K");
  EXPECT_EQ(format, BlockFormat::named("q4_k"));
  EXPECT_EQ(format.name(), "q4_k");
  EXPECT_EQ(format.block_size(), 256);
  EXPECT_EQ(format.block_bytes(), 144);
  EXPECT_EQ(BlockFormat::named("BF16").block_bytes(), 2);
  EXPECT_EQ(BlockFormat(), BlockFormat::named("f32"));
  EXPECT_TRUE(
      throws([] { BlockFormat::named("IQ2_XXS"); }, ErrorKind::unsupported, {"IQ2_XXS", "q4_k"}));
}

TEST(OwnFormat, MayHaveAnySizeAndOffsetsThatDependOnItsBytes) {
  const TestWeight weight = wild_weight("palette", {5, 1212});
  EXPECT_TRUE(matches(dequantize(weight.stored), floats_of(weight)));
  EXPECT_FALSE(weight.stored.packed().is_interleaved());

  // A byte outside the block is 0, and not a neighbour's.
  const BlockFormat pointers("pointers", 3, 3, [](const BlockBytes& block, const Value& i) {
    return cast(block.u8(block.i8(i)), DType::f32);
  });
  const Tensor bytes = tensor({2, 3, 1, 255, 0, 1}, {DType::u8});
  EXPECT_TRUE(has_values(dequantize({pointers, {6}, bytes}), {1, 0, 3, 0, 255, 0}));
}

TEST(OwnFormat, MayMixTypesAndHaveLongBlocks) {
  const BlockFormat ramp("ramp", 2000, 2, [](const BlockBytes& block, const Value& i) {
    const Value wide = cast(block.u8(0), DType::i64) << 32;
    const Value sum = cast((wide + cast(i, DType::i64)) % 7, DType::f32);
    return where(block.u8(1) > 0, sum, -sum);
  });
  std::vector<double> expected;
  for (std::int64_t i = 0; i < 2000; ++i) expected.push_back(((std::int64_t{3} << 32) + i) % 7);
  for (std::int64_t i = 0; i < 2000; ++i) expected.push_back(-(((std::int64_t{5} << 32) + i) % 7));
  EXPECT_TRUE(has_values(dequantize({ramp, {4000}, tensor({3, 1, 5, 0}, {DType::u8})}), expected));
}

TEST(OwnFormat, ReportsMistakesWhenItIsDefined) {
  const auto defining = [](std::int64_t size, const BlockFormat::Decoder& decode) {
    return [=] { BlockFormat("mine", size, 4, decode); };
  };
  const auto bytes = [](const BlockBytes& block, const Value& i) {
    return cast(block.u8(i), DType::f32);
  };
  const auto integers = [](const BlockBytes& block, const Value& i) { return block.u8(i); };
  const auto at_float = [](const BlockBytes& block, const Value&) {
    return block.f16(block.f16(0));
  };
  const auto of_tile = [](const BlockBytes& block, const Value&) {
    return sum(block.f16(cast(tile::arange(2), DType::i32)), 0);
  };
  EXPECT_TRUE(throws(defining(5, bytes), ErrorKind::index, {"mine", "element 4 reads byte 4"}));
  EXPECT_TRUE(throws(defining(0, bytes), ErrorKind::argument, {"mine", "1 to 65536 elements"}));
  EXPECT_TRUE(throws(defining(4, integers), ErrorKind::dtype, {"must give f32, got i32"}));
  EXPECT_TRUE(throws(defining(4, at_float), ErrorKind::dtype, {"quantized_format_test.cpp"}));
  EXPECT_TRUE(throws(defining(4, of_tile), ErrorKind::argument, {"cannot use arange"}));
  EXPECT_TRUE(throws(defining(4, {}), ErrorKind::argument, {"needs a decoding function"}));
}

TEST(QuantizedTensor, InterleavesEachMatrixAndBack) {
  for (const cpu::BlockLayout& layout : cpu::block_layouts) {
    const QuantizedTensor weight = wild_weight(layout.name, {2, 21, 2 * layout.size}).stored;
    const QuantizedTensor packed = weight.packed();
    ASSERT_TRUE(packed.is_interleaved());
    ASSERT_EQ(packed.data().shape(), (Shape{2, 2, 2, 16 * layout.bytes}));
    EXPECT_TRUE(packed.packed().data().is_same(packed.data()));
    EXPECT_TRUE(matches(packed.in_rows().data(), weight.data()));
    const std::vector from = weight.data()(1, 18).to_vector<std::uint8_t>();
    const std::vector to = packed.data()(1, 1, 1).to_vector<std::uint8_t>();
    for (int offset = 0; offset < layout.bytes; ++offset) {
      ASSERT_EQ(to[layout.interleaved_offset(2, offset)], from[layout.bytes + offset]);
    }
  }
}

TEST(QuantizedTensor, TakesAViewOfOtherBytes) {
  const TestWeight whole = random_weight("q5_0", {3, 20, 64});
  const QuantizedTensor part(whole.stored.format(), {3, 7, 32},
                             whole.stored.data().narrow(1, 4, 7).narrow(2, 22, 22));
  const Tensor expected = floats_of(whole).narrow(1, 4, 7).narrow(2, 32, 32);
  EXPECT_TRUE(matches(dequantize(part), expected));
  EXPECT_TRUE(matches(dequantize(part.packed()), expected));
}

TEST(QuantizedTensor, RefusesDataThatDoesNotFit) {
  const auto making = [](const Shape& shape, const Tensor& data) {
    return [=] { QuantizedTensor(BlockFormat::named("q4_0"), shape, data); };
  };
  const Tensor bytes = zeros({2, 18}, {DType::u8});
  EXPECT_TRUE(throws(making({2, 48}, bytes), ErrorKind::shape, {"[2, 48]", "32 elements"}));
  EXPECT_TRUE(throws(making({2, 64}, bytes), ErrorKind::shape, {"needs data of [2, 36]"}));
  EXPECT_TRUE(throws(making({2, 32}, zeros({2, 18})), ErrorKind::dtype, {"must be u8"}));
  EXPECT_TRUE(throws(making({}, bytes), ErrorKind::shape, {"needs an axis"}));
  EXPECT_TRUE(throws(making({-2, 32}, bytes), ErrorKind::shape, {"-2"}));
  EXPECT_TRUE(throws(making({2, 32}, Tensor()), ErrorKind::argument, {"data"}));
  EXPECT_TRUE(throws([&] { QuantizedTensor{bytes}; }, ErrorKind::dtype, {"f32, f16 or bf16"}));
}

TEST(Dequantize, GivesAnyFloatDType) {
  for (const std::string_view name : {"q6_k", "bf16"}) {
    const TestWeight weight = random_weight(name, {3, 256});
    for (const DType dtype : {DType::f16, DType::bf16, DType::f64}) {
      EXPECT_TRUE(matches(dequantize(weight.stored, dtype), floats_of(weight).to(dtype)));
    }
    EXPECT_TRUE(throws([&] { dequantize(weight.stored, DType::u8); }, ErrorKind::dtype, {"u8"}));
  }
}

TEST(QuantizedEmbedding, GivesTheNamedRows) {
  const Tensor index = tensor({{36, 0, 17}, {17, 15, 16}}).transpose(0, 1);
  for (const std::string_view name : {"q4_k", "q5_0", "mxfp4", "palette", "f16"}) {
    const TestWeight weight = random_weight(name, {37, 768});
    const Tensor expected = embedding(index, floats_of(weight));
    for (const QuantizedTensor& table : {weight.stored, weight.stored.packed()}) {
      EXPECT_TRUE(matches(embedding(index, table), expected)) << name;
      EXPECT_TRUE(
          matches(embedding(index.to(DType::i32), table, DType::bf16), expected.to(DType::bf16)));
      EXPECT_TRUE(matches(embedding(index(0, 0), table), expected(0, 0)));
      EXPECT_EQ(embedding(index.narrow(0, 0, 0), table).shape(), (Shape{0, 2, 768}));
      EXPECT_TRUE(throws([&] { embedding(index + 1, table); }, ErrorKind::index, {"37"}));
      EXPECT_TRUE(throws([&] { embedding(index - 1, table); }, ErrorKind::index, {"-1"}));
      EXPECT_TRUE(throws([&] { embedding(ones({2}), table); }, ErrorKind::dtype, {"embedding"}));
    }
  }
}

}  // namespace
}  // namespace weft::test::quantized_format_test
