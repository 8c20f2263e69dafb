#include "autograd/walk.h"

#include <algorithm>
#include <limits>
#include <unordered_map>
#include <vector>

#include <weft/autocast.h>
#include <weft/grad_mode.h>
#include <weft/ops/elementwise.h>

#include "autograd/gradient_hooks.h"
#include "autograd/node_gradient.h"
#include "autograd/slice_gradients.h"
#include "core/memory_pressure.h"
#include "dispatch/history.h"
#include "ops/broadcast.h"

namespace weft {
namespace {

/// What one walk knows of a node or of a leaf. The graph itself holds no such state, so threads can
/// walk graphs that share parameters.
struct Visit {
  std::shared_ptr<Node> node;          // Null for a leaf.
  Tensors grads;                       // Summed so far, per output.
  std::vector<SliceGradients> slices;  // What is still to be added to those, if anything is.
  SmallVector<bool, 8> reached;        // For each output, whether the walk's outputs depend on it.
  std::vector<bool> followed;          // For each vertex of the node's `dependencies`.
  std::size_t found = 0;               // When it was discovered, which orders nodes of one depth.
  bool is_target = false;
  bool leads_to_target = false;
  bool has_run_hooks = false;  // For a leaf, which may be asked for twice.
};

const void* key_of(const Edge& edge) {
  return edge.node ? static_cast<const void*>(edge.node.get()) : &impl_of(edge.leaf);
}

class Walk {
 public:
  Walk(const Tensors& outputs, const Tensors* inputs) : finds_leaves_(inputs == nullptr) {
    if (inputs) inputs_ = *inputs;
    for (const Tensor& input : inputs_) {
      const Edge edge = Edge::of(input);
      least_depth_ = std::min(least_depth_, edge.node ? edge.node->depth : 0);
    }
    if (finds_leaves_) least_depth_ = 0;

    for (const Tensor& output : outputs) discover(Edge::of(output));
    // The list grows as it is read, which visits the graph breadth first and without recursion.
    for (std::size_t next = 0; next < entries_.size(); ++next) {  // NOLINT(modernize-loop-convert)
      const auto [visit, output] = entries_[next];
      if (visit->node->dependencies) {
        follow_dependencies(*visit, output);
      } else {
        for (const Edge& edge : visit->node->edges) discover(edge);
      }
    }
    for (const Tensor& input : inputs_) {
      if (Visit* visit = find(Edge::of(input))) visit->is_target = true;
    }

    std::sort(order_.begin(), order_.end(), [](const Visit* a, const Visit* b) {
      return a->node->depth != b->node->depth ? a->node->depth > b->node->depth
                                              : a->found < b->found;
    });
    for (auto visit = order_.rbegin(); visit != order_.rend(); ++visit) {
      (*visit)->leads_to_target = !wanted_inputs(*(*visit)->node).empty();
      if ((*visit)->leads_to_target) recomputation_.expect(*(*visit)->node);
    }
  }

  void add(const Edge& edge, const Tensor& grad) {
    if (!grad.defined() || !is_wanted(edge)) return;
    add_to(find(edge)->grads[edge.output], grad);
  }

  /// Deeper nodes come first, so each has all of its gradients by its turn.
  void run(WalkOptions options) {
    for (Visit* visit : order_) {
      add_slices(*visit);
      run_gradient_hooks(visit->node, visit->grads);
      Tensors grads = visit->is_target ? visit->grads : std::move(visit->grads);
      const auto is_defined = [](const Tensor& grad) { return grad.defined(); };
      if (!visit->leads_to_target || std::none_of(grads.begin(), grads.end(), is_defined)) continue;
      Node& node = *visit->node;
      if (SliceGradients::is_slice(node)) {
        add_to_slice(node, grads[0]);
        continue;
      }
      const Tensors passed =
          input_gradients(visit->node, std::move(grads), wanted_inputs(node), recomputation_);
      if (!options.retain_graph) release_saved(node);
      for (std::size_t i = 0; i < passed.size(); ++i) add(node.edges[i], passed[i]);
    }
    for (const Tensor& input : inputs_) {
      Visit* visit = input.is_leaf() ? find(Edge::of(input)) : nullptr;
      if (!visit || std::exchange(visit->has_run_hooks, true)) continue;
      add_slices(*visit);
      run_gradient_hooks(input, visit->grads);
    }
  }

