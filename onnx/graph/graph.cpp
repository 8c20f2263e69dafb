#include "graph/graph.h"

#include <algorithm>
#include <numeric>

#include "errors.h"

namespace weft::onnx {
namespace {

template <class Predicate>
bool all_inputs(const Node& node, const Predicate& holds) {
  return std::ranges::all_of(node.inputs, [&](ValueId id) { return id == no_value || holds(id); });
}

class Sorter {
 public:
  explicit Sorter(const ValueTable& values)
      : sources_(values.size(), no_source), same_as_(values.size()), is_used_(values.size()) {
    std::iota(same_as_.begin(), same_as_.end(), 0);
    for (const ValueFacts& facts : values) is_constant_.push_back(facts.is_constant);
  }

  /// It goes from the outside in, since a subgraph may capture the result of an identity.
  void tidy(Graph& graph) {
    sort(graph.nodes);
    const auto resolve = [&](auto& ids) {
      for (ValueId& id : ids) id = id == no_value ? id : same_as_[id];
    };
    resolve(graph.inputs);
    for (Node& node : graph.nodes) {
      resolve(node.inputs);
      if (node.op == "Identity" && !node.function) same_as_[node.outputs[0]] = node.inputs[0];
    }
    resolve(graph.outputs);
    prune(graph);
  }

 private:
  static constexpr int no_source = -1;

  /// The nodes' positions, with those last that compute only from constants.
  std::vector<int> search_order(const std::vector<Node>& nodes) {
    std::vector<int> positions;
    std::vector<int> last;
    for (int position = 0; position < std::ssize(nodes); ++position) {
      const Node& node = nodes[position];
      const bool is_constant = node.facts.kind != OpKind::planned &&
                               node.facts.kind != OpKind::driven &&
                               all_inputs(node, [&](ValueId id) { return bool{is_constant_[id]}; });
      (is_constant ? last : positions).push_back(position);
      for (const ValueId output : node.outputs) {
        if (output != no_value) is_constant_[output] = is_constant;
      }
    }
    positions.insert(positions.end(), last.begin(), last.end());
    return positions;
  }

  /// A depth-first search without recursion. Nodes that are in order keep it, but one that computes
  /// only from constants moves to its first user. A transposed or dequantized weight is then in the
  /// same plan as its product, which folds it.
  void sort(std::vector<Node>& nodes) {
    enum State : std::uint8_t { waiting, open, done };
    set_sources(nodes, true);
    std::vector<State> states(nodes.size(), waiting);
    std::vector<int> order;
    std::vector<std::pair<int, std::size_t>> path;  // Each node, and its next input.
    for (const int first : search_order(nodes)) {
      if (states[first] == waiting) path.emplace_back(first, 0);
      while (!path.empty()) {
        auto& [position, next] = path.back();
        const Node& node = nodes[position];
        states[position] = open;
        if (next == node.inputs.size()) {
          states[position] = done;
          order.push_back(position);
          path.pop_back();
          continue;
        }
        const ValueId input = node.inputs[next++];
        const int source = input == no_value ? no_source : sources_[input];
        if (source == no_source || states[source] == done) continue;
        if (states[source] == open)
          fail(ErrorKind::format, "its graph has a cycle through {}", node.describe());
        path.emplace_back(source, 0);
      }
    }
    set_sources(nodes, false);
    if (std::ranges::is_sorted(order)) return;
    std::vector<Node> sorted;
    sorted.reserve(nodes.size());
    for (const int position : order) sorted.push_back(std::move(nodes[position]));
    nodes = std::move(sorted);
  }

  void set_sources(const std::vector<Node>& nodes, bool are_known) {
    for (int position = 0; position < std::ssize(nodes); ++position) {
      for (const ValueId output : nodes[position].outputs) {
        if (output != no_value) sources_[output] = are_known ? position : no_source;
      }
    }
  }

