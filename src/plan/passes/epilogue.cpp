// Bias, activation and residual in the store of a product or a norm. The CPU applies them to each
// block while it is in the cache, and a GPU to each sum of a product while it is in a register.

#include <algorithm>

#include "dispatch/execute.h"
#include "ops/product.h"
#include "plan/passes/fused_map.h"
#include "plan/passes/passes.h"

namespace weft::plan {
namespace {

std::vector<bool> which_are_tensors(const Tensors& in) {
  std::vector<bool> flags;
  for (const Tensor& input : in) flags.push_back(input.defined());
  return flags;
}

/// Takes the producer's inputs and then the map's. The map's first is the producer's first result,
/// and is left out.
class WithEpilogue final : public BuiltIn {
 public:
  WithEpilogue(const Step& producer, const Step& map)
      : producer_(std::static_pointer_cast<const Producer>(producer.op)),
        map_(std::static_pointer_cast<const FusedMap>(map.op)),
        on_gpu_(map_->program().function(), which_are_tensors(map.in)) {
    for (const Tensor& result : producer.out) results_.push_back(result.spec());
  }

  std::string_view name() const override { return producer_->name(); }
  Specs outputs(const Specs& /*in*/) const override { return results_; }
  Traits traits() const override { return producer_->traits(); }

  bool cpu(const Tensors& in, const Tensors& out) const override {
    const Tensors own = producer_inputs(in);
    const Tensors arguments = map_inputs(in, out[0]);
    const cpu::Epilogue epilogue(map_->program().loop(), arguments, map_->numbers(), out[0]);
    if (!producer_->produce(own, out, &epilogue)) execute(*producer_, own, out);
    epilogue.finish();
    return true;
  }

  bool portable(const Tensors& in, const Tensors& out) const override {
    const Tensors arguments = map_inputs(in, out[0]);
    portable::EpilogueCall call{&on_gpu_};
    for (std::size_t i = 1; i < arguments.size(); ++i) {
      call.arguments.push_back(arguments[i].defined() ? arguments[i].expand(results_[0].shape)
                                                      : tile::Argument(map_->numbers()[i]));
    }
    dynamic_cast<const Product&>(*producer_).multiply_portably(producer_inputs(in), out[0], call);
    if (!call.is_done) map_->program().kernels().run(arguments, map_->numbers(), {});
    return true;
  }

 private:
  std::size_t split(const Tensors& in) const { return in.size() + 1 - map_->numbers().size(); }
  Tensors producer_inputs(const Tensors& in) const { return std::span(in.data(), split(in)); }
  Tensors map_inputs(const Tensors& in, const Tensor& result) const {
    Tensors list = {result};
    list.append(std::span(in.data(), in.size()).subspan(split(in)));
    return list;
  }

  std::shared_ptr<const Producer> producer_;
  std::shared_ptr<const FusedMap> map_;
  portable::Epilogue on_gpu_;
  Specs results_;
};

bool takes_epilogue(const Step& producer, const Step& map) {
  if (map.out[0].device().is_cpu()) return dynamic_cast<const Producer*>(producer.op.get());
  return dynamic_cast<const Product*>(producer.op.get()) && may_stay_unstored(producer, map);
}

/// Nothing if `map` reads the producer's first result in any other way than as it lies.
std::optional<Step> joined(const Step& producer, const Step& map) {
  const Tensor& result = producer.out[0];
  if (!takes_epilogue(producer, map) || result.spec() != map.out[0].spec()) return {};
  FormulaWriter writer;
  writer.add_input(result);
  writer.add(map);
  const Step reordered = writer.finish(map.out);
  if (std::ranges::count(reordered.in, buffer_of(result), buffer_of) > 1) return {};

  Step step = producer;
  step.op = std::make_shared<WithEpilogue>(producer, reordered);
  step.in.append(std::span(reordered.in.data(), reordered.in.size()).subspan(1));
  step.out[0] = map.out[0];
  step.parts.insert(step.parts.end(), map.parts.begin(), map.parts.end());
  return step;
}

/// Whether all that `map` reads beside `result` is already the same before the step at `position`.
bool may_move_up(const Step& map, const Tensor& result, int position, int last_write,
                 const Usage& usage) {
  return std::ranges::all_of(map.in, [&](const Tensor& input) {
    if (!input.defined() || buffer_of(input) == buffer_of(result)) return true;
    const int source = usage.source(buffer_of(input));
    const bool is_unwritten = source >= 0 && !usage.is_written(buffer_of(input));
    return source < position && (is_unwritten || last_write < position);
  });
}

}  // namespace

void fuse_epilogues(Graph& graph) {
  const Usage usage(graph);
  int last_write = -1;
  for (int position = 0; position < std::ssize(graph.steps); ++position) {
    Step& map = graph.steps[position];
    if (!map.written().empty()) last_write = position;
    if (map.out.size() != 1 || map.out[0].numel() == 0 || !formula_of(map)) continue;
    for (const Tensor& input : map.in) {
      const int source = usage.sole_source(input);
      if (source < 0) continue;
      Step& producer = graph.steps[source];
      if (buffer_of(producer.out[0]) != buffer_of(input)) continue;
      // The producer may not pass a write, nor a step that may need its other results.
      const bool moves_down = source > last_write && producer.out.size() == 1;
      if (!moves_down && !may_move_up(map, input, source, last_write, usage)) continue;
      std::optional<Step> step = joined(producer, map);
      if (!step) continue;
      (moves_down ? producer : map).op = nullptr;
      (moves_down ? map : producer) = std::move(*step);
      break;
    }
  }
  remove_emptied(graph);
}

}  // namespace weft::plan
