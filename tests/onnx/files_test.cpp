// The ways that a file may hold a tensor, and where its external data may lie.

#include <filesystem>

#include "onnx/fixture.h"
#include "support/scratch_folder.h"

namespace weft::test::files_test {
namespace {

namespace fs = std::filesystem;
using namespace onnx_bytes;

/// A model whose output is the tensor "w".
std::string giving(const std::string& message, unsigned number = 5) {
  return Graph().add(number, message).output("w").file();
}

TEST(Initializers, MayListTheirNumbersOrBeSparse) {
  const auto read = [](DType dtype, const std::string& data) {
    return model_of(giving(tensor_header("w", type_number(dtype), {2}) + data))({})[0];
  };
  EXPECT_TRUE(has_values(read(DType::f32, float_field(4, 1.5) + float_field(4, -2)), {1.5, -2}));
  EXPECT_TRUE(has_values(read(DType::f32, field(4, raw_data(floats({3, 4})))), {3, 4}));
  EXPECT_TRUE(has_values(read(DType::i8, integer_fields(5, {-128, 7})), {-128, 7}));
  EXPECT_TRUE(has_values(read(DType::f16, integer_fields(5, {0x3c00, 0xc000})), {1, -2}));
  EXPECT_TRUE(has_values(read(DType::i64, integer_fields(7, {-1, 1LL << 40})), {-1, 0x1p40}));

  const std::string sparse = field(1, tensor_message("w", floats({5, 6}))) +
                             field(2, tensor_message("", integers({0, 1, 1, 0}, {2, 2}))) +
                             integer_fields(3, {2, 2});
  EXPECT_TRUE(matches(model_of(giving(sparse, 15))({})[0], floats({0, 5, 6, 0}, {2, 2})));
}

TEST(Initializers, OfAnySizeAreReadFromAPath) {
  Graph graph;
  Tensors values;
  for (const std::int64_t size : {0, 3, 1023, 1024, 5000, 1, 300'000, 1025}) {
    const std::string name = "w" + std::to_string(size);
    values.push_back(counting({size}) + size);
    graph.initializer(name, values.back()).output(name);
  }
  const ScratchFolder folder;
  const Tensors outputs = onnx::Model(folder.write("model.onnx", graph.file()))({});
  for (std::size_t i = 0; i < values.size(); ++i) EXPECT_TRUE(matches(outputs[i], values[i]));
}

class ExternalData : public testing::Test {
 public:
  ExternalData() {
    fs::create_directories(folder / "model/data");
    folder.write("model/data/weights", bytes);
    folder.write("outside", bytes);
  }

  Tensor read(const std::string& location, const std::string& offset = "4") const {
    const std::string file = giving(external_tensor("w", {2}, location, offset));
    return onnx::Model(folder.write("model/model.onnx", file))({})[0];
  }

  ScratchFolder folder;
  std::string bytes = raw_data(floats({1, 2, 3}));
};

TEST_F(ExternalData, IsReadFromInsideTheFolder) {
  EXPECT_TRUE(has_values(read("data/weights"), {2, 3}));
  EXPECT_TRUE(has_values(read("./data/../data/weights", "0"), {1, 2}));
  fs::create_symlink("data/weights", folder / "model/link");
  EXPECT_TRUE(has_values(read("link"), {2, 3}));
}

TEST_F(ExternalData, MayNotLeaveTheFolder) {
  for (const std::string& location : Names{"../outside", "data/../../outside", folder / "outside",
                                           "", std::string("data/weights\0x", 14)}) {
    EXPECT_TRUE(throws([&] { read(location); }, ErrorKind::format, {"the tensor 'w'"})) << location;
  }
  fs::create_symlink("../outside", folder / "model/link");
  fs::create_directory_symlink("..", folder / "model/up");
  // This folder's name only starts like that of the model's.
  fs::create_directory(folder / "model2");
  fs::create_symlink(folder.write("model2/weights", bytes), folder / "model/neighbour");
  for (const char* location : {"link", "up/outside", "neighbour"}) {
    EXPECT_TRUE(throws([&] { read(location); }, ErrorKind::format, {"a link out of"})) << location;
  }
}

TEST_F(ExternalData, FollowsTheLinksOfTheHubCache) {
  fs::create_directories(folder / "blobs");
  fs::create_directories(folder / "snapshots/main");
  folder.write("blobs/1a", giving(external_tensor("w", {3}, "model.onnx_data")));
  folder.write("blobs/2b", bytes);
  const std::string path = folder / "snapshots/main/model.onnx";
  fs::create_symlink("../../blobs/1a", path);
  fs::create_symlink("../../blobs/2b", path + "_data");
  EXPECT_TRUE(has_values(onnx::Model(path)({})[0], {1, 2, 3}));

  fs::remove(path + "_data");
  fs::create_symlink("../../outside", path + "_data");
  EXPECT_TRUE(throws([&] { onnx::Model{path}; }, ErrorKind::format, {"a link out of"}));
}

TEST_F(ExternalData, MustBeThereAndWhole) {
  EXPECT_TRUE(throws([&] { read("absent"); }, ErrorKind::io, {"model/absent"}));
  EXPECT_EQ(onnx::inspect(folder / "model/model.onnx").outputs.size(), 1U);
  for (const char* offset : {"8", "18446744073709551615"}) {
    EXPECT_TRUE(throws([&] { read("data/weights", offset); }, ErrorKind::format, {"cut off"}));
  }
  EXPECT_TRUE(throws([&] { read("data/weights", "-4"); }, ErrorKind::format, {"offset", "'-4'"}));
}

TEST_F(ExternalData, OfAModelInMemoryComesOnlyFromItsOptions) {
  const std::string path = folder / "outside";
  const std::string file = giving(external_tensor("w", {3}, path));
  EXPECT_TRUE(throws([&] { model_of(file); }, ErrorKind::io, {"Options::external_data"}));
  const std::string given = raw_data(floats({4, 5, 6}));
  const onnx::Options options = {.external_data = {{path, std::as_bytes(std::span(given))}}};
  EXPECT_TRUE(has_values(model_of(file, options)({})[0], {4, 5, 6}));
}

}  // namespace
}  // namespace weft::test::files_test
