#pragma once

#include <algorithm>
#include <memory>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include <weft/op.h>

#include "core/tensor_impl.h"

// What a trace gives and the passes rewrite: calls of ops, in the order that they run. Views need
// no steps, since each operand is a layout on a buffer.

namespace weft::plan {

/// The storage of a traced tensor. That of a captured tensor has data, and the others have none.
using Buffer = const Storage*;
using Buffers = std::unordered_set<Buffer>;

/// Null for an absent tensor.
inline Buffer buffer_of(const Tensor& tensor) {
  return tensor.defined() ? impl_of(tensor).storage.get() : nullptr;
}

/// An untracked handle to the same elements.
inline Tensor operand_for(const Tensor& tensor) {
  return tensor.defined() ? tensor_on(impl_of(tensor).storage, tensor.spec()) : Tensor();
}

inline bool is_tracked(const Tensor& tensor) { return tensor.defined() && tensor.requires_grad(); }

inline bool is_same_operand(const Tensor& a, const Tensor& b) {
  return a.defined() && buffer_of(a) == buffer_of(b) && a.spec() == b.spec();
}

/// The same elements in another shape, or nothing if their strides do not allow that.
Tensor viewed_as(const Tensor& operand, const Shape& shape);

/// What a write to this tensor may change. Borrowed memory may overlap, so it is all one region.
inline Buffer region_of(const Tensor& tensor) {
  return impl_of(tensor).storage->exposed ? nullptr : buffer_of(tensor);
}

struct Step {
  /// Whether the outputs follow from the inputs and the op's parameters, and nothing else happens.
  bool is_pure() const;
  Tensors written() const;
  /// Its inputs and outputs, without the absent ones.
  Tensors operands() const;
  /// Equal for two pure ops only if they compute the same from the same inputs.
  std::string signature() const;

  std::shared_ptr<const Op> op;
  Tensors in;
  Tensors out;
  std::string caller;  ///< The public function, for errors.
  /// The names of the traced ops that it stands for.
  std::vector<std::string> parts;
};

struct Graph {
  Tensors inputs;
  std::vector<Step> steps;
  Tensors outputs;
  /// Captured buffers that are expected to change between calls, such as weights being trained.
  Buffers changing = {};
};

/// How the steps of a graph use its buffers.
class Usage {
 public:
  explicit Usage(const Graph& graph);

  /// The number of steps that take it.
  int users(Buffer buffer) const;
  bool is_written(Buffer buffer) const { return written_.contains(buffer); }
  bool is_output(Buffer buffer) const { return outputs_.contains(buffer); }
  /// Whether it keeps the values that it was made with, and only steps see them.
  bool is_private(Buffer buffer) const { return !is_written(buffer) && !is_output(buffer); }
  /// The position of the step that gave it, or -1 for an input or a captured tensor.
  int source(Buffer buffer) const;
  /// The position of the step that gave exactly this operand, if only one step takes it and it is
  /// private. Otherwise -1.
  int sole_source(const Tensor& operand) const;
  /// Of the first results of some steps, those that another step takes or that are outputs.
  Tensors needed_after(const std::vector<Step>& steps) const;

 private:
  struct Origin {
    int step;
    Tensor tensor;
  };

  std::unordered_map<Buffer, int> users_;
  std::unordered_map<Buffer, Origin> origins_;
  Buffers written_;
  Buffers outputs_;
};

/// Absent tensors give absent specs.
Specs specs_of(const Tensors& tensors);

/// Equal for two pure ops only if they have one type and hold the same.
std::string identity_of(const Op& op);

/// Text that differs for any two layouts.
std::string signature_of(const Spec& spec);

/// Drops the steps whose op has been taken away.
void remove_emptied(Graph& graph);

}  // namespace weft::plan
