// The built-in ops. Each is translated to weft's public ops, in a file for its family.

#pragma once

#include <span>

#include <weft/ops.h>

#include "errors.h"
#include "graph/node_reader.h"
#include "run/call.h"

namespace weft::onnx {

/// Of the standard domain.
inline constexpr std::int64_t newest_opset = 29;

/// By "Name" in the standard domain, and otherwise by "domain::Name". Null if there is none.
const Definition* find_definition(std::string_view name);

using Definitions = std::vector<Definition>;

Definitions activation_ops();
Definitions arithmetic_ops();
Definitions attention_ops();
Definitions control_flow_ops();
Definitions convolution_ops();
Definitions creation_ops();
Definitions detection_ops();
Definitions fused_attention_ops();
Definitions indexing_ops();
Definitions integer_product_ops();
Definitions loss_ops();
Definitions n_gram_ops();
Definitions normalization_ops();
Definitions packing_ops();
Definitions pooling_ops();
Definitions product_ops();
Definitions quantization_ops();
Definitions recurrent_ops();
Definitions reduction_ops();
Definitions resizing_ops();
Definitions sequence_ops();
Definitions shape_ops();
Definitions signal_ops();
Definitions weight_block_ops();

inline constexpr double infinity = std::numeric_limits<double>::infinity();

/// For an op without attributes.
template <Results (*Function)(const Call&)>
NodeFunction plain(NodeReader& /*node*/) {
  return Function;
}

template <Tensor (*Function)(const Tensor&)>
NodeFunction unary(NodeReader& /*node*/) {
  return [](const Call& call) { return Function(call[0]); };
}

/// `x` in f32 if it is a narrower float. An op of several steps widens first, so that it rounds
/// once.
inline Tensor widened(const Tensor& x) {
  return x.defined() && is_floating_point(x.dtype()) && size_of(x.dtype()) < 4 ? x.to(DType::f32)
                                                                               : x;
}

/// The same bits as another dtype of the same size.
Tensor view_as_dtype(const Tensor& x, DType dtype);

/// The product of the sizes from `begin` up to `end`.
inline std::int64_t count_between(const Shape& shape, std::size_t begin, std::size_t end) {
  std::int64_t count = 1;
  for (std::size_t axis = begin; axis < end; ++axis) count *= shape[axis];
  return count;
}

/// The axes from `begin` up to `end`.
inline Ints axes_between(int begin, int end) {
  Ints axes;
  for (int axis = begin; axis < end; ++axis) axes.push_back(axis);
  return axes;
}

/// A vector as a view that runs along `axis` of a tensor of `rank` axes.
inline Tensor along_axis(const Tensor& vector, int axis, int rank) {
  Shape shape(rank - axis, 1);
  shape[0] = vector.numel();
  return vector.reshape(shape);
}

inline void require_rank(const Tensor& x, int least, int most, std::string_view what) {
  if (x.dim() >= least && x.dim() <= most) return;
  fail(ErrorKind::shape, "{} must have {} axes, got {}", what,
       least == most ? std::to_string(least) : fmt::format("{} to {}", least, most), x.spec());
}

}  // namespace weft::onnx
