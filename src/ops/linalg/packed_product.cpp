#include "ops/linalg/packed_product.h"

#include "core/arithmetic.h"
#include "core/tensor_impl.h"
#include "cpu/matmul/gemm_packed.h"
#include "cpu/matmul/micro_kernel.h"
#include "ops/linalg/matrices.h"
#include "ops/producer.h"

namespace weft {
namespace {

/// With fewer rows, a product is as fast when it reads its weight once, in the order of memory.
constexpr std::int64_t fewest_packed_rows = 7;

/// From a matrix of [depth, columns] to its panels.
class PackWeight final : public PureOp {
 public:
  std::string_view name() const override { return "pack"; }
  Traits traits() const override { return {.pure = true, .lossless = true}; }

  Tensor unpacked(const Tensor& packed, const Spec& weight) const override {
    return packed.transpose(0, 1).flatten(1).narrow(1, 0, weight.size(1));
  }
  Specs outputs(const Specs& in) const override {
    const std::int64_t width = cpu::panel_width<float>();
    return {Spec(DType::f32, {ceil_div(in[0].size(1), width), in[0].size(0), width})};
  }
  bool cpu(const Tensors& in, const Tensors& out) const override {
    cpu::pack_all_panels(matrices_of(in[0], in[0].shape()).first, in[0].size(0), in[0].size(1),
                         elements_of<float>(out[0]));
    return true;
  }
};

/// Takes x as one matrix, the panels and a bias, which may be absent.
class PackedProduct final : public Producer {
 public:
  explicit PackedProduct(Shape shape) : shape_(std::move(shape)) {}

  std::string_view name() const override { return "packed_product"; }
  Specs outputs(const Specs& /*in*/) const override { return {Spec(DType::f32, shape_)}; }
  Traits traits() const override { return {.contiguous = {2}, .pure = true, .cpu_epilogue = true}; }

  bool produce(const Tensors& in, const Tensors& out,
               const cpu::Epilogue* epilogue) const override {
    const Tensor& x = in[0];
    cpu::gemm_packed({.rows = x.size(0),
                      .columns = shape_.back(),
                      .depth = x.size(1),
                      .panels = in[1].data<const float>(),
                      .bias = in[2].defined() ? in[2].data<const float>() : nullptr,
                      .c = {elements_of<float>(out[0]), shape_.back()},
                      .epilogue = epilogue},
                     cpu::MatrixRows(matrices_of(x, x.shape()).first, x.size(1)));
    return true;
  }

 private:
  Shape shape_;
};

}  // namespace

Tensors packed_product(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  if (!x.device().is_cpu() || x.dtype() != DType::f32 || weight.dim() != 2 || weight.numel() == 0 ||
      weight.size(1) < cpu::panel_width<float>()) {
    return {};
  }
  const Shape matrix = {x.numel() / x.size(-1), x.size(-1)};
  // A weight that its packed form replaces is never read as it is, or it would take memory twice.
  const bool is_replaced = impl_of(weight).storage->is_evictable && matrix[0] > 0;
  if (!is_replaced && (matrix[0] < fewest_packed_rows || !reshaped_strides(x.spec(), matrix)))
    return {};
  const PackedProduct op(with_axes(leading_axes(x.shape(), 1), {weight.size(1)}));
  return apply(op, {x.reshape(matrix), apply(PackWeight(), {weight})[0], bias});
}

}  // namespace weft
