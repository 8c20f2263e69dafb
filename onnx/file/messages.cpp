// The numbers in the switches are those of the fields in onnx.proto.

#include "file/messages.h"

#include "file/element_types.h"
#include "file/fields.h"

namespace weft::onnx {
namespace {

/// Each takes far more memory than the two bytes that it may have in a file.
constexpr std::size_t most_messages = 4 * most_nodes;

std::string_view plain_domain(std::string_view domain) { return domain == "ai.onnx" ? "" : domain; }

void parse_entry(std::string_view bytes, std::map<std::string_view, std::string_view>& entries) {
  std::string_view parts[2];
  Fields fields(bytes);
  while (const unsigned field = fields.next()) {
    if (field > 2) fields.skip();
    if (field <= 2) parts[field - 1] = fields.bytes();
  }
  entries[parts[0]] = parts[1];
}

void parse_opset(std::string_view bytes, Opsets& opsets) {
  std::string_view domain;
  std::int64_t version = 0;
  Fields fields(bytes);
  while (const unsigned field = fields.next()) {
    if (field == 1) domain = plain_domain(fields.bytes());
    if (field == 2) version = fields.number<std::int64_t>();
    if (field > 2) fields.skip();
  }
  opsets[domain] = version;
}

/// The last field of that number, which is a message or a text.
std::optional<std::string_view> field_of(std::string_view bytes, unsigned wanted) {
  std::optional<std::string_view> found;
  Fields fields(bytes);
  while (const unsigned field = fields.next()) {
    if (field != wanted) fields.skip();
    if (field == wanted) found = fields.bytes();
  }
  return found;
}

std::vector<Axis> parse_axes(std::string_view bytes) {
  std::vector<Axis> axes;
  Fields fields(bytes);
  while (const unsigned field = fields.next()) {
    if (field != 1) {
      fields.skip();
      continue;
    }
    if (axes.size() > 64) fail(ErrorKind::format, "a port has more than 64 axes");
    Axis& axis = axes.emplace_back();
    Fields parts(fields.bytes());
    while (const unsigned part = parts.next()) {
      if (part == 1) axis.size = parts.number<std::int64_t>();
      if (part == 2) axis.name = parts.bytes();
      if (part > 2) parts.skip();
    }
    // Some exporters write -1 for a size that varies.
    if (axis.size < 0) axis.size.reset();
  }
  return axes;
}

class Parser {
 public:
  ModelMessage model(std::string_view bytes) {
    ModelMessage parsed;
    bool has_graph = false;
    std::string_view version;
    Fields fields(bytes);
    while (const unsigned field = fields.next()) {
      has_graph = has_graph || field == 7;
      // clang-format off
      switch (field) {
        case 2: parsed.producer = fields.bytes(); break;
        case 3: version = fields.bytes(); break;
        case 7: graph(fields.bytes(), parsed.graph, 0); break;
        case 8: parse_opset(counted(fields), parsed.opsets); break;
        case 14: parse_entry(counted(fields), parsed.metadata); break;
        case 25: parsed.functions.push_back(function(counted(fields))); break;
        default: fields.skip();
      }
      // clang-format on
    }
    if (!has_graph) fail(ErrorKind::format, "it has no graph, so it is no ONNX model");
    if (!version.empty()) parsed.producer.append(" ").append(version);
    return parsed;
  }

 private:
  std::string_view counted(Fields& fields) {
    if (++messages_ > most_messages) {
      fail(ErrorKind::format, "it has more than {} nodes, attributes and tensors", most_messages);
    }
    return fields.bytes();
  }

  std::string_view name(Fields& fields) {
    if (++names_ > 4 * most_messages)
      fail(ErrorKind::format, "it has more than {} names", 4 * most_messages);
    return fields.bytes();
  }

  TensorMessage tensor(std::string_view bytes) {
    TensorMessage parsed;
    parsed.whole = bytes;
    Fields fields(bytes);
    while (const unsigned field = fields.next()) {
      // clang-format off
      switch (field) {
        case 1: fields.append_to<std::int64_t>(parsed.shape); break;
        case 2: parsed.type = fields.number<std::int32_t>(); break;
        case 8: parsed.name = fields.bytes(); break;
        case 9: parsed.raw = fields.bytes(); break;
        case 13: parse_entry(counted(fields), parsed.external); break;
        case 14: parsed.is_external = fields.number<int>() == 1; break;
        default: fields.skip();
      }
      // clang-format on
    }
    return parsed;
  }

  TensorMessage sparse_tensor(std::string_view bytes) {
    TensorMessage parsed;
    parsed.values = std::make_unique<TensorMessage>(tensor(field_of(bytes, 1).value_or("")));
    parsed.indices = std::make_unique<TensorMessage>(tensor(field_of(bytes, 2).value_or("")));
    parsed.name = parsed.values->name;
    parsed.type = parsed.values->type;
    Fields fields(bytes);
    while (const unsigned field = fields.next())
      field == 3 ? fields.append_to<std::int64_t>(parsed.shape) : fields.skip();
    return parsed;
  }

