// Epilogue fusion: an elementwise step (the "map": a bias, an activation, a residual) runs inside
// the matmul, convolution or norm that produces its input. The CPU applies it to each block while
// that is in the cache, and a GPU to each accumulator while it is in a register.

#include <algorithm>
#include <map>

#include "core/fail.h"
#include "dispatch/execute.h"
#include "ops/epilogue.h"
#include "plan/passes/fused_map.h"
#include "plan/passes/passes.h"

namespace weft::plan {
namespace {

/// What the steps with equal epilogues share, so that it is compiled only once.
struct SharedEpilogues {
  std::shared_ptr<const portable::FusedKernels> kernels_for(const FusedMap& map,
                                                            const Tensors& in) {
    std::vector<bool> is_tensor;
    for (const Tensor& input : in) is_tensor.push_back(input.defined());
    auto& found = kernels[{&map.program(), is_tensor}];
    if (!found)
      found = std::make_shared<portable::FusedKernels>(map.program().function(), is_tensor);
    return found;
  }

  std::map<std::pair<const MapProgram*, std::vector<bool>>,
           std::shared_ptr<const portable::FusedKernels>>
      kernels;
};

/// A producer fused with its epilogue. It takes the producer's inputs and then the map's, without
/// the map's first input, which is the producer's first result.
class WithEpilogue final : public Op {
 public:
  /// With `in_kernel`, the epilogue may be compiled into the producer's tile kernel, where it gets
  /// values that have not been rounded to their dtype.
  WithEpilogue(const Step& producer, std::shared_ptr<const FusedMap> map,
               std::shared_ptr<const portable::FusedKernels> kernels, bool in_kernel)
      : producer_(producer.op),
        own_input_count_(producer.in.size()),
        results_(specs_of(producer.out)),
        own_dtype_(results_[0].dtype),
        map_(std::move(map)),
        fused_kernels_(std::move(kernels)),
        on_cpu_(producer_->traits().cpu_epilogue),
        in_kernel_(in_kernel) {
    results_[0] = map_->outputs({})[0];
    traits_.sliced_output = producer_->traits().sliced_output;
    const Positions contiguous = producer_->traits().contiguous;
    for (std::size_t i = 0; i < own_input_count_; ++i) {
      if (contiguous.contains(i)) traits_.contiguous.add(i);
    }
  }

  std::string_view name() const override { return producer_->name(); }
  Specs outputs(const Specs& /*in*/) const override { return results_; }
  Traits traits() const override { return traits_; }

  bool cpu(const Tensors& in, const Tensors& out) const override {
    const Tensors own = producer_inputs(in);
    const Tensors results = producer_results(out);
    const Tensors arguments = map_inputs(in, results[0]);
    const cpu::Epilogue blocks(map_->program().loop(), arguments, map_->numbers(), out[0]);
    EpilogueAccess::State state{.on_cpu = &blocks, .element_count = out[0].numel()};
    const bool is_done =
        on_cpu_ ? producer_->cpu_with_epilogue(own, results, EpilogueAccess::wrap(state))
                : producer_->cpu(own, results);
    if (!is_done) return false;
    if (state.applied != 0 && state.applied != state.element_count) {
      fail(ErrorKind::argument, "{} applied its epilogue to {} elements, but its output has {}",
           name(), state.applied.load(), state.element_count);
    }
    blocks.finish();
    return true;
  }

  bool portable(const Tensors& in, const Tensors& out) const override {
    const Tensors own = producer_inputs(in);
    const Tensors results = producer_results(out);
    const Tensors arguments = map_inputs(in, results[0]);
    portable::EpilogueCall call{fused_kernels_.get()};
    for (std::size_t i = 1; i < arguments.size(); ++i) {
      call.arguments.push_back(arguments[i].defined() ? arguments[i].expand(results_[0].shape)
                                                      : tile::Argument(map_->numbers()[i]));
    }
    EpilogueAccess::State state{.in_kernel = &call};
    if (!in_kernel_ || !producer_->portable_with_epilogue(own, out, EpilogueAccess::wrap(state))) {
      execute(*producer_, own, results);
    }
    if (call.is_done) return true;
    if (out[0].device().is_cpu()) return map_->cpu(arguments, {out[0]});
    return map_->portable(arguments, {});
  }

