// A model after linking: values have numbers in place of names, functions are inlined, and each
// node has the function that computes it.

#pragma once

#include <functional>
#include <limits>
#include <memory>
#include <string>
#include <vector>

#include <weft/op.h>

namespace weft::onnx {

class Call;
class NodeReader;
class Program;
struct Node;
struct TensorMessage;

/// The integers that a tensor of floats was dequantized from.
struct Quantization {
  Tensor codes;
  Tensor scale;
  Tensor zero_point;        ///< It may be absent.
  std::optional<int> axis;  ///< Along which the other two vary, if they do.
};

/// What flows along an edge: a tensor, a sequence of them, or an optional that holds nothing.
struct Value {
  Value() = default;
  Value(Tensor on_device) : tensor(std::move(on_device)) {}

  static Value on_host(Tensor known) {
    Value value;
    value.host = std::move(known);
    return value;
  }
  static Value of_sequence(std::vector<Tensor> tensors) {
    Value value;
    value.sequence = std::make_shared<const std::vector<Tensor>>(std::move(tensors));
    return value;
  }

  bool is_tensor() const { return tensor.defined() || host.defined(); }

  // A tensor is in either of these two, or in both.
  Tensor tensor;  ///< On the model's device. In a trace it has no data.
  Tensor host;    ///< On the CPU, with data even in a trace.
  std::shared_ptr<const std::vector<Tensor>> sequence;
  std::shared_ptr<const Quantization> quantization;
};

/// A node's outputs.
struct Results : SmallVector<Value, 2> {
  Results() = default;
  Results(const Tensor& result) { emplace_back(result); }
  Results(const Value& result) { push_back(result); }
  Results(const Tensors& results) {
    for (const Tensor& result : results) emplace_back(result);
  }
};

using NodeFunction = std::function<Results(const Call&)>;

/// How an op may run.
enum class OpKind : std::uint8_t {
  plain,    ///< In a plan, or on the host if its inputs are all known there.
  sizing,   ///< It reads only its input's shape, so its result is known on the host.
  filling,  ///< Its result may be far larger than its inputs, so it is on the host only if needed.
  planned,  ///< Never on the host, as for random numbers.
  data_shaped,  ///< Its result's shape depends on values, so it runs between plans or on the host.
  driven,       ///< Always between plans, as for control flow.
};

struct OpFacts {
  /// The inputs whose values it needs on the host.
  Positions reads = {};
  OpKind kind = OpKind::plain;
  /// The inputs that are parameters even if they have a single element.
  Positions weights = {};
  /// The inputs that are never parameters.
  Positions fixed = {};
};

inline constexpr int any_number = std::numeric_limits<int>::max();

struct Definition {
  std::string_view name;
  /// Reads a node's attributes, when the model is loaded.
  NodeFunction (*translate)(NodeReader& node);
  int least_inputs;
  int most_inputs;
  OpFacts facts = {};
};

using ValueId = int;
inline constexpr ValueId no_value = -1;
using ValueIds = SmallVector<ValueId, 4>;

/// What is known of a value for all runs.
struct ValueFacts {
  /// For an initializer or the result of a `Constant`.
  bool is_constant = false;
  bool is_initializer = false;
  /// It follows from constants and shapes alone, and is computed while tracing.
  bool is_on_host = false;
  /// A shape depends on it.
  bool is_needed_on_host = false;
  int uses = 0;                       ///< For a constant, while the nodes are prepared.
  bool is_only_right_factor = false;  ///< Of `MatMul` nodes. It is known while they are prepared.
  /// For a matrix that became a constant of blocks: what computes each `MatMul` with it.
  NodeFunction product = {};
  std::string name = {};
  const TensorMessage* message = nullptr;  ///< Until a constant is loaded.
  Value constant = {};
};

using ValueTable = std::vector<ValueFacts>;

struct Graph {
  /// Those of its ports, and for a subgraph then the values that it takes from outside.
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
  std::vector<Node> nodes;
};

/// A branch or the body of a loop.
struct Subgraph {
  /// Runs it on the values of its ports, and on what it captures from the call's node.
  std::vector<Value> run(const Call& call, std::vector<Value> ports) const;

  Graph graph;
  std::size_t port_count = 0;
  std::size_t first_capture = 0;  ///< Among its node's inputs.
  std::size_t capture_count = 0;
  /// The stated dtype and shape of each output, with 0 for what is unknown. A loop that never runs
  /// needs them.
  std::vector<Spec> output_specs;
  std::shared_ptr<const Program> program;  ///< It takes over the nodes.
};

struct Node {
  /// Writes `node 'fc1' (Gemm)`.
  std::string describe() const;

  std::string name;
  std::string_view op;
  OpFacts facts;
  NodeFunction function;  ///< Empty for `Identity`, until that is removed.
  /// Its own, and then those that its subgraphs capture.
  ValueIds inputs;
  std::size_t own_input_count = 0;
  ValueIds outputs;
  std::vector<std::shared_ptr<Subgraph>> subgraphs = {};
  /// If it is set, it is called once the constants are loaded, and may replace inputs. A node that
  /// it leaves without outputs is removed.
  std::function<void(Node& node, ValueTable& values)> prepare = {};
};

/// Calls `visit` for the graph, and then for its subgraphs through all levels.
void for_each_graph(Graph& graph, const std::function<void(Graph&)>& visit);

/// Sorts the nodes of all levels so that each follows its inputs, and removes identities and the
/// nodes that no output needs. A cycle is an error.
void sort_and_prune(Graph& graph, const ValueTable& values);

/// Finds what is computed on the host.
void find_host_values(Graph& graph, ValueTable& values);

}  // namespace weft::onnx
