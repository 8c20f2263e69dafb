#include "run/program.h"

#include <algorithm>
#include <unordered_set>

#include <weft/cancellation.h>

#include "errors.h"

namespace weft::onnx {
namespace {

/// Nodes that become one piece.
struct NodeRun {
  std::vector<Node> nodes;
  bool is_driven = false;
  /// Whether a shape in it depends on the values of an input.
  bool reads_data = false;
  bool has_weights = false;
  int kernels = 0;
};

class Cutter {
 public:
  Cutter(Graph& graph, const ValueTable& values) : values_(values) {
    for (Node& node : graph.nodes) add(std::move(node));
    graph.nodes = {};
    for (const ValueId output : graph.outputs) wanted_.insert(output);
  }

  std::vector<NodeRun>& runs() { return runs_; }
  /// Whether a later piece, or the graph's caller, takes it.
  bool is_wanted(ValueId id) const { return wanted_.contains(id); }
  bool is_on_host(ValueId id) const {
    return id != no_value && values_[id].is_on_host &&
           (values_[id].is_constant || sources_.contains(id));
  }

 private:
  bool is_in_last_run(ValueId id) const {
    const auto source = sources_.find(id);
    return source != sources_.end() && source->second + 1 == runs_.size();
  }

  void add(Node node) {
    const bool runs_on_host = std::ranges::any_of(
        node.outputs, [&](ValueId id) { return id != no_value && values_[id].is_on_host; });
    const bool is_driven = node.facts.kind == OpKind::driven ||
                           (node.facts.kind == OpKind::data_shaped && !runs_on_host);
    bool reads_data = false;
    bool starts_run = runs_.empty() || is_driven || runs_.back().is_driven;
    for (std::size_t i = 0; i < node.own_input_count; ++i) {
      const ValueId id = node.inputs[i];
      if (id == no_value || !node.facts.reads.contains(i) || is_on_host(id)) continue;
      reads_data = true;
      starts_run = starts_run || is_in_last_run(id);
    }
    if (starts_run) runs_.emplace_back().is_driven = is_driven;
    NodeRun& run = runs_.back();
    run.reads_data = run.reads_data || reads_data;
    run.kernels += runs_on_host ? 0 : 1;
    for (const ValueId id : node.inputs) {
      if (id == no_value) continue;
      if (!is_in_last_run(id)) wanted_.insert(id);
      run.has_weights = run.has_weights || values_[id].constant.tensor.defined();
    }
    for (const ValueId id : node.outputs) {
      if (id != no_value) sources_[id] = runs_.size() - 1;
    }
    run.nodes.push_back(std::move(node));
  }

  const ValueTable& values_;
  std::vector<NodeRun> runs_;
  std::unordered_map<ValueId, std::size_t> sources_;
  std::unordered_set<ValueId> wanted_;
};

/// Without weights to pack, a plan does not pay for a few nodes. Nor does it in a loop whose shapes
/// depend on values such as its counter, where each iteration would need another.
bool is_worth_a_plan(const NodeRun& run, bool repeats) {
  constexpr int fewest_kernels = 4;
  if (run.is_driven) return false;
  return run.has_weights || (run.kernels >= fewest_kernels && !(repeats && run.reads_data));
}

}  // namespace

Program::Program(Graph& graph, const ValueTable& values, const PlanCache& cache, bool repeats) {
  for (const Node& node : graph.nodes) {
    for (const std::shared_ptr<Subgraph>& each : node.subgraphs)
      each->program =
          std::make_shared<Program>(each->graph, values, cache, repeats || node.op != "If");
  }
  std::unordered_map<ValueId, int> slots;
  std::vector<int> last_users;
  const auto slots_of = [&](const std::vector<ValueId>& ids, int user) {
    std::vector<int> list;
    for (const ValueId id : ids) {
      const auto [place, is_new] = slots.try_emplace(id, static_cast<int>(slots.size()));
      if (is_new) initial_frame_.push_back(values[id].constant);
      last_users.resize(slots.size());
      last_users[place->second] = user;
      list.push_back(place->second);
    }
    return list;
  };
  inputs_ = slots_of(graph.inputs, -1);
  Cutter cutter(graph, values);
  const std::function<bool(ValueId)> is_on_host = [&](ValueId id) { return cutter.is_on_host(id); };
  const std::function<bool(ValueId)> is_wanted = [&](ValueId id) { return cutter.is_wanted(id); };
  for (NodeRun& run : cutter.runs()) {
    const std::optional<PlanCache> plans =
        is_worth_a_plan(run, repeats) ? std::optional(cache) : std::nullopt;
    const auto position = static_cast<int>(stages_.size());
    Stage& stage = stages_.emplace_back(
        Stage{std::make_unique<Piece>(std::move(run.nodes), values, is_on_host, is_wanted, plans)});
    stage.inputs = slots_of(stage.piece->inputs(), position);
    stage.outputs = slots_of(stage.piece->outputs(), position);
  }
  outputs_ = slots_of(graph.outputs, -1);
  for (int slot = 0; slot < std::ssize(last_users); ++slot) {
    if (last_users[slot] >= 0) stages_[last_users[slot]].last_used.push_back(slot);
  }
}

std::vector<Value> Program::run(std::vector<Value> inputs, const Run& run) const {
  throw_if_cancelled();
  std::vector<Value> frame = initial_frame_;
  const auto store = [&](const std::vector<int>& slots, std::vector<Value> values) {
    for (std::size_t i = 0; i < slots.size(); ++i) frame[slots[i]] = std::move(values[i]);
  };
  const auto load = [&](const std::vector<int>& slots) {
    std::vector<Value> values;
    values.reserve(slots.size());
    for (const int slot : slots) values.push_back(frame[slot]);
    return values;
  };
  store(inputs_, std::move(inputs));
  for (const Stage& stage : stages_) {
    store(stage.outputs, stage.piece->run(load(stage.inputs), run));
    for (const int slot : stage.last_used) frame[slot] = {};
  }
  return load(outputs_);
}

std::vector<Value> Subgraph::run(const Call& call, std::vector<Value> ports) const {
  for (std::size_t i = 0; i < capture_count; ++i) ports.push_back(call.value(first_capture + i));
  return program->run(std::move(ports), call.run());
}

}  // namespace weft::onnx
