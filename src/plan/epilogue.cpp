// Bias, activation and residual in the store of a product. The CPU applies them to each block while
// it is in the cache, and a GPU to each sum while it is in a register.

#include <algorithm>

#include "ops/product.h"
#include "plan/fused_map.h"
#include "plan/passes.h"

namespace weft::plan {
namespace {

std::vector<bool> which_are_tensors(const Tensors& in) {
  std::vector<bool> flags;
  for (const Tensor& input : in) flags.push_back(input.defined());
  return flags;
}

/// Takes the product's inputs and then the map's. The map's first is the product's result, and is
/// left out.
class ProductWithEpilogue final : public BuiltIn {
 public:
  ProductWithEpilogue(std::shared_ptr<const Product> product, const Step& map)
      : product_(std::move(product)),
        map_(std::static_pointer_cast<const FusedMap>(map.op)),
        on_gpu_(map_->program().function(), which_are_tensors(map.in)),
        result_(map.out[0].spec()) {}

  std::string_view name() const override { return product_->name(); }
  Specs outputs(const Specs& /*in*/) const override { return {result_}; }
  Traits traits() const override { return product_->traits(); }

  bool cpu(const Tensors& in, const Tensors& out) const override {
    const Tensors arguments = map_inputs(in, out[0]);
    const cpu::Epilogue epilogue(map_->program().loop(), arguments, map_->numbers(), out[0]);
    product_->multiply(product_inputs(in), out[0], &epilogue);
    epilogue.finish();
    return true;
  }

  bool portable(const Tensors& in, const Tensors& out) const override {
    const Tensors arguments = map_inputs(in, out[0]);
    portable::EpilogueCall call{&on_gpu_};
    for (std::size_t i = 1; i < arguments.size(); ++i) {
      call.arguments.push_back(arguments[i].defined() ? arguments[i].expand(result_.shape)
                                                      : tile::Argument(map_->numbers()[i]));
    }
    product_->multiply_portably(product_inputs(in), out[0], call);
    if (!call.is_done) map_->program().kernels().run(arguments, map_->numbers(), {});
    return true;
  }

 private:
  std::size_t split(const Tensors& in) const { return in.size() + 1 - map_->numbers().size(); }
  Tensors product_inputs(const Tensors& in) const { return std::span(in.data(), split(in)); }
  Tensors map_inputs(const Tensors& in, const Tensor& result) const {
    Tensors list = {result};
    list.append(std::span(in.data(), in.size()).subspan(split(in)));
    return list;
  }

  std::shared_ptr<const Product> product_;
  std::shared_ptr<const FusedMap> map_;
  portable::Epilogue on_gpu_;
  Spec result_;
};

/// Nothing if `map` reads the product's result in any other way than as it lies.
std::optional<Step> joined(const Step& product, const Step& map) {
  auto op = std::dynamic_pointer_cast<const Product>(product.op);
  const Tensor& result = product.out[0];
  if (!op || result.spec() != map.out[0].spec()) return {};
  if (!result.device().is_cpu() && !may_stay_unstored(product, map)) return {};
  FormulaWriter writer;
  writer.add_input(result);
  writer.add(map);
  const Step reordered = writer.finish(map.out);
  if (std::ranges::count(reordered.in, buffer_of(result), buffer_of) > 1) return {};

  Step step = product;
  step.op = std::make_shared<ProductWithEpilogue>(std::move(op), reordered);
  step.in.append(std::span(reordered.in.data(), reordered.in.size()).subspan(1));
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
    if (map.out.size() != 1 || map.out[0].numel() == 0 || !formula_of(map)) continue;
    for (const Tensor& input : map.in) {
      const int source = usage.sole_source(input);
      if (source <= last_write) continue;
      std::optional<Step> step = joined(graph.steps[source], map);
      if (!step) continue;
      graph.steps[source].op = nullptr;
      map = std::move(*step);
      break;
    }
  }
  remove_emptied(graph);
}

}  // namespace weft::plan
