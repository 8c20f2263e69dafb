// The parts of onnx.proto that weft reads. Their text and bytes are views of the file.

#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include <weft/onnx.h>

namespace weft::onnx {

/// The most graphs and calls of functions that may lie inside each other.
inline constexpr int deepest_nesting = 64;
inline constexpr std::size_t most_nodes = 1'000'000;

struct TensorMessage {
  std::string_view name;
  std::int32_t type = 0;
  Shape shape;
  std::string_view whole;  ///< The message, whose fields hold the elements if nothing below does.
  std::optional<std::string_view> raw;
  bool is_external = false;
  std::map<std::string_view, std::string_view> external;
  /// A sparse tensor has these two, and no elements of its own.
  std::unique_ptr<TensorMessage> values;
  std::unique_ptr<TensorMessage> indices;
};

struct GraphMessage;

struct AttributeMessage {
  /// With the numbers that files have.
  enum Type : std::uint8_t {
    none,
    number,
    integer,
    text,
    tensor,
    graph,
    numbers,
    integers,
    texts,
    other
  };

  std::string_view name;
  /// Inside a function, the attribute of the calling node that gives its value.
  std::string_view reference;
  Type type = none;
  // A single value is the last of its list, and 0 or empty if there is none.
  std::vector<double> number_list;
  std::vector<std::int64_t> integer_list;
  std::vector<std::string_view> text_list;
  std::unique_ptr<TensorMessage> tensor_value;
  std::unique_ptr<GraphMessage> graph_value;
};

using Names = std::vector<std::string_view>;

struct NodeMessage {
  std::string_view name;
  std::string_view domain;  ///< Empty for the standard one.
  std::string_view op;
  std::string_view overload;
  Names inputs;  ///< An empty name is one that is left out.
  Names outputs;
  std::vector<AttributeMessage> attributes;
};

struct PortMessage {
  std::string_view name;
  std::string_view type;  ///< A TypeProto.
};

struct GraphMessage {
  std::vector<NodeMessage> nodes;
  std::vector<TensorMessage> initializers;
  std::vector<PortMessage> inputs;
  std::vector<PortMessage> outputs;
};

/// The version of each domain.
using Opsets = std::map<std::string_view, std::int64_t>;

struct FunctionMessage {
  NodeMessage signature;  ///< Its attributes are the defaults.
  std::vector<NodeMessage> nodes;
  Opsets opsets;
};

struct ModelMessage {
  GraphMessage graph;
  Opsets opsets;
  std::vector<FunctionMessage> functions;
  std::string producer;
  std::map<std::string_view, std::string_view> metadata;
};

/// It does not look at the bytes of any `raw`.
ModelMessage parse_model(std::string_view file);

/// `unsupported` gets the name of its type, if that is no tensor of one of weft's dtypes.
Port parse_port(const PortMessage& message, std::string& unsupported);

}  // namespace weft::onnx
