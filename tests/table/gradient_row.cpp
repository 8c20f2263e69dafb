#include "table/gradient_row.h"

#include <weft/autograd.h>

#include "table/sample.h"

namespace weft::test {
namespace {

Tensors differentiate(const Row& row, In in) {
  Operands forward = in;
  forward.tensors.resize(row.inputs.size());
  Tensors sources;
  // Inputs that come tracked belong to an outer pass, which differentiates this one.
  bool is_nested = false;
  for (const std::size_t i : tracked_inputs(row)) {
    is_nested = is_nested || in[i].requires_grad();
    if (!in[i].requires_grad()) forward.tensors[i] = in[i].detach().requires_grad_();
    sources.push_back(forward[i]);
  }

  Tensors outputs;
  Tensors cotangents;
  std::size_t next = row.inputs.size();
  for (const Tensor& output : row.call(forward)) {
    if (!is_floating_point(output.dtype())) continue;
    const Tensor& cotangent = in[next++];
    // An untracked result claims that its gradient is zero, and is held to that.
    if (!output.requires_grad()) continue;
    outputs.push_back(output);
    cotangents.push_back(cotangent);
  }
  if (outputs.empty()) {
    for (Tensor& source : sources) source = zeros_like(source);
    return sources;
  }
  return grad(outputs, sources,
              {.grad_outputs = cotangents, .create_graph = is_nested, .materialize_grads = true});
}

}  // namespace

bool is_differentiable(const Array& expected) {
  return is_floating_point(expected.dtype.value_or(DType::f64));
}

std::vector<std::size_t> tracked_inputs(const Row& row) {
  std::vector<std::size_t> positions;
  for (std::size_t i = 0; i < row.inputs.size(); ++i) {
    if (row.inputs[i].tracked && !row.inputs[i].dtype) positions.push_back(i);
  }
  return positions;
}

std::optional<Row> gradient_row(const Row& row) {
  if (!row.dtypes.contains(DType::f64) || tracked_inputs(row).empty()) return std::nullopt;
  Row backward = row;
  backward.dtypes = row.dtypes & floats;
  backward.sharing = Sharing::either;
  for (const Array& result : row.reference(draw(row, {}))) {
    if (!is_differentiable(result)) continue;
    backward.inputs.push_back({.shape = result.shape, .range = small, .dtype = result.dtype});
  }
  if (backward.inputs.size() == row.inputs.size()) return std::nullopt;

  backward.call = [row](In in) { return differentiate(row, in); };
  backward.reference = [backward](Given x) {
    Arrays gradients;
    for (const Tensor& gradient : backward.call(lay_out(backward, x, {}))) {
      gradients.push_back(to_array(gradient));
    }
    return gradients;
  };
  return backward;
}

}  // namespace weft::test
