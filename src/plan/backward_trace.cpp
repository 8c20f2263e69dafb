#include "plan/backward_trace.h"

#include <algorithm>
#include <map>

#include <weft/autocast.h>
#include <weft/grad_mode.h>
#include <weft/ops/creation.h>
#include <weft/ops/elementwise.h>

#include "autograd/gradient_hooks.h"
#include "autograd/node_gradient.h"
#include "autograd/slice_gradients.h"
#include "core/fail.h"
#include "plan/passes/rewriting.h"

namespace weft::plan {

/// Walks the traced autograd graph in the order of an eager backward pass, and stops at the
/// sources. Its vertices are the roots, the sources and then the nodes, as in `Dependencies`.
class BackwardTrace::Builder {
 public:
  Builder(BackwardTrace& trace, Tracer& tracer) : trace_(trace), tracer_(tracer) {}

  void build(const Tensors& roots, const Tensors& sources) {
    const std::size_t first_node = roots.size() + sources.size();
    vertices_.resize(first_node);
    for (std::size_t i = 0; i < sources.size(); ++i) {
      const Edge edge = Edge::of(sources[i]);
      if (edge) sources_.try_emplace(target_of(edge), Port{roots.size() + i, 0});
      vertices_[roots.size() + i] = {.grads = {Flow()}, .leads_to_source = true};
    }
    for (std::size_t i = 0; i < roots.size(); ++i) connect(i, Edge::of(roots[i]));
    // The list grows as it is read, which visits the graph breadth first and without recursion.
    std::vector<std::size_t> order;
    for (std::size_t i = first_node; i < vertices_.size(); ++i) {
      const Node& node = *vertices_[i].node;
      for (const Edge& edge : node.edges) connect(i, edge);
      order.push_back(i);
    }
    // Deeper nodes come first, so each has all of its gradients by its turn.
    std::ranges::sort(order, {},
                      [&](std::size_t i) { return std::pair(-vertices_[i].node->depth, i); });
    for (auto i = order.rbegin(); i != order.rend(); ++i) {
      vertices_[*i].leads_to_source = !wanted_inputs(vertices_[*i]).empty();
      if (vertices_[*i].leads_to_source) recomputation_.expect(*vertices_[*i].node);
    }

    trace_.parts_.resize(roots.size());
    for (std::size_t i = 0; i < roots.size(); ++i) {
      const Tensor& seed = trace_.seeds_.emplace_back(placeholder(roots[i].spec().contiguous()));
      tracer_.add_input(seed);
      send({seed, i}, vertices_[i].next[0]);
    }
    for (const std::size_t i : order) {
      add_slices(i);
      trace_rule(vertices_[i]);
    }
    for (std::size_t i = roots.size(); i < first_node; ++i) add_slices(i);

    for (const Vertex& vertex : vertices_) {
      Dependencies::Vertex& listed = trace_.dependencies_.vertices.emplace_back();
      for (const std::optional<Port>& port : vertex.next) {
        if (port) listed.next.push_back(port->vertex);
      }
    }
    for (std::size_t i = 0; i < sources.size(); ++i) {
      trace_.results_.push_back(vertices_[roots.size() + i].grads[0]);
      trace_.dependencies_.vertices[roots.size() + i].input = i;
    }
  }

 private:
  /// One output of a vertex.
  struct Port {
    std::size_t vertex;
    int output;
  };

  /// The gradients of the slices of one output that are still to be added up, and the part that
  /// will do that.
  struct Slices {
    SliceGradients grads;
    Part part;
  };

  struct Vertex {
    std::shared_ptr<Node> node = nullptr;
    /// For each edge. It has none if it is untracked, or ends in a leaf that is no source.
    SmallVector<std::optional<Port>, 3> next = {};
    SmallVector<Flow, 1> grads = {};  ///< Summed so far, per output.
    std::vector<Slices> slices = {};
    bool leads_to_source = false;
  };

  using Target = std::pair<const void*, int>;

  static Target target_of(const Edge& edge) {
    return edge.node ? Target(edge.node.get(), edge.output) : Target(&impl_of(edge.leaf), 0);
  }

