#pragma once

// Writes ONNX files. The numbers are those of the fields in onnx.proto.

#include <algorithm>
#include <protozero/pbf_writer.hpp>
#include <string>
#include <variant>
#include <vector>

#include <weft/ops.h>

namespace weft::test::onnx_bytes {

using Names = std::vector<std::string>;
using Integers = std::vector<std::int64_t>;
/// Each is a fixed size or a name.
using Axes = std::vector<std::variant<int, const char*>>;

// A message is the concatenation of its fields.

inline std::string field(unsigned number, std::string_view bytes) {
  std::string written;
  protozero::pbf_writer(written).add_bytes(number, bytes.data(), bytes.size());
  return written;
}

inline std::string integer_field(unsigned number, std::int64_t value) {
  std::string written;
  protozero::pbf_writer(written).add_int64(number, value);
  return written;
}

inline std::string float_field(unsigned number, double value) {
  std::string written;
  protozero::pbf_writer(written).add_float(number, static_cast<float>(value));
  return written;
}

inline std::string fields(unsigned number, const Names& values) {
  std::string written;
  for (const std::string& value : values) written += field(number, value);
  return written;
}

inline std::string integer_fields(unsigned number, const Integers& values) {
  std::string written;
  for (const std::int64_t value : values) written += integer_field(number, value);
  return written;
}

inline constexpr int string_type = 8;
inline constexpr int int4_type = 22;

inline std::int64_t type_number(DType dtype) {
  using enum DType;
  const std::optional<DType> types[] = {{}, f32, u8, i8, u16, i16, i32, i64, {}, boolean, f16, f64};
  return std::ranges::find(types, dtype) - std::begin(types);
}

inline std::string raw_data(const Tensor& value) {
  const Tensor dense = value.contiguous();
  const auto* first = static_cast<const char*>(dense.const_data_ptr());
  return {first, first + dense.numel() * size_of(dense.dtype())};
}

/// A tensor's message, but for its data.
inline std::string tensor_header(const std::string& name, std::int64_t type, const Shape& shape) {
  return integer_fields(1, {shape.begin(), shape.end()}) + integer_field(2, type) + field(8, name);
}

inline std::string tensor_message(const std::string& name, const Tensor& value) {
  return tensor_header(name, type_number(value.dtype()), value.shape()) + field(9, raw_data(value));
}

/// An f32 tensor whose data is in another file.
inline std::string external_tensor(const std::string& name, const Shape& shape,
                                   const std::string& location, const std::string& offset = "0") {
  return tensor_header(name, type_number(DType::f32), shape) + integer_field(14, 1) +
         field(13, field(1, "location") + field(2, location)) +
         field(13, field(1, "offset") + field(2, offset));
}

inline std::string port_message(const std::string& name, std::int64_t type, const Axes& axes) {
  std::string shape;
  for (const auto& axis : axes) {
    shape += field(
        1, axis.index() == 0 ? integer_field(1, std::get<0>(axis)) : field(2, std::get<1>(axis)));
  }
  return field(1, name) + field(2, field(1, integer_field(1, type) + field(2, shape)));
}

class Graph;

struct Attribute {
  Attribute(const std::string& name, int type, const std::string& value)
      : bytes(field(1, name) + integer_field(20, type) + value) {}
  Attribute(const std::string& name, double value) : Attribute(name, 1, float_field(2, value)) {}
  Attribute(const std::string& name, int value) : Attribute(name, 2, integer_field(3, value)) {}
  Attribute(const std::string& name, const char* value) : Attribute(name, 3, field(4, value)) {}
  Attribute(const std::string& name, const Tensor& value)
      : Attribute(name, 4, field(5, tensor_message("", value))) {}
  Attribute(const std::string& name, const Graph& value);
  Attribute(const std::string& name, const Integers& values)
      : Attribute(name, 7, integer_fields(8, values)) {}

  /// In a function: it takes the float that the call gives as `source`.
  static Attribute from_call(const std::string& name, const std::string& source) {
    return {name, 1, field(21, source)};
  }

  std::string bytes;
};

using Attributes = std::vector<Attribute>;

class Graph {
 public:
  /// Of any type.
  Graph& input(const std::string& name) { return add(11, field(1, name)); }
  Graph& input(const std::string& name, DType dtype, const Axes& axes) {
    return add(11, port_message(name, type_number(dtype), axes));
  }
  Graph& output(const std::string& name) { return add(12, field(1, name)); }
  Graph& output(const std::string& name, DType dtype, const Axes& axes) {
    return add(12, port_message(name, type_number(dtype), axes));
  }
  Graph& initializer(const std::string& name, const Tensor& value) {
    return add(5, tensor_message(name, value));
  }

  /// `op` is "Name" or "domain::Name". The node has the name of its first output.
  Graph& node(const std::string& op, const Names& inputs, const Names& outputs,
              const Attributes& attributes = {}) {
    return add(1, node_message(op, inputs, outputs, attributes));
  }

  static std::string node_message(const std::string& op, const Names& inputs, const Names& outputs,
                                  const Attributes& attributes = {}) {
    const std::size_t mark = op.find("::");
    std::string message = fields(1, inputs) + fields(2, outputs);
    message += mark == std::string::npos
                   ? field(4, op)
                   : field(4, op.substr(mark + 2)) + field(7, op.substr(0, mark));
    for (const Attribute& attribute : attributes) message += field(5, attribute.bytes);
    return message;
  }

  Graph& add(unsigned number, const std::string& message) {
    bytes_ += field(number, message);
    return *this;
  }

  const std::string& bytes() const { return bytes_; }

  /// A whole file, which may also use the domains "com.microsoft" and "local".
  std::string file(int opset = 21) const {
    return integer_field(1, 10) + field(2, "loom") + field(7, bytes_) +
           field(8, integer_field(2, opset)) +
           field(8, field(1, "com.microsoft") + integer_field(2, 1)) +
           field(8, field(1, "local") + integer_field(2, 1));
  }

 private:
  std::string bytes_;
};

inline Attribute::Attribute(const std::string& name, const Graph& value)
    : Attribute(name, 5, field(6, value.bytes())) {}

/// A function from "x" to "y" in the domain "local", to be appended to a file.
inline std::string local_function(const std::string& name, const Names& nodes,
                                  const Names& attributes = {}) {
  return field(25, field(1, name) + field(10, "local") + field(4, "x") + field(5, "y") +
                       fields(6, attributes) + fields(7, nodes));
}

/// Two linear layers, from "x" of [batch, 4] to "logits" of [batch, 3].
inline Graph classifier() {
  return Graph()
      .input("x", DType::f32, {"batch", 4})
      .initializer("body.weight", sin(arange(64).to(DType::f32).view({16, 4})))
      .initializer("body.bias", full({16}, 0.1))
      .initializer("head.weight", cos(arange(48).to(DType::f32).view({16, 3})) / 4)
      .initializer("head.bias", zeros({3}))
      .node("Gemm", {"x", "body.weight", "body.bias"}, {"hidden"}, {{"transB", 1}})
      .node("Relu", {"hidden"}, {"active"})
      .node("MatMul", {"active", "head.weight"}, {"product"})
      .node("Add", {"product", "head.bias"}, {"logits"})
      .output("logits", DType::f32, {"batch", 3});
}

}  // namespace weft::test::onnx_bytes
