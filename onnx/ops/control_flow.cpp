// Branches and loops. The host drives them, and their graphs have plans of their own.

#include "ops/definitions.h"

namespace weft::onnx {
namespace {

using SharedGraph = std::shared_ptr<const Subgraph>;

SharedGraph checked_graph(NodeReader& node, std::string_view name, std::size_t inputs,
                          std::size_t outputs) {
  SharedGraph graph = node.graph(name);
  if (graph->port_count != inputs || graph->graph.outputs.size() < outputs) {
    fail(ErrorKind::format, "its {} has {} inputs and {} outputs, and not {} and {}", name,
         graph->port_count, graph->graph.outputs.size(), inputs, outputs);
  }
  return graph;
}

const Value& checked_tensor(const Value& value, std::string_view what) {
  if (!value.is_tensor()) fail(ErrorKind::dtype, "{} must be a tensor", what);
  return value;
}

bool is_true(const Value& condition) {
  return on_host(checked_tensor(condition, "a condition")).item<bool>();
}

Results as_results(std::span<const Value> values) {
  Results results;
  results.append(values);
  return results;
}

NodeFunction branch(NodeReader& node) {
  const SharedGraph then_branch = checked_graph(node, "then_branch", 0, node.output_count());
  const SharedGraph else_branch = checked_graph(node, "else_branch", 0, node.output_count());
  return [=](const Call& call) {
    return as_results((is_true(call.value(0)) ? then_branch : else_branch)->run(call, {}));
  };
}

/// The last outputs of a body, from each iteration.
class ScanOutputs {
 public:
  ScanOutputs(const Subgraph& body, std::size_t first, Device device)
      : body_(body), first_(first), device_(device), lists_(body.graph.outputs.size() - first) {}

  std::size_t size() const { return lists_.size(); }

  /// Takes them off the end of the body's outputs.
  void take_from(std::vector<Value>& outputs) {
    for (std::size_t i = 0; i < size(); ++i)
      lists_[i].push_back(on_device(checked_tensor(outputs[first_ + i], "a scan output"), device_));
    outputs.resize(first_);
  }

  Tensor stacked(std::size_t i) const {
    if (!lists_[i].empty()) return stack(lists_[i]);
    const Spec& stated = body_.output_specs[first_ + i];
    Shape shape = stated.shape;
    shape.insert(shape.begin(), 0);
    return zeros(shape, {stated.dtype, device_});
  }

 private:
  const Subgraph& body_;
  std::size_t first_;
  Device device_;
  std::vector<Tensors> lists_;
};

NodeFunction loop(NodeReader& node) {
  const std::size_t carried = std::max<std::size_t>(node.input_count(), 2) - 2;
  const SharedGraph body =
      checked_graph(node, "body", 2 + carried, 1 + std::max(carried, node.output_count()));
  return [=](const Call& call) {
    const std::int64_t most =
        call.has(0) ? call.integer(0) : std::numeric_limits<std::int64_t>::max();
    std::vector<Value> state = {call.has(1) ? call.value(1) : Value::on_host(full({}, true))};
    for (std::size_t i = 0; i < carried; ++i) state.push_back(call.value(2 + i));
    ScanOutputs scanned(*body, 1 + carried, call.device());
    // With a count and no condition it is a for loop, which the body's condition does not end.
    const bool heeds_condition = call.has(1) || !call.has(0);
    for (std::int64_t count = 0; count < most && (!heeds_condition || is_true(state[0])); ++count) {
      state.insert(state.begin(), Value::on_host(full({}, count)));
      state = body->run(call, std::move(state));
      scanned.take_from(state);
    }
    Results results = as_results(std::span(state).subspan(1));
    for (std::size_t i = 0; i < scanned.size(); ++i) results.emplace_back(scanned.stacked(i));
    return results;
  };
}

class Scan {
 public:
  /// Before opset 9, the first input holds lengths, and all others have a batch axis.
  explicit Scan(NodeReader& node) : first_input_(node.version() < 9 ? 1 : 0) {
    const auto scanned = static_cast<std::size_t>(node.count("num_scan_inputs", 1));
    if (first_input_ + scanned > node.input_count())
      fail(ErrorKind::format, "it has fewer inputs than the {} that it scans", scanned);
    state_count_ = node.input_count() - first_input_ - scanned;
    body_ = checked_graph(node, "body", state_count_ + scanned,
                          std::max(state_count_, node.output_count()));
    const auto list = [&](std::string_view name, std::size_t size) {
      Shape values = node.integers(name);
      if (values.empty()) values.resize(size, 0);
      if (values.size() != size) fail(ErrorKind::format, "its {} must have {} values", name, size);
      return values;
    };
    const std::size_t outputs = body_->graph.outputs.size() - state_count_;
    input_axes_ = list("scan_input_axes", scanned);
    input_directions_ = list(first_input_ == 1 ? "directions" : "scan_input_directions", scanned);
    output_axes_ = list("scan_output_axes", outputs);
    output_directions_ = list("scan_output_directions", outputs);
  }