  WalkResult result() {
    Tensors grads;
    for (const Tensor& input : inputs_) {
      const Edge edge = Edge::of(input);
      const Visit* visit = find(edge);
      const Tensor grad = visit ? visit->grads[edge.output] : Tensor();
      // An input that was reached only through flat functions has a gradient, of zero.
      const bool is_zero = visit && visit->reached[edge.output] && !grad.defined();
      grads.push_back(is_zero ? broadcast_zeros(input.spec()) : grad);
    }
    return {std::move(inputs_), std::move(grads)};
  }

 private:
  static void add_to(Tensor& total, const Tensor& grad) {
    if (grad.defined()) total = total.defined() ? total + grad : grad;
  }

  void add_to_slice(const Node& node, const Tensor& grad) {
    const Edge& edge = node.edges[0];
    Visit& source = *find(edge);
    source.slices.resize(source.grads.size());
    SliceGradients& slices = source.slices[edge.output];
    if (slices.add(node, grad)) add_to(source.grads[edge.output], slices.take());
  }

  static void add_slices(Visit& visit) {
    for (std::size_t i = 0; i < visit.slices.size(); ++i)
      add_to(visit.grads[i], visit.slices[i].take());
  }

  void discover(const Edge& edge) {
    if (!edge || (edge.node && edge.node->depth < least_depth_)) return;
    const auto [entry, is_new] = visits_.try_emplace(key_of(edge));
    Visit& visit = entry->second;
    if (is_new) {
      visit.node = edge.node;
      visit.found = order_.size();
      visit.grads.resize(edge.node ? edge.node->output_specs.size() : 1);
      visit.reached.resize(visit.grads.size(), false);
      if (edge.node) order_.push_back(&visit);
      if (!edge.node && finds_leaves_) inputs_.push_back(edge.leaf);
    }
    if (std::exchange(visit.reached[edge.output], true)) return;
    if (edge.node && (is_new || edge.node->dependencies))
      entries_.emplace_back(&visit, edge.output);
  }

  /// Discovers the inputs that an output depends on. It skips the vertices that another output has
  /// led to, so all outputs together take linear time.
  void follow_dependencies(Visit& visit, int output) {
    const std::vector<Dependencies::Vertex>& vertices = visit.node->dependencies->vertices;
    visit.followed.resize(vertices.size());
    SmallVector<std::size_t, 16> waiting = {static_cast<std::size_t>(output)};
    SmallVector<std::size_t, 16> inputs;
    while (!waiting.empty()) {
      const std::size_t vertex = waiting.back();
      waiting.pop_back();
      if (visit.followed[vertex]) continue;
      visit.followed[vertex] = true;
      waiting.append(vertices[vertex].next);
      if (vertices[vertex].input) inputs.push_back(*vertices[vertex].input);
    }
    std::sort(inputs.begin(), inputs.end());
    for (const std::size_t input : inputs) discover(visit.node->edges[input]);
  }

  Visit* find(const Edge& edge) {
    const auto entry = edge ? visits_.find(key_of(edge)) : visits_.end();
    return entry == visits_.end() ? nullptr : &entry->second;
  }

  bool is_wanted(const Edge& edge) {
    const Visit* visit = find(edge);
    return visit && (visit->is_target || visit->leads_to_target);
  }

  Positions wanted_inputs(const Node& node) {
    Positions wanted;
    for (std::size_t i = 0; i < node.edges.size(); ++i) {
      if (is_wanted(node.edges[i])) wanted.add(i);
    }
    return wanted;
  }

  bool finds_leaves_;
  Tensors inputs_;
  // Nodes of smaller depth cannot lead to an input.
  std::int64_t least_depth_ = std::numeric_limits<std::int64_t>::max();
  std::unordered_map<const void*, Visit> visits_;
  std::vector<Visit*> order_;
  std::vector<std::pair<Visit*, int>> entries_;  // Nodes, and the outputs they were entered by.
  Recomputation recomputation_;
};

}  // namespace

WalkResult walk_back(const Tensors& outputs, const Tensors& seeds, const Tensors* inputs,
                     WalkOptions options) {
  const GradMode mode(options.create_graph);
  const Autocast as_forward({});
  Walk walk = retry_if_out_of_heap([&] { return Walk(outputs, inputs); });
  for (std::size_t i = 0; i < outputs.size(); ++i) walk.add(Edge::of(outputs[i]), seeds[i]);
  walk.run(options);
  return walk.result();
}

}  // namespace weft
