#include "plan/passes/rewriting.h"

#include <algorithm>

#include <weft/autocast.h>
#include <weft/grad_mode.h>

#include "core/fail.h"
#include "ops/pure_op.h"
#include "plan/passes/relocation.h"
#include "plan/tracer.h"

namespace weft::plan {
namespace {

/// Like `clone`, but the copy has the given strides instead of contiguous ones.
class CopyToLayout final : public PureOp {
 public:
  explicit CopyToLayout(Spec layout) : layout_(std::move(layout)) {}

  std::string_view name() const override { return "copy"; }
  Specs outputs(const Specs& /*in*/) const override { return {layout_}; }
  std::optional<KnownOp> known_as(const Specs& /*in*/) const override {
    return KnownOp{KnownOp::Kind::copy};
  }
  bool portable(const Tensors& in, const Tensors& out) const override {
    out[0].copy_(in[0]);
    return true;
  }

 private:
  Spec layout_;
};

bool has_same_bytes(const Tensor& a, const Tensor& b) {
  return buffer_of(a)->bytes == buffer_of(b)->bytes && a.storage_offset() == 0 &&
         has_same_layout(a.spec(), b.spec());
}

/// Makes the step that gives `result` write to the buffer of `output` instead, and returns that
/// step. Null if there is none, or if the layouts differ.
Step* redirect(Fragment& fragment, const Tensor& result, const Tensor& output) {
  const Buffer from = buffer_of(result);
  const auto source = std::ranges::find_if(fragment.steps, [&](const Step& step) {
    return std::ranges::find(step.out, from, buffer_of) != step.out.end();
  });
  const bool is_shared = std::ranges::count(fragment.results, from, buffer_of) > 1;
  if (source == fragment.steps.end() || is_shared || !has_same_bytes(result, output)) {
    return nullptr;
  }
  for (Step& step : fragment.steps) {
    for (Tensors* operands : {&step.in, &step.out}) {
      for (Tensor& operand : *operands) {
        if (buffer_of(operand) != from) continue;
        operand = tensor_on(impl_of(output).storage, operand.spec());
      }
    }
  }
  return &*source;
}

}  // namespace

Positions constant_inputs(const Step& step, const Buffers& constants) {
  Positions positions;
  // `Positions` has one bit for all positions from 63 on, so those are never marked as constant.
  constexpr std::size_t separate_positions = 63;
  for (std::size_t i = 0; i < std::min(step.in.size(), separate_positions); ++i) {
    if (!step.in[i].defined() || constants.contains(buffer_of(step.in[i]))) positions.add(i);
  }
  return positions;
}

Fragment trace_fragment(const Tensors& in, const std::string& caller,
                        const std::function<Tensors()>& compute) {
  Tracer tracer;
  for (const Tensor& input : in) tracer.add_input(input);
  const OpScope scope(caller);
  const Recording recording(tracer);
  const NoGrad no_grad;
  const Autocast as_traced({});
  Fragment fragment;
  for (const Tensor& result : compute()) fragment.results.push_back(tracer.to_operand(result));
  fragment.steps = tracer.take_steps();
  return fragment;
}

void require_same_results(const Step& traced, const Tensors& results, const Tensors& out) {
  const OpScope scope(traced.caller);
  if (results.size() != out.size()) {
    fail(ErrorKind::shape, "another form of {} gave {} outputs, but its rule says {}",
         traced.op->name(), results.size(), out.size());
  }
  for (std::size_t i = 0; i < out.size(); ++i) {
    const Spec given = results[i].defined() ? results[i].spec().contiguous() : Spec();
    if (given != out[i].spec().contiguous()) {
      fail(ErrorKind::shape, "another form of {} gave {}, but its rule says {}", traced.op->name(),
           given, out[i].spec());
    }
  }
}

std::vector<Step> replacement_steps(const Step& traced, Fragment fragment, const Tensors& out) {
  require_same_results(traced, fragment.results, out);
  for (std::size_t i = 0; i < out.size(); ++i) {
    const Tensor& result = fragment.results[i];
    Step* source = redirect(fragment, result, out[i]);
    if (!source) fragment.steps.push_back(copy_step(result, out[i], traced.caller));
    if (source && i == 0) source->parts = traced.parts;
  }
  return std::move(fragment.steps);
}

void splice_steps(Graph& graph, std::map<int, std::vector<Step>>& replacements) {
  std::vector<Step> steps;
  steps.reserve(graph.steps.size());
  for (int position = 0; position < std::ssize(graph.steps); ++position) {
    if (const auto found = replacements.find(position); found != replacements.end()) {
      std::ranges::move(found->second, std::back_inserter(steps));
    } else if (graph.steps[position].op) {
      steps.push_back(std::move(graph.steps[position]));
    }
  }
  graph.steps = std::move(steps);
}

Step copy_step(const Tensor& from, const Tensor& to, const std::string& caller) {
  return {std::make_shared<CopyToLayout>(to.spec()), {from}, {to}, caller, {"copy"}};
}

}  // namespace weft::plan