  Results operator()(const Call& call) const {
    const Tensors inputs = call.tensors(first_input_);
    if (first_input_ == 0) return scan(call, inputs);
    const Shape lengths =
        call.has(0) ? call.integers(0) : Shape(inputs[0].size(0), inputs.back().size(1));
    std::vector<Tensors> members(body_->graph.outputs.size());
    for (std::int64_t member = 0; member < std::ssize(lengths); ++member) {
      Tensors own;
      for (const Tensor& input : inputs) {
        const Tensor slice = input.select(0, member);
        own.push_back(own.size() < state_count_ ? slice : slice.narrow(0, 0, lengths[member]));
      }
      const Tensors results = scan(call, own);
      for (std::size_t i = 0; i < results.size(); ++i) {
        Ints amounts(Shape(2 * std::size_t{results[i].shape().size()}, 0));
        if (i >= state_count_) amounts.back() = inputs.back().size(1) - lengths[member];
        members[i].push_back(pad(results[i], amounts));
      }
    }
    Tensors results;
    for (const Tensors& each : members) results.push_back(stack(each));
    return results;
  }

 private:
  Tensors scan(const Call& call, const Tensors& inputs) const {
    std::vector<Value> state(inputs.begin(), inputs.begin() + state_count_);
    const auto sequences = std::span(inputs).subspan(state_count_);
    const std::int64_t length = sequences[0].size(input_axes_[0]);
    for (std::size_t i = 0; i < sequences.size(); ++i) {
      if (sequences[i].size(input_axes_[i]) != length)
        fail(ErrorKind::shape, "{} and {} differ in length", sequences[0].spec(),
             sequences[i].spec());
    }
    ScanOutputs scanned(*body_, state_count_, call.device());
    for (std::int64_t step = 0; step < length; ++step) {
      for (std::size_t i = 0; i < sequences.size(); ++i)
        state.emplace_back(sequences[i].select(
            input_axes_[i], input_directions_[i] == 0 ? step : length - 1 - step));
      state = body_->run(call, std::move(state));
      scanned.take_from(state);
    }
    Tensors results;
    for (const Value& each : state)
      results.push_back(on_device(checked_tensor(each, "a state"), call.device()));
    for (std::size_t i = 0; i < scanned.size(); ++i) {
      const Tensor whole = scanned.stacked(i);
      results.push_back(
          (output_directions_[i] == 0 ? whole : flip(whole, 0)).movedim(0, output_axes_[i]));
    }
    return results;
  }

  std::size_t first_input_;
  std::size_t state_count_ = 0;
  SharedGraph body_;
  Shape input_axes_;
  Shape input_directions_;
  Shape output_axes_;
  Shape output_directions_;
};

NodeFunction scan_op(NodeReader& node) { return Scan(node); }

NodeFunction map_sequences(NodeReader& node) {
  return [body = checked_graph(node, "body", node.input_count(), node.output_count())](
             const Call& call) {
    const std::size_t length = call.sequence(0).size();
    std::vector<std::vector<Tensor>> lists(call.output_count());
    for (std::size_t place = 0; place < length; ++place) {
      std::vector<Value> ports;
      for (std::size_t i = 0; i < call.size(); ++i) {
        const Value& input = call.value(i);
        if (input.sequence && input.sequence->size() != length)
          fail(ErrorKind::shape, "its sequences have {} and {} elements", length,
               input.sequence->size());
        ports.push_back(input.sequence ? Value((*input.sequence)[place]) : input);
      }
      const std::vector<Value> outputs = body->run(call, std::move(ports));
      for (std::size_t i = 0; i < lists.size(); ++i)
        lists[i].push_back(on_device(checked_tensor(outputs[i], "an element"), call.device()));
    }
    Results results;
    for (std::vector<Tensor>& list : lists) results.push_back(Value::of_sequence(std::move(list)));
    return results;
  };
}

}  // namespace

Definitions control_flow_ops() {
  constexpr OpFacts driven = {.kind = OpKind::driven, .fixed = Positions::all()};
  return {
      {"If", branch, 1, 1, driven},
      {"Loop", loop, 0, any_number, driven},
      {"Scan", scan_op, 1, any_number, driven},
      {"SequenceMap", map_sequences, 1, any_number, driven},
  };
}

}  // namespace weft::onnx
