#include <fmt/ranges.h>

#include <algorithm>

#include <weft/compile.h>
#include <weft/grad_mode.h>
#include <weft/onnx.h>

#include "errors.h"
#include "graph/linker.h"
#include "graph/weights.h"
#include "run/program.h"

namespace weft::onnx {
namespace {

/// Ends the graph with a node for each output, which gives it as a contiguous tensor that shares no
/// memory with the model.
void add_output_nodes(Graph& graph, ValueTable& values, const std::vector<Port>& ports) {
  // An op may return a view of its first input. One that the host drives may return any.
  std::vector<bool> may_be_stored(values.size());
  for (std::size_t id = 0; id < values.size(); ++id)
    may_be_stored[id] = values[id].is_constant || values[id].is_on_host;
  for (const Node& node : graph.nodes) {
    const bool may_view = node.facts.kind == OpKind::driven || node.facts.kind == OpKind::planned ||
                          (!node.inputs.empty() && node.inputs[0] != no_value &&
                           may_be_stored[node.inputs[0]] && node.op != "Add" && node.op != "Mul");
    for (const ValueId id : node.outputs) {
      if (id != no_value && may_view) may_be_stored[id] = true;
    }
  }
  for (std::size_t i = 0; i < ports.size(); ++i) {
    const bool copies = may_be_stored[graph.outputs[i]];
    const auto result = static_cast<ValueId>(values.size());
    values.emplace_back();
    graph.nodes.push_back(
        {.name = ports[i].name,
         .op = "output",
         .facts = {.kind = OpKind::planned},
         .function =
             [copies](const Call& call) { return copies ? call[0].clone() : call[0].contiguous(); },
         .inputs = {std::exchange(graph.outputs[i], result)},
         .own_input_count = 1,
         .outputs = {result}});
  }
}

std::string names_of(const std::vector<Port>& ports) {
  std::vector<std::string_view> names;
  names.reserve(ports.size());
  for (const Port& port : ports) names.push_back(port.name);
  return fmt::format("{:.1000}", fmt::format("{}", fmt::join(names, ", ")));
}

void check_input(const Port& port, const Tensor& given, Device device) {
  if (!given.defined()) {
    if (port.is_optional) return;
    fail(ErrorKind::argument, "the input '{:.200}', {}, is missing", port.name, to_string(port));
  }
  const auto refuse = [&](ErrorKind kind) {
    fail(kind, "the input '{:.200}' must be {}, got {}", port.name, to_string(port), given.spec());
  };
  if (port.dtype && given.dtype() != *port.dtype) refuse(ErrorKind::dtype);
  const auto fits = [](const Axis& axis, std::int64_t size) {
    return axis.size.value_or(size) == size;
  };
  if (port.shape && !std::ranges::equal(*port.shape, given.shape(), fits)) refuse(ErrorKind::shape);
  if (given.device() != device) {
    fail(ErrorKind::device, "the input '{:.200}' must be on {}, like the model, but is on {}",
         port.name, weft::to_string(device), weft::to_string(given.device()));
  }
}

template <class Load>
auto loading(const std::string& path, const Load& load) {
  // A model that is loaded inside a trace or a training step is loaded all the same.
  const Untraced untraced;
  const NoGrad no_grad;
  return with_place(load, [&] {
    return path.empty() ? "cannot load the ONNX model" : fmt::format("cannot load '{}'", path);
  });
}

}  // namespace

struct Model::State {
  State(ModelFile file, Options given, nn::Module& module) : options(std::move(given)) {
    options.external_data.clear();
    Linker linker(file, options);
    summary = std::move(linker.summary());
    if (!summary.unsupported.empty()) {
      fail(ErrorKind::unsupported, "it has what weft does not support:\n  {}",
           fmt::format("{}", fmt::join(summary.unsupported, "\n  ")));
    }
    Graph& graph = linker.graph();
    ValueTable& values = linker.values();
    load_constants(file, graph, values);
    find_host_values(graph, values);
    weight = register_weights(graph, values, options.device, module);
    add_output_nodes(graph, values, summary.outputs);
    program.emplace(graph, values, cache);
    module.set_type_name("onnx::Model");
    module.eval();
  }

  Options options;
  Summary summary;
  Tensor weight;  ///< Any one, which follows the module from device to device.
  /// Each piece bounds the number of its own plans.
  PlanCache cache{
      {.max_entries = std::numeric_limits<std::int64_t>::max(), .shares_scratch = true}};
  std::optional<Program> program;
};

std::string to_string(const Port& port) {
  std::string text(port.dtype ? weft::to_string(*port.dtype) : "?");
  if (!port.shape) return text + "[...]";
  std::vector<std::string> axes;
  for (const Axis& axis : *port.shape) {
    axes.push_back(axis.size ? std::to_string(*axis.size)
                             : fmt::format("{:.200}", axis.name.empty() ? "?" : axis.name));
  }
  return fmt::format("{}[{}]", text, fmt::join(axes, ", "));
}

Summary inspect(const std::string& path, const Options& options) {
  return loading(path, [&] {
    ModelFile file(path);
    return std::move(Linker(file, options).summary());
  });
}

Model::Model(const std::string& path, const Options& options)
    : state_(loading(path,
                     [&] { return std::make_shared<State>(ModelFile(path), options, *this); })) {}

Model::Model(std::span<const std::byte> file, const Options& options)
    : state_(loading(
          "", [&] { return std::make_shared<State>(ModelFile(file, options), options, *this); })) {}

const Summary& Model::summary() const { return state_->summary; }

Device Model::device() const { return state_->weight.device(); }

PlanCache Model::plans() const { return state_->cache; }

Tensors Model::in_order(const StateDict& given) const {
  Tensors ordered;
  std::size_t found = 0;
  for (const Port& port : inputs()) {
    const bool is_given = given.contains(port.name);
    ordered.push_back(is_given ? given.at(port.name) : Tensor());
    found += is_given ? 1 : 0;
  }
  for (auto entry = given.begin(); found < given.size() && entry != given.end(); ++entry) {
    if (std::ranges::count(inputs(), entry->first, &Port::name) > 0) continue;
    fail(ErrorKind::argument, "the model has no input '{:.200}'; its inputs are: {}", entry->first,
         names_of(inputs()));
  }
  return ordered;
}

Tensors Model::compute(const Tensors& given, std::string* explanation) const {
  if (given.size() > inputs().size()) {
    fail(ErrorKind::argument, "got {} inputs, but the model's are: {}", given.size(),
         names_of(inputs()));
  }
  const Run run{device(), explanation};
  std::vector<Value> values(inputs().size());
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (i < given.size()) values[i] = given[i];
    check_input(inputs()[i], values[i].tensor, run.device);
  }
  Tensors results;
  for (const Value& result : state_->program->run(std::move(values), run))
    results.push_back(result.tensor);
  return results;
}

Tensors Model::operator()(const Tensors& inputs) const {
  return call(inputs, [&](const Tensors& given) { return compute(given, nullptr); });
}

StateDict Model::run(const StateDict& inputs) const {
  const Tensors results = (*this)(in_order(inputs));
  StateDict named;
  for (std::size_t i = 0; i < std::min(results.size(), outputs().size()); ++i)
    named[outputs()[i].name] = results[i];
  return named;
}

std::string Model::explain(const StateDict& inputs) const {
  std::string explanation;
  compute(in_order(inputs), &explanation);
  return explanation;
}

}  // namespace weft::onnx