  void prune(Graph& graph) {
    for (const ValueId output : graph.outputs) is_used_[output] = true;
    for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
      const auto is_used = [&](ValueId id) { return id != no_value && is_used_[id]; };
      if (std::ranges::none_of(node->outputs, is_used)) {
        node->outputs.clear();
        continue;
      }
      for (const ValueId input : node->inputs) {
        if (input != no_value) is_used_[input] = true;
      }
    }
    std::erase_if(graph.nodes, [](const Node& node) { return node.outputs.empty(); });
  }

  std::vector<int> sources_;
  std::vector<ValueId> same_as_;
  std::vector<bool> is_used_;
  std::vector<bool> is_constant_;  // Or computed from constants alone.
};

/// Whether a constant is small enough for what follows from it to be computed at each trace.
bool is_small_constant(const ValueFacts& facts) {
  const Tensor& value = facts.constant.host;
  return value.numel() <= 64 && (!facts.is_initializer || value.dim() == 0 ||
                                 value.dtype() == DType::i64 || value.dtype() == DType::i32);
}

}  // namespace

std::string Node::describe() const {
  return name.empty() ? fmt::format("a node ({:.200})", op)
                      : fmt::format("node '{:.200}' ({:.200})", name, op);
}

void for_each_graph(Graph& graph, const std::function<void(Graph&)>& visit) {
  visit(graph);
  for (const Node& node : graph.nodes) {
    for (const std::shared_ptr<Subgraph>& each : node.subgraphs) for_each_graph(each->graph, visit);
  }
}

void sort_and_prune(Graph& graph, const ValueTable& values) {
  Sorter sorter(values);
  for_each_graph(graph, [&](Graph& each) { sorter.tidy(each); });
}

// A value is knowable if it follows from constants and shapes. It is computed on the host if a
// shape depends on it, and also if it is as small as its inputs, which are there.
void find_host_values(Graph& graph, ValueTable& values) {
  // What a subgraph captures is data to it, so values are marked with their graph.
  std::vector<const Graph*> knowable_in(values.size());
  const auto is_knowable = [&](ValueId id, const Graph& each) {
    return id != no_value && (values[id].is_constant || knowable_in[id] == &each);
  };
  for_each_graph(graph, [&](const Graph& each) {
    for (const Node& node : each.nodes) {
      const OpKind kind = node.facts.kind;
      const bool follows = kind != OpKind::planned && kind != OpKind::driven &&
                           all_inputs(node, [&](ValueId id) { return is_knowable(id, each); });
      for (const ValueId output : node.outputs) {
        if (output != no_value && (follows || kind == OpKind::sizing)) knowable_in[output] = &each;
      }
    }
    for (auto node = each.nodes.rbegin(); node != each.nodes.rend(); ++node) {
      const bool is_needed = std::ranges::any_of(node->outputs, [&](ValueId id) {
        return is_knowable(id, each) &&
               (values[id].is_needed_on_host || node->facts.kind == OpKind::data_shaped);
      });
      for (const ValueId output : node->outputs) {
        if (is_needed && output != no_value) values[output].is_needed_on_host = true;
      }
      for (std::size_t i = 0; i < node->own_input_count && node->facts.kind != OpKind::sizing;
           ++i) {
        if ((is_needed || node->facts.reads.contains(i)) && is_knowable(node->inputs[i], each))
          values[node->inputs[i]].is_needed_on_host = true;
      }
    }
  });

  for (ValueFacts& facts : values) {
    if (facts.constant.host.defined())
      facts.is_on_host = facts.is_needed_on_host || is_small_constant(facts);
  }
  for_each_graph(graph, [&](const Graph& each) {
    for (const Node& node : each.nodes) {
      const auto is_there = [&](ValueId id) {
        return is_knowable(id, each) && values[id].is_on_host;
      };
      const bool is_cheap = node.facts.kind == OpKind::sizing ||
                            (node.facts.kind == OpKind::plain && all_inputs(node, is_there));
      for (const ValueId id : node.outputs) {
        if (id != no_value) values[id].is_on_host = is_cheap || values[id].is_needed_on_host;
      }
    }
  });
}

}  // namespace weft::onnx
