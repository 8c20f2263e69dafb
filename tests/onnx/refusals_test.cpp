#include "onnx/fixture.h"
#include "support/scratch_folder.h"

namespace weft::test::refusals_test {
namespace {

using namespace onnx_bytes;

testing::AssertionResult is_refused(const std::string& file, ErrorKind kind,
                                    std::initializer_list<std::string_view> phrases) {
  return throws([&] { model_of(file); }, kind, phrases);
}

Graph one_node(const std::string& op, const Attributes& attributes = {}) {
  return Graph().input("x").node(op, {"x"}, {"y"}, attributes).output("y");
}

TEST(Unsupported, OpsAreAllNamedAtOnceWithTheirNodes) {
  const Graph branch = Graph().node("Warp", {"x"}, {"inner"}).output("inner");
  const std::string file =
      Graph()
          .input("x")
          .node("Warp", {"x"}, {"first"})
          .node("local::Shuttle", {"first"}, {"second"})
          .node("Relu", {"second"}, {"third"}, {{"slope", 1}})
          .node("If", {"third"}, {"y"},
                {{"then_branch", branch}, {"else_branch", Graph().output("x")}})
          .output("y")
          .file();
  EXPECT_TRUE(is_refused(file, ErrorKind::unsupported,
                         {"Warp: weft has no such op (in 'first', 'inner')",
                          "local::Shuttle: weft has no such op (in 'second')",
                          "Relu: the attribute 'slope' is not understood (in 'third')"}));
  const ScratchFolder folder;
  EXPECT_EQ(onnx::inspect(folder.write("model.onnx", file)).unsupported.size(), 3U);
}

TEST(Unsupported, NodesPastTheFifthAreCounted) {
  Graph graph;
  for (int i = 0; i < 1000; ++i) graph.node("Warp", {}, {std::to_string(i)});
  EXPECT_TRUE(is_refused(graph.file(), ErrorKind::unsupported, {"'4' and 995 more"}));
}

TEST(Unsupported, AttributesAreNeverIgnored) {
  const auto refuses = [](const Graph& graph, std::string_view phrase) {
    return is_refused(graph.file(), ErrorKind::unsupported, {phrase});
  };
  EXPECT_TRUE(refuses(one_node("Identity", {{"axis", 1}}), "'axis' is not understood"));
  EXPECT_TRUE(refuses(one_node("Softmax", {{"axis", 1.0}}), "'axis' must be an integer"));
  EXPECT_TRUE(refuses(one_node("Gelu", {{"approximate", "fast"}}), "'fast', and not one of"));
  EXPECT_TRUE(refuses(one_node("Cast"), "'to' is missing"));
  EXPECT_TRUE(refuses(one_node("MaxPool", {{"kernel_shape", Integers{0}}}), "'kernel_shape'"));
  EXPECT_TRUE(refuses(one_node("Add"), "it has 1 inputs, but takes at least 2"));
  EXPECT_TRUE(is_refused(one_node("local::Same", {{"by", 1}}).file() +
                             local_function("Same", {Graph::node_message("Abs", {"x"}, {"y"})}),
                         ErrorKind::unsupported, {"local::Same: the attribute 'by'"}));
}

TEST(Unsupported, TypesAndOpsetsAreNamed) {
  const Graph texts = Graph().add(11, port_message("words", string_type, {1})).output("words");
  EXPECT_TRUE(is_refused(texts.file(), ErrorKind::unsupported, {"the type string", "'words'"}));
  EXPECT_TRUE(
      is_refused(one_node("Cast", {{"to", 17}}).file(), ErrorKind::unsupported, {"float8e4m3fn"}));
  EXPECT_TRUE(is_refused(one_node("Relu").file(99), ErrorKind::unsupported, {"opset 99 is newer"}));
}

TEST(WrongInputs, AreNamedWithWhatIsExpectedAndWhatWasGiven) {
  const onnx::Model model = model_of(classifier().file());
  const auto refuses = [&](const StateDict& inputs, ErrorKind kind, std::string_view phrase) {
    return throws([&] { model.run(inputs); }, kind, {phrase});
  };
  EXPECT_TRUE(
      refuses({{"x", ones({2, 5})}}, ErrorKind::shape, "'x' must be f32[batch, 4], got f32[2, 5]"));
  EXPECT_TRUE(refuses({{"x", ones({4})}}, ErrorKind::shape, "got f32[4]"));
  EXPECT_TRUE(refuses({{"x", ones({2, 4}, {DType::f64})}}, ErrorKind::dtype, "got f64[2, 4]"));
  EXPECT_TRUE(refuses({}, ErrorKind::argument, "'x', f32[batch, 4], is missing"));
  EXPECT_TRUE(refuses({{"z", ones({2, 4})}}, ErrorKind::argument, "'z'; its inputs are: x"));
  EXPECT_TRUE(
      throws([&] { model({ones({2, 4}), ones({2, 4})}); }, ErrorKind::argument, {"got 2 inputs"}));
  for (const Device device : Device::all()) {
    if (device.is_cpu()) continue;
    EXPECT_TRUE(refuses({{"x", ones({2, 4}).to(device)}}, ErrorKind::device, to_string(device)));
  }
  EXPECT_EQ(model({ones({2, 4})})[0].shape(), Shape({2, 3}));
}

TEST(WrongInputs, ThatOnlyANodeCanTellNameThatNode) {
  const auto with_weight = [](const std::string& op) {
    return model_of(Graph()
                        .input("x")
                        .initializer("w", counting({3, 2}))
                        .node(op, {"w", "x"}, {"y"})
                        .output("y")
                        .file());
  };
  EXPECT_TRUE(throws([&] { with_weight("MatMul")({ones({5, 5})}); }, ErrorKind::shape,
                     {"node 'y' (MatMul)", "[5, 5]"}));
  const onnx::Model table = with_weight("Gather");
  for (const std::int64_t index : {3, -4}) EXPECT_THROW(table({integers({index})}), Error);
  EXPECT_TRUE(has_values(table({integers({-3})})[0], {0, 1}));
}

TEST(DamagedFiles, AreRefusedWhereverTheyAreCutOff) {
  const std::string file = classifier().file();
  const ScratchFolder folder;
  // Past its graph, a file may end after any field.
  for (std::size_t size = 0; size < classifier().bytes().size(); size += 7) {
    EXPECT_TRUE(is_refused(file.substr(0, size), ErrorKind::format, {"ONNX model"})) << size;
    const std::string path = folder.write("cut.onnx", file.substr(0, size));
    EXPECT_TRUE(throws([&] { onnx::inspect(path); }, ErrorKind::format, {path})) << size;
  }
  EXPECT_TRUE(is_refused("version https://git-lfs", ErrorKind::format, {"no ONNX model"}));
  EXPECT_TRUE(is_refused(integer_field(7, 1), ErrorKind::format, {"damaged"}));
  EXPECT_TRUE(throws([&] { onnx::Model{folder / "absent.onnx"}; }, ErrorKind::io, {"absent.onnx"}));
}

TEST(DamagedFiles, WithACycleOrAValueOfNoOrTwoSourcesAreRefused) {
  const Graph cycle = Graph().node("Neg", {"b"}, {"a"}).node("Identity", {"a"}, {"b"}).output("b");
  EXPECT_TRUE(is_refused(cycle.file(), ErrorKind::format, {"cycle"}));
  const Graph branch = Graph().output("y");
  EXPECT_TRUE(is_refused(one_node("If", {{"then_branch", branch}, {"else_branch", branch}}).file(),
                         ErrorKind::format, {"cycle"}));
  EXPECT_TRUE(is_refused(one_node("Neg").output("z").file(), ErrorKind::format,
                         {"nothing gives the value 'z'"}));
  EXPECT_TRUE(is_refused(one_node("Neg").node("Abs", {"x"}, {"y"}).file(), ErrorKind::format,
                         {"'y' is defined twice"}));
}

TEST(DamagedFiles, WithATensorOfABadShapeAreRefused) {
  constexpr std::int64_t huge = std::int64_t{1} << 40;
  for (const Shape& shape : {Shape{3}, {-2}, {-1, -2}, {huge}, {huge, huge}, Shape(9, 1)}) {
    for (const unsigned data : {4, 9}) {
      const std::string message = tensor_header("w", 1, shape) + field(data, "12345678");
      try {
        model_of(Graph().add(5, message).output("w").file());
        ADD_FAILURE() << to_string(shape) << " was accepted";
      } catch (const Error& error) {
        EXPECT_TRUE(has(error.what(), "the tensor 'w'"));
      }
    }
  }
}

TEST(Nesting, IsLimitedTo64Levels) {
  const auto nested = [](int levels) {
    Graph graph = Graph().output("x");
    for (int level = 2; level <= levels; ++level) {
      const std::string name = "y" + std::to_string(level);
      graph = Graph()
                  .node("If", {"x"}, {name},
                        {{"then_branch", graph}, {"else_branch", Graph().output("x")}})
                  .output(name);
    }
    return graph.input("x").file();
  };
  EXPECT_TRUE(model_of(nested(64))({full({}, true)})[0].item<bool>());
  for (const int levels : {65, 1000}) {
    EXPECT_TRUE(is_refused(nested(levels), ErrorKind::format, {"nested more than 64"}));
  }
}

TEST(Nesting, OfFunctionsMayNeitherRecurNorExplode) {
  const auto call = [](int number, const char* from, const char* to) {
    return Graph::node_message("local::F" + std::to_string(number), {from}, {to});
  };
  std::string file = one_node("local::F0").file();
  EXPECT_TRUE(is_refused(file + local_function("F0", {call(0, "x", "y")}), ErrorKind::format,
                         {"recursive"}));
  for (int i = 0; i < 40; ++i)
    file += local_function("F" + std::to_string(i), {call(i + 1, "x", "a"), call(i + 1, "a", "y")});
  file += local_function("F40", {Graph::node_message("Neg", {"x"}, {"y"})});
  EXPECT_TRUE(is_refused(file, ErrorKind::format, {"more than 1000000 nodes"}));
}

}  // namespace
}  // namespace weft::test::refusals_test
