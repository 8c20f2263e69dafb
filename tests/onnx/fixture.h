#pragma once

#include <gtest/gtest.h>
#include <weft/weft.h>

#include <weft/onnx.h>

#include "support/expect.h"
#include "support/onnx_bytes.h"

namespace weft::test {

using onnx_bytes::Attributes;
using onnx_bytes::classifier;
using onnx_bytes::Graph;
using onnx_bytes::Integers;
using onnx_bytes::Names;

inline constexpr Tolerance rounding = {.rtol = 1e-4, .atol = 1e-5};

inline onnx::Model model_of(const std::string& file, const onnx::Options& options = {}) {
  return onnx::Model(std::as_bytes(std::span(file)), options);
}

inline Tensor floats(const std::vector<double>& values, const Shape& shape = {-1}) {
  return tensor(values).to(DType::f32).view(shape);
}

inline Tensor integers(const Integers& values, const Shape& shape = {-1},
                       DType dtype = DType::i64) {
  return tensor(values).to(dtype).view(shape);
}

/// 0, 1, 2 and so on, as f32.
inline Tensor counting(const Shape& shape) {
  return arange(Spec(DType::f32, shape).numel()).to(DType::f32).view(shape);
}

/// The outputs of a model of one node. An undefined input is left out. The model is run twice, and
/// must give the same with its further inputs as ports and as initializers.
inline Tensors run_node(const std::string& op, const Tensors& inputs, const Attributes& attributes,
                        int opset, int output_count) {
  Tensors results;
  for (const bool has_constants : {false, true}) {
    Graph graph;
    Names names;
    Tensors given;
    for (const Tensor& input : inputs) {
      names.push_back(input.defined() ? "input" + std::to_string(names.size()) : "");
      if (!input.defined()) continue;
      if (has_constants && !given.empty()) {
        graph.initializer(names.back(), input);
      } else {
        graph.input(names.back());
        given.push_back(input);
      }
    }
    Names outputs;
    for (int i = 0; i < output_count; ++i)
      graph.output(outputs.emplace_back("output" + std::to_string(i)));
    const Tensors earlier = std::exchange(
        results, model_of(graph.node(op, names, outputs, attributes).file(opset))(given));
    for (std::size_t i = 0; i < earlier.size(); ++i) {
      EXPECT_TRUE(matches(results[i], earlier[i], rounding)) << op << ", with initializers";
    }
  }
  return results;
}

inline Tensor run_op(const std::string& op, const Tensors& inputs,
                     const Attributes& attributes = {}, int opset = 21) {
  return run_node(op, inputs, attributes, opset, 1)[0];
}

inline testing::AssertionResult has(const std::string& text, const std::string& phrase) {
  if (text.find(phrase) != std::string::npos) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "'" << phrase << "' is not in:\n" << text;
}

}  // namespace weft::test
