// Bias, activation and residual, applied to each block of a product while it is in the cache.

#include <algorithm>

#include "ops/product.h"
#include "plan/fused_map.h"
#include "plan/passes.h"

namespace weft::plan {
namespace {

/// Takes the product's inputs and then the formula's. The product's result is absent among those.
class ProductWithEpilogue final : public BuiltIn {
 public:
  ProductWithEpilogue(std::shared_ptr<const Product> product, const Formula& formula,
                      std::vector<std::size_t> result_positions, Spec result)
      : product_(std::move(product)),
        loop_(formula.function),
        numbers_(formula.numbers),
        result_positions_(std::move(result_positions)),
        result_(std::move(result)) {}

  std::string_view name() const override { return product_->name(); }
  Specs outputs(const Specs& /*in*/) const override { return {result_}; }
  Traits traits() const override { return product_->traits(); }

  bool cpu(const Tensors& in, const Tensors& out) const override {
    const std::span<const Tensor> all(in.data(), in.size());
    Tensors arguments = all.last(numbers_.size());
    for (const std::size_t position : result_positions_) arguments[position] = out[0];
    const cpu::Epilogue epilogue(loop_, arguments, numbers_, out[0]);
    product_->multiply(all.first(in.size() - numbers_.size()), out[0], &epilogue);
    epilogue.finish();
    return true;
  }

 private:
  std::shared_ptr<const Product> product_;
  cpu::ElementLoop loop_;
  MapOp::Numbers numbers_;
  std::vector<std::size_t> result_positions_;
  Spec result_;
};

/// Nothing if `map` reads the product's result in any other way than as it lies.
std::optional<Step> joined(const Step& product, const Step& map, const Formula& formula) {
  auto op = std::dynamic_pointer_cast<const Product>(product.op);
  const Tensor& result = product.out[0];
  if (!op || result.spec() != map.out[0].spec()) return {};
  Step step = product;
  std::vector<std::size_t> positions;
  for (std::size_t i = 0; i < map.in.size(); ++i) {
    const bool is_result = buffer_of(map.in[i]) == buffer_of(result);
    if (is_result && !is_same_operand(map.in[i], result)) return {};
    if (is_result) positions.push_back(i);
    step.in.push_back(is_result ? Tensor() : map.in[i]);
  }
  step.op = std::make_shared<ProductWithEpilogue>(std::move(op), formula, positions, result.spec());
  step.out = map.out;
  step.parts.insert(step.parts.end(), map.parts.begin(), map.parts.end());
  return step;
}

}  // namespace

void fuse_epilogues(Graph& graph) {
  const Usage usage(graph);
  // The product moves down to the map, which it may not do past a write.
  int last_write = -1;
  for (int position = 0; position < std::ssize(graph.steps); ++position) {
    Step& map = graph.steps[position];
    if (!map.written().empty()) last_write = position;
    if (map.out.size() != 1 || !map.out[0].device().is_cpu() || map.out[0].numel() == 0) continue;
    const std::optional<Formula> formula = formula_of(map);
    if (!formula) continue;
    for (const Tensor& input : map.in) {
      const int source = usage.sole_source(input);
      if (source <= last_write) continue;
      std::optional<Step> step = joined(graph.steps[source], map, *formula);
      if (!step) continue;
      graph.steps[source].op = nullptr;
      map = std::move(*step);
      break;
    }
  }
  remove_emptied(graph);
}

}  // namespace weft::plan