  std::optional<Port> port_of(const Edge& edge) {
    if (!edge) return {};
    const auto source = sources_.find(target_of(edge));
    if (source != sources_.end()) return source->second;
    if (!edge.node) return {};
    const auto [vertex, is_new] = nodes_.try_emplace(edge.node.get(), vertices_.size());
    if (is_new) {
      vertices_.push_back({.node = edge.node});
      vertices_.back().grads.resize(edge.node->output_specs.size());
    }
    return Port{vertex, edge.output};
  }

  void connect(std::size_t vertex, const Edge& edge) {
    const std::optional<Port> port = port_of(edge);
    vertices_[vertex].next.push_back(port);
  }

  bool is_wanted(const std::optional<Port>& port) const {
    return port && vertices_[port->vertex].leads_to_source;
  }

  Positions wanted_inputs(const Vertex& vertex) const {
    Positions wanted;
    for (std::size_t i = 0; i < vertex.next.size(); ++i) {
      if (is_wanted(vertex.next[i])) wanted.add(i);
    }
    return wanted;
  }

  void send(const Flow& flow, const std::optional<Port>& port) {
    if (!flow.grad.defined() || !is_wanted(port)) return;
    Flow& total = vertices_[port->vertex].grads[port->output];
    if (!total.grad.defined()) {
      total = flow;
      return;
    }
    const Tensor sum = tracer_.to_operand(total.grad + flow.grad);
    Part& part = trace_.parts_.emplace_back();
    part.inputs = {total, flow};
    part.steps = tracer_.take_steps();
    part.sum = sum;
    total = {sum, trace_.parts_.size() - 1};
  }

  void send_slice(const Node& node, const Flow& flow, const Port& port) {
    Vertex& source = vertices_[port.vertex];
    source.slices.resize(source.grads.size());
    Slices& slices = source.slices[port.output];
    slices.part.inputs.push_back(flow);
    const Tensor& grad = slices.part.placeholders.emplace_back(placeholder(flow.grad.spec()));
    tracer_.add_input(grad);
    if (slices.grads.add(node, grad)) add_slices(port);
  }

  void add_slices(const Port& port) {
    Slices& slices = vertices_[port.vertex].slices[port.output];
    const Tensor sum = tracer_.to_operand(slices.grads.take());
    if (!sum.defined()) return;
    slices.part.steps = tracer_.take_steps();
    trace_.parts_.push_back(std::exchange(slices.part, {}));
    send({sum, trace_.parts_.size() - 1}, port);
  }

  void add_slices(std::size_t vertex) {
    for (int i = 0; i < std::ssize(vertices_[vertex].slices); ++i) add_slices(Port{vertex, i});
  }

  void trace_recomputation(const Node& node) {
    if (!node.tape) return;
    // If it fails, the rule tries again and keeps the reason.
    const bool has_failed = lasting_failure_of([&] { recomputation_.prepare(node); }).has_value();
    std::vector<Step> steps = tracer_.take_steps();
    if (has_failed || steps.empty()) return;
    trace_.parts_.push_back({.steps = std::move(steps), .always_runs = true});
  }

  void trace_rule(const Vertex& vertex) {
    Part part;
    Tensors grads;
    for (const Flow& flow : vertex.grads) {
      grads.push_back(flow.grad);
      if (flow.grad.defined()) part.inputs.push_back(flow);
    }
    if (part.inputs.empty()) return;
    trace_recomputation(*vertex.node);
    for (Tensor& grad : grads) {
      if (part.inputs.size() == 1 || !grad.defined()) continue;
      grad = part.placeholders.emplace_back(placeholder(grad.spec()));
      tracer_.add_input(grad);
    }

    const bool is_slice = SliceGradients::is_slice(*vertex.node) && is_wanted(vertex.next[0]);
    Tensors passed;
    part.failure = lasting_failure_of([&] {
      run_gradient_hooks(vertex.node, grads);
      Tensors results =
          is_slice ? grads
                   : input_gradients(vertex.node, grads, wanted_inputs(vertex), recomputation_);
      for (Tensor& result : results) result = tracer_.to_operand(result);
      passed = std::move(results);
    });
    part.steps = tracer_.take_steps();
    const std::size_t position = trace_.parts_.size();
    trace_.parts_.push_back(std::move(part));
    if (is_slice && !passed.empty())
      return send_slice(*vertex.node, {passed[0], position}, vertex.next[0].value());
    for (std::size_t i = 0; i < passed.size(); ++i) send({passed[i], position}, vertex.next[i]);
  }

