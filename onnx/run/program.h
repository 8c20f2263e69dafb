#pragma once

#include "run/piece.h"

namespace weft::onnx {

/// A graph, cut into pieces wherever the host has to look at a value. It never changes, so threads
/// share it.
class Program {
 public:
  /// It takes the nodes, and makes the programs of their subgraphs too. `repeats` tells that it is
  /// the body of a loop, or inside one.
  Program(Graph& graph, const ValueTable& values, const PlanCache& cache, bool repeats = false);

  std::vector<Value> run(std::vector<Value> inputs, const Run& run) const;

 private:
  /// A piece, and where its values lie in the frame of a run.
  struct Stage {
    std::unique_ptr<const Piece> piece;
    std::vector<int> inputs = {};
    std::vector<int> outputs = {};
    std::vector<int> last_used = {};
  };

  std::vector<Stage> stages_;
  std::vector<Value> initial_frame_;
  std::vector<int> inputs_;
  std::vector<int> outputs_;
};

}  // namespace weft::onnx
