#include "graph/linker.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <unordered_set>

#include <weft/cancellation.h>
#include <weft/ops/creation.h>

#include "errors.h"
#include "file/element_types.h"
#include "ops/definitions.h"
#include "run/call.h"

namespace weft::onnx {
namespace {

/// Names and the elements of attributes, with all functions inlined.
constexpr std::size_t most_work = 32 * most_nodes;
constexpr std::size_t most_named_places = 5;

/// Damage inside a subgraph. It passes the node around it, whose own errors are only noted.
struct Damaged {
  Error error;
};

class Nested {
 public:
  explicit Nested(int& depth) : depth_(depth) {
    if (depth >= deepest_nesting) {
      fail(ErrorKind::format, "its graphs and functions are nested more than {} deep, or recursive",
           deepest_nesting);
    }
    ++depth_;
  }
  Nested(const Nested&) = delete;
  Nested& operator=(const Nested&) = delete;
  ~Nested() { --depth_; }

 private:
  int& depth_;
};

Node identity(ValueId from, ValueId to) {
  return {.name = {},
          .op = "Identity",
          .facts = {},
          .function = {},
          .inputs = {from},
          .own_input_count = 1,
          .outputs = {to}};
}

std::string qualified_name(const NodeMessage& message) {
  return message.domain.empty() ? fmt::format("{:.200}", message.op)
                                : fmt::format("{:.200}::{:.200}", message.domain, message.op);
}

NodeFunction translate_custom(const CustomOp& op, NodeReader& reader) {
  return [&op, attributes = op.takes_attributes ? reader.all() : Attributes()](const Call& call) {
    Tensors inputs;
    for (std::size_t i = 0; i < call.size(); ++i) inputs.push_back(call.optional(i));
    return op.function(inputs, attributes);
  };
}

Spec stated_spec(const PortMessage& message) {
  std::string unsupported;
  const Port port = parse_port(message, unsupported);
  Shape shape;
  for (const Axis& axis : port.shape.value_or(std::vector<Axis>()))
    shape.push_back(axis.size.value_or(0));
  return {port.dtype.value_or(DType::f32), shape};
}

}  // namespace

Linker::Linker(ModelFile& file, const Options& options) : file_(file), options_(options) {
  const ModelMessage& model = file.model();
  for (const FunctionMessage& each : model.functions)
    functions_[{each.signature.domain, each.signature.op, each.signature.overload}] = &each;
  for (const auto& [domain, version] : model.opsets)
    summary_.opsets[domain.empty() ? "ai.onnx" : std::string(domain)] = version;
  summary_.producer = model.producer;
  for (const auto& [key, value] : model.metadata) summary_.metadata.emplace(key, value);
  try {
    graph_ = link_graph(model.graph, {.opsets = &model.opsets});
  } catch (const Damaged& damaged) {
    throw damaged.error;
  }
  describe_ports();
  sort_and_prune(graph_, values_);
  for (const auto& [what, refusal] : refusals_) {
    const std::int64_t others = refusal.count - std::ssize(refusal.places);
    summary_.unsupported.push_back(
        fmt::format("{} (in {}{})", what, fmt::join(refusal.places, ", "),
                    others > 0 ? fmt::format(" and {} more", others) : ""));
  }
}

void Linker::refuse(const std::string& what, std::string_view where) {
  Refusal& refusal = refusals_[what];
  if (++refusal.count <= std::int64_t{most_named_places})
    refusal.places.push_back(fmt::format("'{:.200}'", where));
}

void Linker::count_work(std::size_t amount) {
  work_ += amount;
  if (work_ > most_work)
    fail(ErrorKind::format, "it has more than {} names and numbers, with functions inlined",
         most_work);
}

ValueId Linker::define(Scope& scope, std::string_view name) {
  count_work(4);
  const auto id = static_cast<ValueId>(values_.size());
  if (!scope.values.emplace(name, id).second)
    fail(ErrorKind::format, "the value '{:.200}' is defined twice", name);
  values_.emplace_back();
  return id;
}

ValueId Linker::look_up(const Scope& scope, std::string_view name, const Node& user) const {
  for (const Scope* each = &scope; each; each = each->outer) {
    const auto found = each->values.find(name);
    if (found != each->values.end()) return found->second;
  }
  fail(ErrorKind::format, "nothing gives the value '{:.200}', which {} takes", name,
       user.op.empty() ? "an output" : user.describe());
}

void Linker::describe_ports() {
  const GraphMessage& message = file_.model().graph;
  const auto describe = [&](const PortMessage& port, std::vector<Port>& ports) {
    std::string unsupported;
    ports.push_back(parse_port(port, unsupported));
    if (!unsupported.empty()) refuse(fmt::format("a port of the type {}", unsupported), port.name);
  };
  std::unordered_set<std::string_view> initializers;
  for (const TensorMessage& each : message.initializers) initializers.insert(each.name);
  for (const PortMessage& port : message.inputs) {
    if (!initializers.contains(port.name)) describe(port, summary_.inputs);
  }
  for (const PortMessage& port : message.outputs) describe(port, summary_.outputs);
}

void Linker::note_constant(ValueId id, const TensorMessage& message) {
  values_[id].is_constant = true;
  values_[id].message = &message;
  const ElementType type = element_type(message.type);
  if (!type.dtype) refuse(fmt::format("a tensor of the type {}", type.name), message.name);
}

Graph Linker::link_graph(const GraphMessage& message, Scope scope) {
  const Nested nested(depth_);
  Graph graph;
  for (const TensorMessage& initializer : message.initializers) {
    const ValueId id = define(scope, initializer.name);
    note_constant(id, initializer);
    values_[id].is_initializer = true;
    count_work(initializer.name.size() / 16);
    values_[id].name = initializer.name;
  }
  for (const PortMessage& port : message.inputs) {
    // Old files, and some new ones, list the initializers among the inputs.
    const auto known = scope.values.find(port.name);
    if (known == scope.values.end() || !values_[known->second].is_constant)
      graph.inputs.push_back(define(scope, port.name));
  }
  link_nodes(message.nodes, scope, graph);
  for (const PortMessage& port : message.outputs) {
    graph.outputs.push_back(look_up(scope, port.name, {}));
    if (graph.outputs.back() == no_value)
      fail(ErrorKind::format, "the output '{:.200}' is an input that is left out", port.name);
  }
  return graph;
}

std::shared_ptr<const Subgraph> Linker::link_subgraph(const GraphMessage& message,
                                                      const Scope& outer, Node& node) {
  const auto first_own = static_cast<ValueId>(values_.size());
  const auto subgraph = std::make_shared<Subgraph>();
  Graph& graph = subgraph->graph;
  try {
    graph = link_graph(message, {&outer, outer.opsets, outer.arguments});
    for (const PortMessage& port : message.outputs)
      subgraph->output_specs.push_back(stated_spec(port));
  } catch (const Error& error) {
    throw Damaged{error};
  }
  std::set<ValueId> captured(graph.outputs.begin(), graph.outputs.end());
  for (const Node& each : graph.nodes) captured.insert(each.inputs.begin(), each.inputs.end());
  std::erase_if(captured, [&](ValueId id) { return id == no_value || id >= first_own; });
  subgraph->port_count = graph.inputs.size();
  subgraph->first_capture = node.inputs.size();
  subgraph->capture_count = captured.size();
  for (const ValueId id : captured) {
    graph.inputs.push_back(id);
    node.inputs.push_back(id);
  }
  node.subgraphs.push_back(subgraph);
  return subgraph;
}

void Linker::link_nodes(const std::vector<NodeMessage>& messages, Scope& scope, Graph& graph) {
  node_count_ += messages.size();
  if (node_count_ > most_nodes)
    fail(ErrorKind::format, "it has more than {} nodes, with functions inlined", most_nodes);
  // All outputs come first, since the nodes need not be sorted.
  scope.values.reserve(scope.values.size() + messages.size());
  for (const NodeMessage& message : messages) {
    for (const std::string_view name : message.outputs) {
      if (!name.empty()) define(scope, name);
    }
  }
  for (const NodeMessage& message : messages) link_node(message, scope, graph);
}

BoundAttributes Linker::bind_attributes(const NodeMessage& message, const Scope& scope) {
  BoundAttributes attributes;
  for (const AttributeMessage& each : message.attributes) {
    BoundAttribute bound{&each, &scope};
    if (!each.reference.empty()) {
      // If the function's call leaves that attribute out, so does this node.
      if (!scope.arguments || !scope.arguments->contains(each.reference)) continue;
      bound = scope.arguments->at(each.reference);
    }
    const AttributeMessage& value = *bound.message;
    count_work(1 + value.number_list.size() + value.integer_list.size());
    for (const std::string_view text : value.text_list) count_work(1 + text.size() / 16);
    if (!attributes.emplace(each.name, bound).second) {
      fail(ErrorKind::format, "the node '{:.200}' has the attribute '{:.200}' twice", message.name,
           each.name);
    }
  }
  return attributes;
}

void Linker::link_node(const NodeMessage& message, const Scope& scope, Graph& graph) {
  throw_if_cancelled();
  count_work(message.inputs.size() + message.outputs.size());
  Node node;
  const bool is_named = !message.name.empty() || message.outputs.empty();
  node.name = (is_named ? message.name : message.outputs[0]).substr(0, 200);
  node.op = message.op;
  for (const std::string_view name : message.inputs)
    node.inputs.push_back(name.empty() ? no_value : look_up(scope, name, node));
  for (const std::string_view name : message.outputs)
    node.outputs.push_back(name.empty() ? no_value : scope.values.at(name));
  while (!node.inputs.empty() && node.inputs.back() == no_value) node.inputs.pop_back();
  node.own_input_count = node.inputs.size();
  BoundAttributes attributes = bind_attributes(message, scope);

  const std::string name = qualified_name(message);
  const bool is_custom =
      options_.ops.contains(name) || options_.ops.contains(std::string(message.op));
  const auto function = functions_.find({message.domain, message.op, message.overload});
  if (function != functions_.end() && !is_custom)
    return inline_function(*function->second, node, std::move(attributes), graph);

  ++summary_.ops[name];
  const auto opset = scope.opsets->find(message.domain);
  NodeReader reader(*this, node, attributes, opset == scope.opsets->end() ? 0 : opset->second);
  const bool has_one_output = node.outputs.size() == 1 && node.outputs[0] != no_value;
  const bool is_constant =
      name == "Constant" && has_one_output && node.inputs.empty() && !is_custom;
  try {
    if (is_constant) {
      define_constant(node, reader, attributes);
    } else if (name != "Identity" || !has_one_output || node.inputs.size() != 1 || is_custom) {
      translate(message, node, reader);
    }
    for (const auto& [attribute, bound] : attributes) {
      if (bound.was_read) continue;
      refuse(fmt::format("{}: the attribute '{:.200}' is not understood", name, attribute),
             node.name);
    }
  } catch (const Error& error) {
    if (error.is_transient()) throw;
    refuse(fmt::format("{}: {}", name, error.what()), node.name);
    node.op = "unsupported";
  }
  // The graphs of a refused node may hold more that is unsupported.
  for (const auto& [attribute, bound] : attributes) {
    if (!bound.was_read && bound.message->type == AttributeMessage::graph) reader.graph(attribute);
  }
  if (!is_constant) graph.nodes.push_back(std::move(node));
}

void Linker::translate(const NodeMessage& message, Node& node, NodeReader& reader) {
  const std::string name = qualified_name(message);
  auto custom = options_.ops.find(name);
  if (custom == options_.ops.end()) custom = options_.ops.find(std::string(message.op));
  if (custom != options_.ops.end()) {
    node.op = custom->first;
    node.facts.kind = custom->second.is_traced ? OpKind::planned : OpKind::driven;
    node.function = translate_custom(custom->second, reader);
    return;
  }
  const Definition* definition = find_definition(name);
  if (!definition) fail(ErrorKind::unsupported, "weft has no such op");
  if (reader.version() < 1) fail(ErrorKind::format, "the model states no opset for its domain");
  const std::int64_t newest = message.domain.empty() ? newest_opset : 1;
  if (reader.version() > newest)
    fail(ErrorKind::unsupported, "opset {} is newer than {}", reader.version(), newest);
  const auto count = std::ssize(node.inputs);
  if (count < definition->least_inputs || count > definition->most_inputs) {
    const bool has_few = count < definition->least_inputs;
    fail(ErrorKind::format, "it has {} inputs, but takes at {} {}", count,
         has_few ? "least" : "most", has_few ? definition->least_inputs : definition->most_inputs);
  }
  node.op = definition->name;
  node.facts = definition->facts;
  node.function = definition->translate(reader);
}

void Linker::define_constant(const Node& node, NodeReader& reader, BoundAttributes& attributes) {
  if (attributes.size() != 1) fail(ErrorKind::format, "it must have exactly one attribute");
  const ValueId id = node.outputs[0];
  auto& [name, attribute] = *attributes.begin();
  if ((name == "value" || name == "sparse_value") && attribute.message->tensor_value) {
    attribute.was_read = true;
    return note_constant(id, *attribute.message->tensor_value);
  }
  Tensor value;
  if (name == "value_float") value = full({}, reader.number(name));
  if (name == "value_int") value = full({}, reader.integer(name));
  if (name == "value_floats") value = tensor(reader.numbers(name), {.dtype = DType::f32});
  if (name == "value_ints") value = tensor(reader.integers(name));
  values_[id].is_constant = true;
  values_[id].constant = Value::on_host(value);
}

void Linker::inline_function(const FunctionMessage& function, const Node& call,
                             BoundAttributes arguments, Graph& graph) {
  const Nested nested(depth_);
  const NodeMessage& signature = function.signature;
  count_work(signature.inputs.size() + signature.attributes.size() + function.opsets.size());
  if (call.inputs.size() > signature.inputs.size() ||
      call.outputs.size() > signature.outputs.size()) {
    fail(ErrorKind::format, "{} has more inputs or outputs than its function", call.describe());
  }
  Opsets opsets = function.opsets;
  opsets.insert(file_.model().opsets.begin(), file_.model().opsets.end());
  count_work(opsets.size());
  Scope scope{nullptr, &opsets, &arguments};
  std::set<std::string_view> declared;
  for (const AttributeMessage& each : signature.attributes) declared.insert(each.name);
  for (const auto& [name, attribute] : arguments) {
    if (declared.contains(name)) continue;
    refuse(fmt::format("{}: the attribute '{:.200}' is not understood", qualified_name(signature),
                       name),
           call.name);
  }
  for (const AttributeMessage& each : signature.attributes) {
    if (each.type != AttributeMessage::none)
      arguments.emplace(each.name, BoundAttribute{&each, &scope});
  }
  for (std::size_t i = 0; i < signature.inputs.size(); ++i)
    scope.values[signature.inputs[i]] = i < call.inputs.size() ? call.inputs[i] : no_value;
  link_nodes(function.nodes, scope, graph);
  for (std::size_t i = 0; i < call.outputs.size(); ++i) {
    if (call.outputs[i] == no_value) continue;
    const ValueId result = look_up(scope, signature.outputs[i], call);
    if (result == no_value)
      fail(ErrorKind::format, "{} returns an input that is left out", call.describe());
    graph.nodes.push_back(identity(result, call.outputs[i]));
  }
}

Tensor Linker::read_tensor(const TensorMessage& message) {
  Tensor& known = attribute_tensors_[&message];
  if (!known.defined()) known = file_.read_tensors({&message})[0];
  return known;
}

}  // namespace weft::onnx