  BackwardTrace& trace_;
  Tracer& tracer_;
  std::vector<Vertex> vertices_;
  std::map<Target, Port> sources_;
  PointerMap<Node, std::size_t> nodes_;
  Recomputation recomputation_;
};

class BackwardTrace::Slicer {
 public:
  Slicer(const BackwardTrace& trace, Roots used) : trace_(trace), runs_(std::move(used)) {}

  Graph slice() {
    for (std::size_t i = 0; i < trace_.seeds_.size(); ++i) {
      if (runs_[i]) graph_.inputs.push_back(trace_.seeds_[i]);
    }
    for (std::size_t i = trace_.seeds_.size(); i < trace_.parts_.size(); ++i) {
      const Part& part = trace_.parts_[i];
      runs_.push_back(part.always_runs || std::ranges::any_of(part.inputs, [&](const Flow& flow) {
                        return arrives(flow);
                      }));
      if (runs_.back()) add(part);
    }
    for (const Flow& result : trace_.results_) {
      graph_.outputs.push_back(arrives(result) ? resolved(result.grad) : Tensor());
    }
    return std::move(graph_);
  }

 private:
  bool arrives(const Flow& flow) const { return flow.grad.defined() && runs_[flow.part]; }

  Tensor resolved(const Tensor& operand) const {
    const Tensor* other = replacements_.find(buffer_of(operand));
    return other ? tensor_on(impl_of(*other).storage, operand.spec()) : operand;
  }

  void append(std::vector<Step> steps) {
    for (Step& step : steps) graph_.steps.push_back(std::move(step));
  }

  void add(const Part& part) {
    if (part.failure) {
      fail(ErrorKind::autograd, "a compiled function has no gradient here: {}", *part.failure);
    }
    if (part.sum.defined() && arrives(part.inputs[0]) != arrives(part.inputs[1])) {
      return pass_on(resolved(part.inputs[arrives(part.inputs[0]) ? 0 : 1].grad), part);
    }
    for (std::size_t i = 0; i < part.placeholders.size(); ++i) {
      const Flow& flow = part.inputs[i];
      const Tensor given = arrives(flow) ? resolved(flow.grad) : zeros_for(part.placeholders[i]);
      replacements_[buffer_of(part.placeholders[i])] = given;
    }
    for (const Step& step : part.steps) {
      for (Tensor& input : graph_.steps.emplace_back(step).in) input = resolved(input);
    }
  }

  /// Makes the one addend that arrives the result of an addition.
  void pass_on(const Tensor& addend, const Part& addition) {
    if (addend.spec() == addition.sum.spec()) {
      replacements_[buffer_of(addition.sum)] = addend;
      return;
    }
    // Later steps rely on the sum's layout. Unlike a copy, a product can be fused with them.
    const Step& traced = addition.steps.back();
    Fragment copy = trace_fragment({addend}, traced.caller, [&] { return Tensors{addend * 1}; });
    append(replacement_steps(traced, std::move(copy), {addition.sum}));
  }

  /// A buffer of zeros that is as large as the operand's.
  Tensor zeros_for(const Tensor& operand) {
    const std::int64_t count = buffer_of(operand)->bytes / size_of(operand.dtype());
    Fragment filled = trace_fragment({}, "backward", [&] {
      return Tensors{zeros({count}, {.dtype = operand.dtype(), .device = operand.device()})};
    });
    append(std::move(filled.steps));
    return filled.results[0];
  }

  const BackwardTrace& trace_;
  std::vector<bool> runs_;  // For each part so far.
  BufferMap<Tensor> replacements_;
  Graph graph_;
};

BackwardTrace::BackwardTrace(Tracer& tracer, const Tensors& roots, const Tensors& sources) {
  const Recording recording(tracer);
  const NoGrad no_grad;
  const Autocast as_traced({});
  Builder(*this, tracer).build(roots, sources);
}

BackwardTrace::Roots BackwardTrace::differentiable_roots() const {
  std::vector<bool> succeeds(parts_.size(), true);
  for (std::size_t i = parts_.size(); i-- > 0;) {
    if (succeeds[i] && !parts_[i].failure) continue;
    for (const Flow& flow : parts_[i].inputs) succeeds[flow.part] = false;
  }
  succeeds.resize(seeds_.size());
  return succeeds;
}

Graph BackwardTrace::slice(const Roots& used) const { return Slicer(*this, used).slice(); }

}  // namespace weft::plan
