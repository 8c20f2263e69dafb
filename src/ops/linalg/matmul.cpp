#include <weft/op.h>
#include <weft/ops/elementwise.h>
#include <weft/ops/linalg.h>
#include <weft/ops/reduction.h>

#include <algorithm>

#include "core/axes.h"
#include "core/dtypes.h"
#include "core/fail.h"
#include "core/tensor_impl.h"
#include "cpu/matmul/gemm.h"
#include "dispatch/formula.h"
#include "ops/broadcast.h"
#include "ops/complex/parts.h"
#include "ops/linalg/matrices.h"
#include "ops/linalg/packed_product.h"
#include "ops/narrowing.h"
#include "ops/portable/matmul.h"
#include "ops/product.h"
#include "ops/widened.h"

namespace weft {
namespace {

void require_numbers(const Spec& a, const Spec& b) {
  require_computable(a);
  require_computable(b);
  require_same_dtype(a, b);
  if (a.dtype == DType::boolean) {
    fail(ErrorKind::dtype, "expected floats or integers, got {}; convert it with to()", a);
  }
}

/// `x` as one matrix, with all axes but the last as its rows.
Tensor as_rows(const Tensor& x) {
  return x.dim() == 2 ? x : x.reshape({product(x.shape(), 0, x.dim() - 1), x.size(-1)});
}

/// The matrices of a left operand. A vector is one row.
cpu::MatrixBatch left_matrices(const Tensor& a, const Shape& batch) {
  return matrices_of(a, with_axes(batch, {a.dim() > 1 ? a.size(-2) : 1, a.size(-1)}));
}

/// The matrices of a right operand. A vector is one column.
cpu::MatrixBatch right_matrices(const Tensor& b, const Shape& batch) {
  return b.dim() > 1 ? left_matrices(b, batch) : left_matrices(b, batch).transposed();
}

/// The saved inputs of a product: each factor's gradient needs only the other.
Saved other_factors(Positions needs) {
  Saved kept;
  if (needs.contains(0)) kept.inputs.add(1);
  if (needs.contains(1)) kept.inputs.add(0);
  return kept;
}

struct Matmul : Product {
  std::string_view name() const override { return "matmul"; }

  Specs outputs(const Specs& in) const override {
    const Spec& a = in[0];
    const Spec& b = in[1];
    require_numbers(a, b);
    if (a.dim() == 0 || b.dim() == 0) {
      fail(ErrorKind::shape, "expected at least one axis each, got {} and {}; use * to scale",
           a.shape, b.shape);
    }
    if (a.size(-1) != b.size(b.dim() > 1 ? -2 : -1)) {
      fail(ErrorKind::shape, "inner sizes differ: {} and {}", a.shape, b.shape);
    }
    for (int axis = -3; -axis <= std::min(a.dim(), b.dim()); --axis) {
      if (a.size(axis) != b.size(axis) && a.size(axis) != 1 && b.size(axis) != 1) {
        fail(ErrorKind::shape, "batch sizes do not broadcast: {} and {}", a.shape, b.shape);
      }
    }
    Shape shape = broadcast_shapes(leading_axes(a.shape, 2), leading_axes(b.shape, 2));
    if (a.dim() > 1) shape.push_back(a.size(-2));
    if (b.dim() > 1) shape.push_back(b.size(-1));
    return {Spec(a.dtype, shape)};
  }

  std::optional<InputAxes> independent_along(const Specs& in, int axis) const override {
    const Spec& a = in[0];
    const Spec& b = in[1];
    const Specs batches = {Spec(a.dtype, leading_axes(a.shape, 2)),
                           Spec(b.dtype, leading_axes(b.shape, 2))};
    const int batch_rank = std::max(batches[0].dim(), batches[1].dim());
    if (axis < batch_rank) return broadcast_input_axes(batches, axis);
    const bool is_rows = axis == batch_rank && a.dim() > 1;
    return is_rows ? InputAxes{a.dim() - 2} : InputAxes{std::nullopt, b.dim() - 1};
  }

  std::optional<KnownOp> known_as(const Specs& /*in*/) const override {
    return KnownOp{KnownOp::Kind::matmul};
  }

  Tensors prepacked(const Tensors& in, Positions constant) const override {
    return constant.contains(1) ? packed_product(in[0], in[1], {}) : Tensors();
  }

  void multiply(const Tensors& in, const Tensor& out,
                const cpu::Epilogue* epilogue) const override {
    const Tensor& a = in[0];
    const Tensor& b = in[1];
    const Shape batch = leading_axes(out.shape(), (a.dim() > 1 ? 1 : 0) + (b.dim() > 1 ? 1 : 0));
    cpu::gemm({.batch = batch,
               .rows = a.dim() > 1 ? a.size(-2) : 1,
               .columns = b.dim() > 1 ? b.size(-1) : 1,
               .depth = a.size(-1),
               .a = left_matrices(a, batch),
               .b = right_matrices(b, batch),
               .c = address_of(out),
               .c_dtype = a.dtype(),
               .epilogue = epilogue});
  }

  void multiply_portably(const Tensors& in, const Tensor& out,
                         portable::EpilogueCall& epilogue) const override {
    portable::multiply_matrices(in[0], in[1], Tensor(), out, epilogue);
  }

  Saved saved(Positions needs) const override { return other_factors(needs); }

