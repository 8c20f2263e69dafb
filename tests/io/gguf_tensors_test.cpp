#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <random>

#include <weft/io/files.h>
#include <weft/io/gguf.h>
#include <weft/memory.h>
#include <weft/ops/creation.h>

#include "cpu/quantized/layout.h"
#include "support/expect.h"
#include "support/gguf_bytes.h"
#include "support/scratch_folder.h"

namespace weft::test::gguf_tensors_test {
namespace {

using G = GgufBytes;

std::string_view bytes_of(const Tensor& contiguous) {
  return {static_cast<const char*>(contiguous.const_data_ptr()),
          static_cast<std::size_t>(contiguous.numel() * size_of(contiguous.dtype()))};
}

std::string random_bytes(std::size_t count, unsigned seed) {
  std::minstd_rand random(seed);
  // A prime period, so that no two nearby rows are alike.
  std::string period(std::min<std::size_t>(count, 10'007), '\0');
  for (char& byte : period) byte = static_cast<char>(random() >> 8);
  std::string bytes;
  while (bytes.size() < count) bytes += period;
  bytes.resize(count);
  return bytes;
}

/// Byte by byte, from the definition of the layout.
std::string interleaved(const std::string& plain, const cpu::BlockLayout& layout, int rows,
                        int blocks) {
  const int panels = (rows + 15) / 16;
  const int matrices = static_cast<int>(plain.size()) / (rows * blocks * layout.bytes);
  std::string result(std::size_t{16} * matrices * panels * blocks * layout.bytes, '\0');
  for (int at = 0; at < std::ssize(plain); ++at) {
    const int block = at / layout.bytes % blocks;
    const int row = at / layout.bytes / blocks % rows;
    const int panel = at / layout.bytes / blocks / rows * panels + row / 16;
    result[(panel * blocks + block) * 16 * layout.bytes +
           layout.interleaved_offset(row % 16, at % layout.bytes)] = plain[at];
  }
  return result;
}

class GgufTensors : public testing::Test {
 public:
  std::string write(const G& file) const { return folder.write("x.gguf", file.str()); }

  ScratchFolder folder;
};

TEST_F(GgufTensors, EachMatrixOfEachFormatGetsItsOwnPanels) {
  // In the order of `block_layouts`.
  const std::vector<std::uint32_t> types = {8, 2, 3, 6, 7, 10, 11, 12, 13, 14, 20, 23, 39};
  ASSERT_EQ(types.size(), cpu::block_layouts.size());
  G file;
  std::vector<std::string> contents;
  for (unsigned i = 0; i < types.size(); ++i) {
    const cpu::BlockLayout& layout = cpu::block_layouts[i];
    contents.push_back(random_bytes(std::size_t{3} * 19 * 2 * layout.bytes, i + 1));
    file.tensor(std::to_string(i), {2U * layout.size, 19, 3}, types[i], contents[i]);
  }
  const std::vector<gguf::NamedWeight> read = gguf::load(write(file));
  const std::vector<gguf::NamedWeight> mapped = gguf::load(folder / "x.gguf", {.mmap = true});
  for (unsigned i = 0; i < types.size(); ++i) {
    const cpu::BlockLayout& layout = cpu::block_layouts[i];
    const QuantizedTensor& weight = read.at(i).weight;
    EXPECT_EQ(weight.format().name(), layout.name);
    EXPECT_EQ(weight.shape(), (Shape{3, 19, 2L * layout.size}));
    EXPECT_TRUE(weight.is_interleaved());
    EXPECT_TRUE(bytes_of(weight.data()) == interleaved(contents[i], layout, 19, 2)) << layout.name;
    EXPECT_EQ(reinterpret_cast<std::uintptr_t>(weight.data().const_data_ptr()) % 64, 0U);
    EXPECT_FALSE(mapped.at(i).weight.is_interleaved());
    EXPECT_TRUE(bytes_of(mapped[i].weight.data()) == contents[i]) << layout.name;
  }
  for (const auto& weights : {read, mapped}) {
    gguf::save(folder / "again.gguf", {}, weights);
    EXPECT_TRUE(folder.read("again.gguf") == file.padded(file.str()));
  }
}

TEST_F(GgufTensors, ThreadsMayPartAnywhereInATensor) {
  const std::string floats = random_bytes(std::size_t{4} * 1'300'001, 1);
  const std::string experts = random_bytes(std::size_t{7} * 1001 * 21 * 34, 2);
  const std::string wide = random_bytes(std::size_t{33} * 5001 * 18, 3);
  G file;
  file.tensor("floats", {1'300'001}, G::f32_tensor, floats);
  file.tensor("empty", {32, 0}, G::q8_0_tensor, "");
  file.tensor("experts", {21U * 32, 1001, 7}, G::q8_0_tensor, experts);
  file.tensor("wide", {5001U * 32, 33}, G::q4_0_tensor, wide);
  const std::vector<gguf::NamedWeight> weights = gguf::load(write(file));
  EXPECT_TRUE(bytes_of(weights.at(0).weight.data()) == floats);
  EXPECT_EQ(weights.at(1).weight.shape(), (Shape{0, 32}));
  EXPECT_TRUE(bytes_of(weights.at(2).weight.in_rows().data()) == experts);
  EXPECT_TRUE(bytes_of(weights.at(3).weight.in_rows().data()) == wide);
}

TEST_F(GgufTensors, ThoseWithoutRoomForPanelsKeepTheirRows) {
  for (const int rank : {1, max_rank}) {
    std::vector<std::uint64_t> sizes(rank, 1);
    sizes[0] = 32;
    const auto weights = gguf::load(write(G().tensor("a", sizes, G::q8_0_tensor, q8_0_block(1))));
    EXPECT_EQ(bytes_of(weights.at(0).weight.data()), q8_0_block(1));
  }
}

TEST_F(GgufTensors, FollowTheAlignmentOfTheirFile) {
  for (const std::uint32_t alignment : {1U, 8U, 4096U}) {
    G file;
    file.alignment = alignment;
    file.key("general.alignment", G::u32, raw_bytes(alignment));
    file.tensor("half", {1}, G::f16_tensor, raw_bytes(std::uint16_t{0xc000}));
    file.tensor("single", {2}, G::f32_tensor, raw_bytes(3.0F, 4.0F));
    for (const bool mmap : {false, true}) {
      const std::vector<gguf::NamedWeight> weights = gguf::load(write(file), {.mmap = mmap});
      EXPECT_EQ(weights.at(0).weight.data().dtype(), DType::f16);
      EXPECT_TRUE(has_values(weights.at(0).weight.data(), {-2}));
      EXPECT_TRUE(has_values(weights.at(1).weight.data(), {3, 4}));
      gguf::save(folder / "again.gguf", {{"general.alignment", alignment}}, weights);
      EXPECT_EQ(folder.read("again.gguf"), file.padded(file.str()));
    }
  }
}

TEST_F(GgufTensors, MemoryGoesBackAsEachIsFreed) {
  constexpr std::uint64_t count = 1'500'000;
  const std::string content = random_bytes(4 * count, 1);
  G file;
  for (const char* name : {"before", "freed", "after"})
    file.tensor(name, {count}, G::f32_tensor, content);
  const std::string path = write(file);
  const memory::Statistics start = memory::statistics();
  std::vector<gguf::NamedWeight> weights = gguf::load(path);
  EXPECT_EQ(memory::statistics().allocations, start.allocations + 1);
  EXPECT_FALSE(weights[0].weight.data().shares_storage(weights[1].weight.data()));

  const char* middle = bytes_of(weights[1].weight.data()).data() + 2 * count;
  const auto is_resident = [&] {
    const char* page = middle - reinterpret_cast<std::uintptr_t>(middle) % getpagesize();
    unsigned char state = 0;
    EXPECT_EQ(mincore(const_cast<char*>(page), 1, &state), 0);
    return state % 2 == 1;
  };
  EXPECT_TRUE(is_resident());
  weights.erase(weights.begin() + 1);
  EXPECT_FALSE(is_resident());
  for (const gguf::NamedWeight& kept : weights)
    EXPECT_TRUE(bytes_of(kept.weight.data()) == content) << kept.name;
  weights.clear();
  EXPECT_EQ(memory::statistics().live_bytes, start.live_bytes);
}

TEST_F(GgufTensors, MappedOnesTakeNoMemory) {
  const std::string path = write(small_gguf());
  const std::int64_t before = memory::statistics().live_bytes;
  const std::vector<gguf::NamedWeight> weights = gguf::load(path, {.mmap = true});
  EXPECT_EQ(memory::statistics().live_bytes, before);
  EXPECT_TRUE(has_values(weights.at(1).weight.data(), {1, 2, -0.25}));
}

TEST_F(GgufTensors, LoadDecodesBlocksAndKeepsDtypes) {
  G file = small_gguf();
  file.key("bytes", G::text, G::text_of("\xff"));
  file.tensor("row", {32}, G::q8_0_tensor, q8_0_block(-32));
  file.tensor("none", {0, 5}, G::q8_0_tensor, "");
  file.tensor("scalar", {}, G::f16_tensor, raw_bytes(std::uint16_t{0x3c00}));
  file.tensor("ids", {1, 2}, G::i32_tensor, raw_bytes(7, -8));
  const std::string path = write(file);
  std::vector<float> values;
  for (int i = -32; i < 32; ++i) values.push_back(static_cast<float>(i) / 2);
  for (const bool mmap : {false, true}) {
    const StateDict tensors = load(path, {.mmap = mmap});
    EXPECT_TRUE(matches(tensors.at("matrix"), tensor(values).view({2, 32})));
    EXPECT_TRUE(matches(tensors.at("row"), tensor(values).narrow(0, 0, 32)));
    EXPECT_EQ(tensors.at("none").shape(), (Shape{5, 0}));
    EXPECT_TRUE(matches(tensors.at("scalar"), ones({}, {.dtype = DType::f16})));
    EXPECT_EQ(tensors.at("ids").spec(), Spec(DType::i32, {2, 1}));
    EXPECT_TRUE(has_values(tensors.at("ids"), {7, -8}));
  }
  EXPECT_TRUE(throws([&] { gguf::load(path); }, ErrorKind::unsupported, {"'ids'", "i32"}));

  const FileContents contents = inspect(path);
  EXPECT_EQ(contents.format, "gguf");
  EXPECT_EQ(contents.tensors.at(0).dtype, DType::f32);
  EXPECT_EQ(contents.metadata,
            (Metadata{{"general.name", "two\nlines \x1b[0m"}, {"llama.block_count", "7"}}));
  std::vector<std::string> skipped;
  skipped.reserve(contents.skipped.size());
  for (const FileContents::Skipped& each : contents.skipped) skipped.push_back(each.name);
  EXPECT_EQ(skipped, (std::vector<std::string>{"bytes", "tokens", "nested"}));
}

TEST_F(GgufTensors, LoadEachHoldsOneAtATime) {
  G file;
  for (const char* name : {"a", "b", "c"})
    file.tensor(name, {32, 100}, G::q8_0_tensor, std::string(3400, '\0'));
  const std::string path = write(file);
  load(path);  // A first call may make tables, which stay.
  const std::int64_t before = memory::statistics().live_bytes;
  std::string names;
  load_each(path, [&](const std::string& name, const Tensor&) {
    names += name;
    EXPECT_EQ(memory::statistics().live_bytes - before, 4 * 3200);
  });
  EXPECT_EQ(names, "abc");
}

TEST_F(GgufTensors, SavesFloatsOfAnyLayout) {
  const Tensor columns = tensor({1.0F, 2.0F, 3.0F, 4.0F, 5.0F, 6.0F}).view({2, 3}).transpose(0, 1);
  gguf::save(folder / "x.gguf", {}, {{"a", QuantizedTensor(columns)}});
  const G file = G().tensor("a", {2, 3}, G::f32_tensor, raw_bytes(1.F, 4.F, 2.F, 5.F, 3.F, 6.F));
  EXPECT_EQ(folder.read("x.gguf"), file.padded(file.str()));
}

TEST_F(GgufTensors, SavesNothingThatCannotBeLoaded) {
  const auto refuses = [&](const gguf::Metadata& metadata,
                           const std::vector<gguf::NamedWeight>& tensors, std::string_view phrase) {
    return throws([&] { gguf::save(folder / "x.gguf", metadata, tensors); }, ErrorKind::argument,
                  {phrase});
  };
  const QuantizedTensor weight(ones({2, 2}));
  EXPECT_TRUE(refuses({}, {{"a", weight}, {"a", weight}}, "'a' comes twice"));
  EXPECT_TRUE(refuses({}, {{std::string(64, 'a'), weight}}, "63 bytes"));
  EXPECT_TRUE(refuses({}, {{"a", QuantizedTensor(ones({1, 1, 1, 1, 1}))}}, "5 axes"));
  EXPECT_TRUE(refuses({{"", true}}, {}, "empty"));
  EXPECT_TRUE(refuses({{"general.alignment", std::uint32_t{0}}}, {}, "power of two"));
  EXPECT_TRUE(refuses({{"split.count", std::uint16_t{2}}}, {}, "several parts"));
  EXPECT_TRUE(refuses({{"split.no", 0.5}}, {}, "should be a count"));
  EXPECT_EQ(folder.file_count(), 0);
}

}  // namespace
}  // namespace weft::test::gguf_tensors_test
