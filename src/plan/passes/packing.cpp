// Matrix products whose right operand has been put in the micro-kernel's order ahead.

#include "core/arithmetic.h"
#include "cpu/matmul/gemm_packed.h"
#include "cpu/matmul/micro_kernel.h"
#include "ops/linalg/matrices.h"
#include "ops/product.h"
#include "plan/passes/passes.h"

namespace weft::plan {
namespace {

/// With fewer rows, a product streams its weight once as it lies.
constexpr std::int64_t fewest_rows = 7;

/// From a matrix of [depth, columns] to its panels.
class PackWeight final : public BuiltIn {
 public:
  std::string_view name() const override { return "pack"; }
  Specs outputs(const Specs& in) const override {
    const std::int64_t width = cpu::panel_width<float>();
    return {Spec(DType::f32, {ceil_div(in[0].size(1), width), in[0].size(0), width})};
  }
  bool cpu(const Tensors& in, const Tensors& out) const override {
    cpu::pack_all_panels(matrices_of(in[0], in[0].shape()).first, in[0].size(0), in[0].size(1),
                         static_cast<float*>(out[0].data_ptr()));
    return true;
  }
};

/// Takes x as one matrix, the panels and a bias, which may be absent.
class PackedProduct final : public Product {
 public:
  explicit PackedProduct(Shape shape) : shape_(std::move(shape)) {}

  std::string_view name() const override { return "packed_product"; }
  Specs outputs(const Specs& /*in*/) const override { return {Spec(DType::f32, shape_)}; }
  Traits traits() const override { return {.contiguous = {2}}; }
  OpParameters parameters() const override { return {{"shape", shape_}}; }

  void multiply(const Tensors& in, const Tensor& out,
                const cpu::Epilogue* epilogue) const override {
    const Tensor& x = in[0];
    cpu::gemm_packed({.rows = x.size(0),
                      .columns = shape_.back(),
                      .depth = x.size(1),
                      .panels = in[1].data<const float>(),
                      .bias = in[2].defined() ? in[2].data<const float>() : nullptr,
                      .c = static_cast<float*>(out.data_ptr()),
                      .epilogue = epilogue},
                     cpu::MatrixRows(matrices_of(x, x.shape()).first, x.size(1)));
  }

 private:
  Shape shape_;
};

/// The left operand as one matrix, if it is one and the product gains from packing.
Tensor rows_for_packing(const Step& step) {
  const Tensor& x = step.in[0];
  const Tensor& weight = step.in[1];
  if (!x.device().is_cpu() || x.dtype() != DType::f32 || weight.dim() != 2 || weight.numel() == 0 ||
      step.out[0].size(-1) < cpu::panel_width<float>()) {
    return {};
  }
  const std::int64_t rows = x.numel() / x.size(-1);
  return rows < fewest_rows ? Tensor() : viewed_as(x, {rows, x.size(-1)});
}

}  // namespace

void pack_weights(Graph& graph) {
  const Buffers constants = find_constants(graph);
  std::vector<Step> steps;
  for (Step& step : graph.steps) {
    const bool is_linear = step.is_built_in("linear");
    const bool has_constant_weight = (is_linear || step.is_built_in("matmul")) &&
                                     constants.contains(buffer_of(step.in[1])) &&
                                     !constants.contains(buffer_of(step.out[0]));
    if (const Tensor rows = has_constant_weight ? rows_for_packing(step) : Tensor();
        rows.defined()) {
      Spec matrix = step.in[1].spec();
      if (is_linear) {
        std::swap(matrix.shape[0], matrix.shape[1]);
        std::swap(matrix.strides[0], matrix.strides[1]);
      }
      const auto pack = std::make_shared<PackWeight>();
      const Tensor panels = placeholder(pack->outputs({matrix})[0]);
      steps.push_back({pack,
                       {tensor_on(impl_of(step.in[1]).storage, matrix)},
                       {panels},
                       step.caller,
                       {"pack"}});
      step.op = std::make_shared<PackedProduct>(step.out[0].shape());
      step.in = {rows, panels, is_linear ? step.in[2] : Tensor()};
    }
    steps.push_back(std::move(step));
  }
  graph.steps = std::move(steps);
}

}  // namespace weft::plan