  Tensors backward(const Backward& context) const override {
    const Spec& a = context.specs[0];
    const Spec& b = context.specs[1];
    Tensor grad = context.grads[0];
    if (b.dim() == 1) grad = grad.unsqueeze(-1);
    if (a.dim() == 1) grad = grad.unsqueeze(-2);

    // The right factor is often a weight, whose gradient goes first to lower the peak of memory.
    Tensors grads(2);
    if (context.needs.contains(1)) {
      const Tensor left = a.dim() == 1 ? context.in[0].unsqueeze(0) : context.in[0];
      // One long product sums over the batch without making a matrix for each member.
      grads[1] = b.dim() <= 2
                     ? matmul(as_rows(left).transpose(0, 1), as_rows(grad)).reshape(b.shape)
                     : sum_to_shape(matmul(left.transpose(-1, -2), grad), b.shape);
    }
    if (context.needs.contains(0)) {
      const Tensor& right = context.in[1];
      const Tensor turned = b.dim() == 1 ? right.unsqueeze(0) : right.transpose(-1, -2);
      grads[0] = sum_to_shape(matmul(grad, turned), a.shape);
    }
    return grads;
  }
};

struct Linear : Product {
  std::string_view name() const override { return "linear"; }

  Specs outputs(const Specs& in) const override {
    const Spec& x = in[0];
    const Spec& weight = in[1];
    const Spec& bias = in[2];
    require_defined(x, "the input");
    require_defined(weight, "the weight");
    require_numbers(x, weight);
    require_same_dtype(x, bias);
    if (x.dim() == 0 || weight.dim() != 2 || x.size(-1) != weight.size(1)) {
      fail(ErrorKind::shape, "expected an input [..., in] and a weight [out, in], got {} and {}",
           x.shape, weight.shape);
    }
    if (bias && bias.shape != Shape{weight.size(0)}) {
      fail(ErrorKind::shape, "expected a bias [{}] for the weight {}, got {}", weight.size(0),
           weight.shape, bias.shape);
    }
    return {Spec(x.dtype, with_axes(leading_axes(x.shape, 1), {weight.size(0)}))};
  }

  std::optional<InputAxes> independent_along(const Specs& in, int axis) const override {
    if (axis == in[0].dim() - 1) return {};
    return InputAxes{axis};
  }

  Tensors prepacked(const Tensors& in, Positions constant) const override {
    return constant.contains(1) ? packed_product(in[0], in[1].transpose(0, 1), in[2]) : Tensors();
  }

  Traits traits() const override {
    return {.contiguous = {2}, .pure = true, .cpu_epilogue = true, .portable_epilogue = true};
  }

  void multiply(const Tensors& in, const Tensor& out,
                const cpu::Epilogue* epilogue) const override {
    const Tensor& x = in[0];
    const Tensor& weight = in[1];
    const Tensor bias = widened(in[2]);
    const Shape batch = leading_axes(x.shape(), 2);
    cpu::gemm({.batch = batch,
               .rows = x.dim() > 1 ? x.size(-2) : 1,
               .columns = weight.size(0),
               .depth = x.size(-1),
               .a = left_matrices(x, batch),
               .b = left_matrices(weight, batch).transposed(),
               .bias = bias.defined() ? address_of(bias) : nullptr,
               .c = address_of(out),
               .c_dtype = x.dtype(),
               .epilogue = epilogue});
  }

  void multiply_portably(const Tensors& in, const Tensor& out,
                         portable::EpilogueCall& epilogue) const override {
    portable::multiply_matrices(in[0], in[1].transpose(0, 1), in[2], out, epilogue);
  }

  Tensors definition(const Tensors& in) const override {
    const Tensor result = matmul(in[0], in[1].transpose(0, 1));
    return {in[2].defined() ? result + in[2] : result};
  }

  Saved saved(Positions needs) const override { return other_factors(needs); }

  Tensors backward(const Backward& context) const override {
    const Tensor rows = as_rows(context.grads[0]);
    Tensors grads(3);
    // The weight's product packs both factors, so it runs before the input's gradient takes memory.
    if (context.needs.contains(1)) grads[1] = matmul(rows.transpose(0, 1), as_rows(context.in[0]));
    if (context.needs.contains(2)) grads[2] = sum(rows, 0);
    if (context.needs.contains(0)) grads[0] = matmul(context.grads[0], context.in[1]);
    return grads;
  }
};

}  // namespace

Tensor matmul(const Tensor& a, const Tensor& b) {
  const OpScope scope("matmul");
  if (has_complex({a, b})) return complex_product(a, b, matmul);
  return with_autocast({a, b}, [](const Tensors& in) { return apply(Matmul(), in)[0]; });
}

Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  const OpScope scope("linear");
  if (weight.defined() && weight.dim() == 1)
    return linear(x, weight.unsqueeze(0), bias).squeeze(-1);
  if (has_complex({x, weight})) return complex_linear(x, weight, bias);
  const bool is_shared =
      bias.defined() && bias.dim() <= 1 && bias.numel() == 1 && weight.dim() == 2;
  return with_autocast({x, weight, is_shared ? bias.expand({weight.size(0)}) : bias},
                       [](const Tensors& in) { return apply(Linear(), in)[0]; });
}

}  // namespace weft
