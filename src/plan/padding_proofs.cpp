#include "plan/padding_proofs.h"

#include <algorithm>

#include "plan/arguments.h"
#include "plan/independence.h"

namespace weft::plan {
namespace {

/// The cache of verdicts is emptied when it reaches this size.
constexpr std::size_t most_verdicts = 1024;

/// Placeholders for the unpadded inputs. Padding makes an input contiguous, so those that are
/// padded in `longer` are made contiguous here too, and the two traces differ only in sizes.
Tensors comparable_placeholders(const Tensors& inputs, const Tensors& longer) {
  Tensors made = inputs;
  for (std::size_t i = 0; i < made.size(); ++i) {
    if (!made[i].defined() || made[i].shape() == longer[i].shape()) continue;
    made[i] = placeholder(made[i].spec().contiguous());
    impl_of(made[i]).requires_grad = longer[i].requires_grad();
  }
  return Arguments(made).placeholders();
}

/// Traces `function`, but returns nothing if a result is tracked, which rules padding out. A
/// weight's gradient sums over the padding too, where a zero gradient times an infinity would make
/// it NaN.
std::optional<Graph> trace_untracked(Tracer& tracer, const Function& function,
                                     const Tensors& inputs) {
  Graph graph;
  for (const Tensor& input : inputs) {
    tracer.add_input(input);
    graph.inputs.push_back(operand_for(input));
  }
  const Recording recording(tracer);
  for (const Tensor& output : function(inputs)) {
    if (is_tracked(output)) return {};
    graph.outputs.push_back(tracer.to_operand(output));
  }
  graph.steps = tracer.take_steps();
  return graph;
}

bool prove(Tracer& tracer, const Function& function, const Padded& exact) {
  const Tensors longer = exact.fully_padded_placeholders();
  bool is_harmless = false;
  // After an error there is no padding. Either the function does not take the padded size, or
  // making the plan for the exact size meets the error again.
  lasting_failure_of([&] {
    const std::optional<Graph> exact_graph =
        trace_untracked(tracer, function, comparable_placeholders(exact.inputs(), longer));
    if (!exact_graph) return;
    Tracer second;
    const std::optional<Graph> padded_graph =
        trace_untracked(second, function, Arguments(longer).placeholders());
    is_harmless =
        padded_graph && padding_is_harmless(*padded_graph, *exact_graph, exact.unfilled_trims());
  });
  return is_harmless;
}

}  // namespace

bool PaddingProofs::allows(const std::string& prefix, const Function& function,
                           const Padded& exact) {
  const std::string key = prefix + Arguments(exact.inputs()).key();
  std::shared_ptr<const Verdict> verdict;
  {
    const std::lock_guard lock(mutex_);
    if (const auto found = verdicts_.find(key); found != verdicts_.end()) verdict = found->second;
  }
  if (verdict && verdict->guards.hold()) return verdict->is_harmless;

  Tracer tracer;
  const bool is_harmless = prove(tracer, function, exact);
  verdict = std::make_shared<Verdict>(Verdict{is_harmless, tracer.guards()});
  decltype(verdicts_) forgotten;  // They are destroyed outside the lock.
  const std::lock_guard lock(mutex_);
  if (verdicts_.size() >= most_verdicts) forgotten.swap(verdicts_);
  verdicts_[key].swap(verdict);
  return is_harmless;
}

template <class Test>
void PaddingProofs::drop_if(const Test& test) {
  decltype(verdicts_) dropped;  // They are destroyed outside the lock.
  const std::lock_guard lock(mutex_);
  for (auto next = verdicts_.begin(); next != verdicts_.end();) {
    const auto entry = next++;
    if (test(entry->first, *entry->second)) dropped.insert(verdicts_.extract(entry));
  }
}

void PaddingProofs::clear(std::string_view prefix) {
  drop_if([&](const std::string& key, const Verdict&) { return key.starts_with(prefix); });
}

void PaddingProofs::drop_dead() {
  drop_if([](const std::string&, const Verdict& each) { return each.guards.is_dead(); });
}

}  // namespace weft::plan
