#pragma once

#include <set>
#include <tuple>
#include <unordered_map>

#include "file/model_file.h"
#include "graph/graph.h"
#include "graph/node_reader.h"

namespace weft::onnx {

/// The names that the nodes of one graph, or of one call of a function, can see.
struct Scope {
  const Scope* outer = nullptr;
  const Opsets* opsets = nullptr;
  const BoundAttributes* arguments = nullptr;  ///< The attributes of the function's call.
  std::unordered_map<std::string_view, ValueId> values = {};
};

/// Turns a file's messages into a `Graph`. It reads no weights.
class Linker {
 public:
  /// It throws for a damaged model, and lists in the summary what is only unsupported. The options
  /// must outlive the graph.
  Linker(ModelFile& file, const Options& options);

  Graph& graph() { return graph_; }
  ValueTable& values() { return values_; }
  Summary& summary() { return summary_; }

  Tensor read_tensor(const TensorMessage& message);
  /// Links one of a node's graphs, and adds what that captures to the node's inputs.
  std::shared_ptr<const Subgraph> link_subgraph(const GraphMessage& message, const Scope& outer,
                                                Node& node);

 private:
  ValueId define(Scope& scope, std::string_view name);
  ValueId look_up(const Scope& scope, std::string_view name, const Node& user) const;
  /// Counts towards the limit on what functions may expand to.
  void count_work(std::size_t amount);

  Graph link_graph(const GraphMessage& message, Scope scope);
  void link_nodes(const std::vector<NodeMessage>& messages, Scope& scope, Graph& graph);
  void link_node(const NodeMessage& message, const Scope& scope, Graph& graph);
  BoundAttributes bind_attributes(const NodeMessage& message, const Scope& scope);
  void inline_function(const FunctionMessage& function, const Node& call, BoundAttributes arguments,
                       Graph& graph);
  void define_constant(const Node& node, NodeReader& reader, BoundAttributes& attributes);
  void note_constant(ValueId id, const TensorMessage& message);
  void translate(const NodeMessage& message, Node& node, NodeReader& reader);
  void describe_ports();
  /// Notes something that weft lacks, and one of the nodes or tensors that have it.
  void refuse(const std::string& what, std::string_view where);

  struct Refusal {
    std::int64_t count = 0;
    std::vector<std::string> places;
  };

  ModelFile& file_;
  const Options& options_;
  std::map<std::tuple<std::string_view, std::string_view, std::string_view>, const FunctionMessage*>
      functions_;
  std::map<const TensorMessage*, Tensor> attribute_tensors_;
  std::map<std::string, Refusal> refusals_;
  int depth_ = 0;
  std::size_t node_count_ = 0;
  std::size_t work_ = 0;
  ValueTable values_;
  Graph graph_;
  Summary summary_;
};

}  // namespace weft::onnx
