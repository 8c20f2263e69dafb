// Matrix products whose right operand has been put in the micro-kernel's order ahead.

#include <weft/threads.h>

#include "core/arithmetic.h"
#include "cpu/gemm.h"
#include "cpu/micro_kernel.h"
#include "cpu/pack.h"
#include "ops/broadcast.h"
#include "ops/matrices.h"
#include "ops/product.h"
#include "plan/passes.h"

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
    const cpu::AnyMatrix matrix = matrices_of(in[0], in[0].shape()).first;
    const std::int64_t depth = in[0].size(0);
    const std::int64_t width = out[0].size(2);
    auto* panels = static_cast<float*>(out[0].data_ptr());
    parallel_for(out[0].size(0), 1, [&](std::int64_t begin, std::int64_t end) {
      const std::int64_t first = begin * width;
      cpu::pack_panels(matrix.from(0, first), depth, std::min(end * width, in[0].size(1)) - first,
                       panels + first * depth);
    });
    return true;
  }
};

/// Takes x, the panels and a bias, which may be absent.
class PackedProduct final : public Product {
 public:
  explicit PackedProduct(std::int64_t columns) : columns_(columns) {}

  std::string_view name() const override { return "packed_product"; }
  Specs outputs(const Specs& in) const override {
    return {Spec(DType::f32, with_axes(leading_axes(in[0].shape, 1), {columns_}))};
  }
  Traits traits() const override { return {.contiguous = {2}}; }
  OpParameters parameters() const override { return {{"columns", Scalar(columns_)}}; }

  void multiply(const Tensors& in, const Tensor& out,
                const cpu::Epilogue* epilogue) const override {
    const Tensor& x = in[0];
    const Shape batch = leading_axes(x.shape(), 2);
    const Tensor& panels = in[1];
    Spec as_matrix(DType::f32, {x.size(-1), columns_});
    as_matrix.offset = panels.spec().offset;
    cpu::gemm({.batch = batch,
               .rows = x.size(-2),
               .columns = columns_,
               .depth = x.size(-1),
               .a = matrices_of(x, x.shape()),
               .b = matrices_of(tensor_on(impl_of(panels).storage, as_matrix),
                                with_axes(batch, {x.size(-1), columns_})),
               .bias = in[2].defined() ? in[2].data_ptr() : nullptr,
               .c = out.data_ptr(),
               .b_is_packed = true,
               .epilogue = epilogue});
  }

 private:
  std::int64_t columns_;
};

bool gains_from_packing(const Step& step) {
  const Tensor& x = step.in[0];
  const Tensor& weight = step.in[1];
  return x.device().is_cpu() && x.dtype() == DType::f32 && x.dim() >= 2 && weight.dim() == 2 &&
         weight.numel() > 0 && x.size(-2) >= fewest_rows &&
         step.out[0].size(-1) >= cpu::panel_width<float>();
}

}  // namespace

void pack_weights(Graph& graph) {
  const Buffers constants = find_constants(graph);
  std::vector<Step> steps;
  for (Step& step : graph.steps) {
    const bool is_linear = step.is_built_in("linear");
    if ((is_linear || step.is_built_in("matmul")) && constants.contains(buffer_of(step.in[1])) &&
        !constants.contains(buffer_of(step.out[0])) && gains_from_packing(step)) {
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
      step.op = std::make_shared<PackedProduct>(matrix.size(1));
      step.in = {step.in[0], panels, is_linear ? step.in[2] : Tensor()};
    }
    steps.push_back(std::move(step));
  }
  graph.steps = std::move(steps);
}

}  // namespace weft::plan