 private:
  using EpilogueAccess = detail::EpilogueAccess;

  Tensors producer_inputs(const Tensors& in) const {
    return std::span(in.data(), own_input_count_);
  }
  /// `out`, in the producer's own dtype.
  Tensors producer_results(Tensors out) const {
    Spec spec = out[0].spec();
    if (std::exchange(spec.dtype, own_dtype_) != own_dtype_)
      out[0] = tensor_on(impl_of(out[0]).storage, spec);
    return out;
  }

  Tensors map_inputs(const Tensors& in, const Tensor& result) const {
    Tensors list = {result};
    list.append(std::span(in.data(), in.size()).subspan(own_input_count_));
    return list;
  }

  std::shared_ptr<const Op> producer_;
  std::size_t own_input_count_;
  Specs results_;
  DType own_dtype_;
  std::shared_ptr<const FusedMap> map_;
  std::shared_ptr<const portable::FusedKernels> fused_kernels_;  // They refer to `map_`.
  bool on_cpu_;
  bool in_kernel_;
  Traits traits_ = {.pure = true};
};

/// Nothing if `producer` takes no epilogue, or if `map` reads its first result in another layout.
std::optional<Step> with_epilogue(const Step& producer, const Step& map, SharedEpilogues& shared) {
  const Tensor& result = producer.out[0];
  // On the CPU, integer sums may become floats in their own memory.
  Spec finished = result.spec();
  const bool converts = finished.dtype == DType::i32 && map.out[0].dtype() == DType::f32;
  if (converts) finished.dtype = DType::f32;
  // Producers name their blocks by positions in row-major order.
  if (!producer.is_pure() || !result.is_contiguous() || finished != map.out[0].spec()) return {};
  const Traits traits = producer.op->traits();
  const bool in_kernel = traits.portable_epilogue && !converts && may_skip_narrowing(producer, map);
  if (!in_kernel && !(traits.cpu_epilogue && result.device().is_cpu())) return {};
  FormulaWriter writer;
  writer.add_input(result);
  writer.add(map);
  const Tensors& map_in = writer.inputs();
  if (std::ranges::count(map_in, buffer_of(result), buffer_of) > 1) return {};

  const std::shared_ptr<const FusedMap> op = writer.make_op(map.out);
  Step step = producer;
  step.op =
      std::make_shared<WithEpilogue>(producer, op, shared.kernels_for(*op, map_in), in_kernel);
  step.in.append(std::span(map_in.data(), map_in.size()).subspan(1));
  step.out[0] = map.out[0];
  step.parts.insert(step.parts.end(), map.parts.begin(), map.parts.end());
  return step;
}

/// Whether `map` may be hoisted to its producer at `position`. Its inputs other than `result` must
/// exist by then, and no step in between may write them.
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
  SharedEpilogues shared;
  int last_write = -1;
  for (int position = 0; position < std::ssize(graph.steps); ++position) {
    Step& map = graph.steps[position];
    if (!map.written().empty()) last_write = position;
    if (map.out.size() != 1 || map.out[0].numel() == 0 || !formula_of(map)) continue;
    for (const Tensor& input : map.in) {
      const int source = usage.sole_producer(input);
      if (source < 0) continue;
      Step& producer = graph.steps[source];
      // A step without an op was a map, and has been hoisted into its own producer.
      if (!producer.op || buffer_of(producer.out[0]) != buffer_of(input)) continue;
      // The fused step takes the map's place if the producer can sink that far: not past a write,
      // and not if it has other results, which a step in between may need. Otherwise hoist the map.
      const bool moves_down = source > last_write && producer.out.size() == 1;
      if (!moves_down && !may_move_up(map, input, source, last_write, usage)) continue;
      std::optional<Step> step = with_epilogue(producer, map, shared);
      if (!step) continue;
      (moves_down ? producer : map).op = nullptr;
      (moves_down ? map : producer) = std::move(*step);
      break;
    }
  }
  erase_deleted_steps(graph);
}

}  // namespace weft::plan
