#include "graph/weights.h"

#include <algorithm>
#include <unordered_map>

#include <weft/ops/creation.h>

#include "errors.h"

namespace weft::onnx {
namespace {

/// Adds tensors to a module under dotted names, with a part for each prefix.
class NameTree {
 public:
  explicit NameTree(const nn::Module& root) { modules_.emplace("", root); }

  /// The module that is to hold a tensor of this name, and the tensor's name in it. A name that no
  /// tree can have, such as "a" beside "a.b", has its dots replaced, and a number if need be.
  std::pair<nn::Module&, std::string> place_for(std::string name) {
    const bool is_dotted_path = !name.empty() && name.find("..") == std::string::npos &&
                                name.front() != '.' && name.back() != '.' &&
                                std::ranges::count(name, '.') < deepest_nesting;
    const std::size_t dot = name.rfind('.');
    nn::Module* const parent =
        is_dotted_path ? module_at(dot == std::string::npos ? "" : name.substr(0, dot)) : nullptr;
    const std::string leaf = name.substr(dot + 1);
    if (parent && !parent->has_member(leaf)) return {*parent, leaf};
    std::ranges::replace(name, '.', '_');
    nn::Module& root = modules_.at("");
    std::string unused = name;
    while (unused.empty() || root.has_member(unused))
      unused = fmt::format("{}_{}", name, ++renamed_);
    return {root, unused};
  }

 private:
  /// Null if a tensor has the name of one of the parts.
  nn::Module* module_at(const std::string& path) {
    if (const auto known = modules_.find(path); known != modules_.end()) return &known->second;
    const std::size_t dot = path.rfind('.');
    nn::Module* const parent = module_at(dot == std::string::npos ? "" : path.substr(0, dot));
    const std::string name = path.substr(dot + 1);
    if (!parent || parent->has_member(name)) return nullptr;
    return &modules_.emplace(path, parent->add(name, nn::Module())).first->second;
  }

  std::unordered_map<std::string, nn::Module> modules_;
  int renamed_ = 0;
};

struct Uses {
  int count = 0;
  int as_right_factor = 0;
  bool as_weight = false;
  bool as_fixed = false;
};

std::vector<Uses> find_uses(Graph& graph, std::size_t value_count) {
  std::vector<Uses> uses(value_count);
  // The op that gives each value.
  std::vector<std::string_view> sources(value_count);
  for_each_graph(graph, [&](const Graph& each) {
    for (const ValueId output : each.outputs) ++uses[output].count;
    for (const Node& node : each.nodes) {
      const auto follows = [&](std::string_view op) {
        return std::ranges::any_of(node.inputs,
                                   [&](ValueId id) { return id != no_value && sources[id] == op; });
      };
      const bool adds_bias = node.op == "Add" && follows("MatMul");
      const bool multiplies_scales = node.op == "Mul" && follows("DynamicQuantizeLinear");
      for (std::size_t i = 0; i < node.own_input_count; ++i) {
        if (node.inputs[i] == no_value) continue;
        Uses& use = uses[node.inputs[i]];
        ++use.count;
        if (node.op == "MatMul" && i == 1) ++use.as_right_factor;
        use.as_weight = use.as_weight || adds_bias || node.facts.weights.contains(i);
        use.as_fixed = use.as_fixed || multiplies_scales || node.facts.fixed.contains(i);
      }
      for (const ValueId output : node.outputs) {
        if (output != no_value) sources[output] = node.op;
      }
    }
  });
  return uses;
}

}  // namespace

void load_constants(ModelFile& file, Graph& graph, ValueTable& values) {
  const std::vector<Uses> uses = find_uses(graph, values.size());
  // The calls of a function share its constants.
  std::unordered_map<const TensorMessage*, std::size_t> positions;
  std::vector<const TensorMessage*> messages;
  for (std::size_t id = 0; id < values.size(); ++id) {
    const TensorMessage* message = values[id].message;
    values[id].uses = uses[id].count;
    values[id].is_only_right_factor = uses[id].as_right_factor == uses[id].count;
    if (message && uses[id].count > 0 && positions.emplace(message, messages.size()).second)
      messages.push_back(message);
  }
  {
    const std::vector<Tensor> tensors = file.read_tensors(messages);
    for (ValueFacts& facts : values) {
      const auto found = positions.find(std::exchange(facts.message, nullptr));
      if (found != positions.end()) facts.constant = Value::on_host(tensors[found->second]);
    }
  }
  for_each_graph(graph, [&](Graph& each) {
    for (Node& node : each.nodes) {
      if (!node.prepare) continue;
      with_place([&] { node.prepare(node, values); }, [&] { return node.describe(); });
    }
    std::erase_if(each.nodes, [](const Node& node) { return node.outputs.empty(); });
  });
}

Tensor register_weights(Graph& graph, ValueTable& values, Device device, nn::Module& module) {
  const std::vector<Uses> uses = find_uses(graph, values.size());
  NameTree tree(module);
  Tensor any;
  for (std::size_t id = 0; id < values.size(); ++id) {
    ValueFacts& facts = values[id];
    if (uses[id].count == 0) facts.constant = {};
    if (!facts.constant.host.defined() || facts.is_on_host) continue;
    any = facts.constant.host.to(device);
    facts.constant = any;
    const bool is_parameter = facts.is_initializer && is_floating_point(any.dtype()) &&
                              !uses[id].as_fixed && (any.numel() > 1 || uses[id].as_weight);
    auto [holder, name] =
        tree.place_for(facts.is_initializer ? facts.name : fmt::format("constant_{}", id));
    if (is_parameter) {
      holder.add_parameter(name, any).requires_grad_(false);
    } else {
      holder.add_buffer(name, any, {.persistent = facts.is_initializer});
    }
  }
  if (any.defined()) return any;
  any = empty({0}, {.device = device});
  module.add_buffer("placement", any, {.persistent = false});
  return any;
}

}  // namespace weft::onnx
