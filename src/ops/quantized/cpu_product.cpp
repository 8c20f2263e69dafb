// The forward products on the CPU: through the integer kernels for the formats that have those, and
// otherwise in floats.

#include "ops/quantized/cpu_product.h"

#include <algorithm>
#include <numeric>

#include "core/tensor_impl.h"
#include "cpu/copy/copy.h"
#include "cpu/matmul/pack.h"
#include "cpu/matmul/work_grid.h"
#include "cpu/quantized/product.h"
#include "cpu/scratch.h"
#include "ops/quantized/format.h"
#include "ops/quantized/pending_weight.h"

namespace weft {
namespace {

bool has_integer_kernels(const QuantizedTensor& weight) {
  return definition_of(weight.format()).layout && weight.size(-1) > 0;
}

/// `x` as the integer kernels take it: f32, with contiguous rows.
Tensor float_rows(const Tensor& x) {
  const Tensor floats = x.to(DType::f32);
  return floats.stride(1) == 1 ? floats : floats.contiguous();
}

/// The product with one of the weight's matrices.
cpu::QuantizedProduct integer_product(const QuantizedTensor& weight, std::int64_t matrix,
                                      cpu::Matrix<const float> x, std::int64_t tokens, float* y) {
  const Tensor& data = weight.data();
  return {.layout = definition_of(weight.format()).layout.value(),
          .weight = static_cast<const std::byte*>(address_of(data)) + matrix * data.stride(0),
          .is_interleaved = weight.is_interleaved(),
          .tokens = tokens,
          .outputs = weight.size(-2),
          .depth = weight.size(-1),
          .x = x.data,
          .x_stride = x.row_stride,
          .bias = nullptr,
          .y = y};
}

/// Multiplies by one slab of rows after the other, each read from the file into a buffer that fits
/// the last level of the cache.
void multiply_from_file(const Tensor& x, const LinearPart& part, const PendingWeight& weight) {
  constexpr std::int64_t slab_bytes = 1 << 21;
  // The GEMM would add in another order for fewer than half as many.
  constexpr std::int64_t least_slab_rows = 256;
  const std::int64_t outputs = part.weight.size(0);
  const std::int64_t fitting_rows = slab_bytes / weight.slice_bytes() * weight.rows_in_slice();
  const cpu::Split slabs = cpu::Split::at_most(
      outputs, cpu::panel_rows, round_up(std::max(fitting_rows, least_slab_rows), cpu::panel_rows));
  const Tensor result = part.result.view({x.size(0), outputs});
  for (std::int64_t i = 0; i < slabs.parts; ++i) {
    const auto [first, count] = slabs[i];
    const Tensor bias = part.bias.defined() ? part.bias.narrow(0, first, count) : Tensor();
    const Tensor columns = allocate_tensor(Spec(x.dtype(), {x.size(0), count}));
    const LinearPart slab = {weight.rows(first, count), bias, columns, outputs};
    linear_on_cpu(x, {&slab, 1}, nullptr);
    cpu::copy(result.narrow(1, first, count), columns);
  }
}

}  // namespace

std::vector<std::int64_t> ExpertPairs::sorted_by_expert() const {
  std::vector<std::int64_t> order(experts.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](std::int64_t pair) { return std::pair(experts[pair], pair); });
  return order;
}

void linear_on_cpu(const Tensor& x, std::span<const LinearPart> parts,
                   const cpu::Epilogue* epilogue) {
  const bool is_narrow = x.dtype() != DType::f32;
  Tensor rows;
  std::vector<cpu::QuantizedProduct> products;
  std::vector<std::pair<Tensor, Tensor>> to_narrow;
  products.reserve(parts.size());
  for (const LinearPart& part : parts) {
    if (const PendingWeight pending(part.weight); pending) {
      multiply_from_file(x, part, pending);
      continue;
    }
    const cpu::Epilogue* own_epilogue = &part == parts.data() ? epilogue : nullptr;
    if (!has_integer_kernels(part.weight)) {
      multiply_in_floats(x, part, true, own_epilogue);
      continue;
    }
    if (!rows.defined()) rows = float_rows(x);
    const Tensor y =
        is_narrow ? allocate_tensor(Spec(DType::f32, part.result.shape())) : part.result;
    if (is_narrow) to_narrow.emplace_back(part.result, y);
    products.push_back(integer_product(
        part.weight, 0, {static_cast<const float*>(address_of(rows)), rows.stride(0)}, rows.size(0),
        static_cast<float*>(address_of(y))));
    if (part.bias.defined()) products.back().bias = part.bias.data<const float>();
    if (!is_narrow) products.back().epilogue = own_epilogue;
  }
  cpu::multiply_quantized(products);
  for (const auto& [result, y] : to_narrow) result.copy_(y.to(result.dtype()));
}

// Each expert's rows are gathered, so that its matrix is read once. All experts share one loop.
void expert_linear_on_cpu(const Tensor& x, const QuantizedTensor& weight, const ExpertPairs& pairs,
                          const Tensor& result) {
  if (!has_integer_kernels(weight) || result.numel() == 0) {
    return multiply_experts_in_floats(x, weight, pairs, result, true);
  }
  const Tensor floats = float_rows(x);
  const std::int64_t depth = x.size(1);
  const std::int64_t width = result.size(-1);
  const std::vector<std::int64_t> order = pairs.sorted_by_expert();
  const std::int64_t count = std::ssize(order);
  const auto row_of = [&](std::int64_t place) {
    return static_cast<const float*>(address_of(floats)) +
           order[place] / pairs.per_row * floats.stride(0);
  };
  const cpu::Scratch<float> gathered(count * depth);
  const cpu::Scratch<float> sums(count * width);
  std::vector<cpu::QuantizedProduct> products;
  for (std::int64_t first = 0, end = 0; first < count; first = end) {
    const std::int64_t expert = pairs.experts[order[first]];
    while (end < count && pairs.experts[order[end]] == expert) ++end;
    // A lone row stays in place, so that the experts of one token round it only once.
    const float* rows = end - first == 1 ? row_of(first) : &gathered[first * depth];
    for (std::int64_t i = first; i < end && end - first > 1; ++i) {
      std::copy_n(row_of(i), depth, &gathered[i * depth]);
    }
    products.push_back(
        integer_product(weight, expert, {rows, depth}, end - first, &sums[first * width]));
  }
  cpu::multiply_quantized(products);
  for (std::int64_t i = 0; i < count; ++i) {
    cpu::store_matrix<float>({&sums[i * width], width}, 1, width, address_of(result),
                             result.dtype(), order[i] * width, width);
  }
}

}  // namespace weft
