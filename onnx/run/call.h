#pragma once

#include <span>

#include <weft/ops/creation.h>

#include "graph/graph.h"

namespace weft::onnx {

/// What all nodes of one run share.
struct Run {
  Device device;
  std::string* explanation = nullptr;  ///< If it is set, each plan and each other node is listed.
};

/// A tensor value on `device`. One that is only on the host is copied there, outside any trace.
Tensor on_device(const Value& value, Device device);
/// A tensor value on the CPU, with data. In a trace it must be on the host already.
Tensor on_host(const Value& value);

/// One evaluation of a node: its inputs, by their positions.
class Call {
 public:
  /// The node's inputs are positions in `values`.
  Call(const Node& node, std::span<const Value> values, const Run& run)
      : node_(node), values_(values), run_(run) {}

  const Run& run() const { return run_; }
  Device device() const { return run_.device; }
  /// For new tensors.
  TensorOptions with(DType dtype) const { return {dtype, device()}; }
  /// A tensor of values that were computed on the host. A plan keeps it.
  Tensor constant(const std::vector<std::int64_t>& values) const;
  Tensor constant(const std::vector<double>& values, DType dtype) const;

  std::size_t size() const { return node_.own_input_count; }
  bool has(std::size_t position) const {
    return position < size() && node_.inputs[position] != no_value;
  }
  std::size_t output_count() const { return node_.outputs.size(); }
  bool wants(std::size_t output) const {
    return output < output_count() && node_.outputs[output] != no_value;
  }

  /// Also of a value that a subgraph captures.
  const Value& value(std::size_t position) const;
  /// On the device.
  Tensor operator[](std::size_t position) const {
    return on_device(tensor_value(position), device());
  }
  /// Undefined if it is left out.
  Tensor optional(std::size_t position) const {
    return has(position) ? (*this)[position] : Tensor();
  }
  /// All inputs from `first` on.
  Tensors tensors(std::size_t first = 0) const;
  const Spec& spec(std::size_t position) const;
  const std::vector<Tensor>& sequence(std::size_t position) const;
  /// The input as a number, if it is known on the host and has one element and at most `rank` axes.
  std::optional<Scalar> known_number(std::size_t position, int rank = max_rank) const;

  // These read values, so the op's facts must list the input under `reads`, unless it is driven.
  Tensor host(std::size_t position) const { return on_host(tensor_value(position)); }
  Shape integers(std::size_t position) const;
  std::vector<double> numbers(std::size_t position) const;
  std::int64_t integer(std::size_t position) const;
  double number(std::size_t position) const;

 private:
  const Value& tensor_value(std::size_t position) const;

  const Node& node_;
  std::span<const Value> values_;
  const Run& run_;
};

/// An axis counted from 0, from one that may count from the end.
int checked_axis(std::int64_t axis, int rank);

}  // namespace weft::onnx