  AttributeMessage attribute(std::string_view bytes, int depth) {
    constexpr int sparse_type = 11;
    AttributeMessage parsed;
    int stated = 0;
    Fields fields(bytes);
    while (const unsigned field = fields.next()) {
      // Old files state no type. The fields of values are in the order of the types.
      if (field >= 2 && field <= 9) parsed.type = static_cast<AttributeMessage::Type>(field - 1);
      // clang-format off
      switch (field) {
        case 1: parsed.name = fields.bytes(); break;
        case 2: case 7: fields.append_to<float>(parsed.number_list); break;
        case 3: case 8: fields.append_to<std::int64_t>(parsed.integer_list); break;
        case 4: case 9: parsed.text_list.push_back(name(fields)); break;
        case 5: parsed.tensor_value = std::make_unique<TensorMessage>(tensor(counted(fields))); break;
        case 6:
          parsed.graph_value = std::make_unique<GraphMessage>();
          graph(counted(fields), *parsed.graph_value, depth + 1);
          break;
        case 20: stated = fields.number<int>(); break;
        case 21: parsed.reference = fields.bytes(); break;
        case 22:
          parsed.tensor_value = std::make_unique<TensorMessage>(sparse_tensor(counted(fields)));
          break;
        default: fields.skip();
      }
      // clang-format on
    }
    if (stated == sparse_type) stated = AttributeMessage::tensor;
    if (stated > 0)
      parsed.type =
          static_cast<AttributeMessage::Type>(std::min<int>(stated, AttributeMessage::other));
    if ((parsed.type == AttributeMessage::tensor && !parsed.tensor_value) ||
        (parsed.type == AttributeMessage::graph && !parsed.graph_value)) {
      parsed.type = AttributeMessage::none;
    }
    return parsed;
  }

  NodeMessage node(std::string_view bytes, int depth) {
    NodeMessage parsed;
    Fields fields(bytes);
    while (const unsigned field = fields.next()) {
      // clang-format off
      switch (field) {
        case 1: parsed.inputs.push_back(name(fields)); break;
        case 2: parsed.outputs.push_back(name(fields)); break;
        case 3: parsed.name = fields.bytes(); break;
        case 4: parsed.op = fields.bytes(); break;
        case 5: parsed.attributes.push_back(attribute(counted(fields), depth)); break;
        case 7: parsed.domain = plain_domain(fields.bytes()); break;
        case 8: parsed.overload = fields.bytes(); break;
        default: fields.skip();
      }
      // clang-format on
    }
    return parsed;
  }

  static PortMessage port(std::string_view bytes) {
    return {field_of(bytes, 1).value_or(""), field_of(bytes, 2).value_or("")};
  }

  void graph(std::string_view bytes, GraphMessage& parsed, int depth) {
    if (depth > deepest_nesting)
      fail(ErrorKind::format, "its graphs are nested more than {} deep", deepest_nesting);
    Fields fields(bytes);
    while (const unsigned field = fields.next()) {
      // clang-format off
      switch (field) {
        case 1: parsed.nodes.push_back(node(counted(fields), depth)); break;
        case 5: parsed.initializers.push_back(tensor(counted(fields))); break;
        case 11: parsed.inputs.push_back(port(counted(fields))); break;
        case 12: parsed.outputs.push_back(port(counted(fields))); break;
        case 15: parsed.initializers.push_back(sparse_tensor(counted(fields))); break;
        default: fields.skip();
      }
      // clang-format on
    }
  }

  FunctionMessage function(std::string_view bytes) {
    FunctionMessage parsed;
    NodeMessage& signature = parsed.signature;
    Fields fields(bytes);
    while (const unsigned field = fields.next()) {
      // clang-format off
      switch (field) {
        case 1: signature.op = fields.bytes(); break;
        case 4: signature.inputs.push_back(name(fields)); break;
        case 5: signature.outputs.push_back(name(fields)); break;
        case 6: signature.attributes.emplace_back().name = counted(fields); break;
        case 7: parsed.nodes.push_back(node(counted(fields), 0)); break;
        case 9: parse_opset(counted(fields), parsed.opsets); break;
        case 10: signature.domain = plain_domain(fields.bytes()); break;
        case 11: signature.attributes.push_back(attribute(counted(fields), 0)); break;
        case 13: signature.overload = fields.bytes(); break;
        default: fields.skip();
      }
      // clang-format on
    }
    return parsed;
  }

  std::size_t messages_ = 0;
  std::size_t names_ = 0;
};

}  // namespace

ModelMessage parse_model(std::string_view file) {
  return parsing([&] { return Parser().model(file); });
}

Port parse_port(const PortMessage& message, std::string& unsupported) {
  return parsing([&] {
    Port port{std::string(message.name)};
    std::string_view type = message.type;
    if (const std::optional<std::string_view> optional = field_of(type, 9)) {
      port.is_optional = true;
      type = field_of(*optional, 1).value_or("");
    }
    if (field_of(type, 4)) unsupported = "sequence";
    if (field_of(type, 5)) unsupported = "map";
    if (field_of(type, 8)) unsupported = "sparse tensor";
    Fields fields(field_of(type, 1).value_or(""));
    while (const unsigned field = fields.next()) {
      if (field == 2) port.shape = parse_axes(fields.bytes());
      if (field > 2) fields.skip();
      if (field != 1) continue;
      const auto number = fields.number<std::int64_t>();
      const ElementType element = element_type(number);
      if (element.bits == 0) port.dtype = element.dtype;
      if (!port.dtype && number != 0) unsupported = element.name;
    }
    return port;
  });
}

}  // namespace weft::onnx
