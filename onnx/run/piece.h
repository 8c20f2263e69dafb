#pragma once

#include <list>
#include <mutex>
#include <unordered_map>

#include <weft/compile.h>

#include "run/call.h"

namespace weft::onnx {

/// Consecutive nodes that run as one plan, or one node that the host drives.
///
/// Values that follow from shapes are computed while the plan is traced, and never reach it. So a
/// plan is made for each set of the inputs' shapes, and of the values of those that shapes depend
/// on.
class Piece {
 public:
  /// `is_wanted` tells which of the nodes' results are used after them. Without a `cache`, the
  /// nodes run one by one.
  Piece(std::vector<Node> nodes, const ValueTable& values,
        const std::function<bool(ValueId)>& is_on_host,
        const std::function<bool(ValueId)>& is_wanted, const std::optional<PlanCache>& cache);

  const std::vector<ValueId>& inputs() const { return input_ids_; }
  const std::vector<ValueId>& outputs() const { return output_ids_; }

  std::vector<Value> run(std::vector<Value> inputs, const Run& run) const;

 private:
  struct Input {
    int slot;
    bool is_on_host;  ///< It is no input of the plan.
    bool is_read;     ///< Its values are a part of the plan's key.
  };

  struct Step {
    Node node;  ///< Its inputs and outputs are slots.
    bool is_on_host;
    ValueIds last_used = {};
  };

  using Plans = std::list<std::pair<std::string, Compiled<Tensors>>>;

  std::vector<Value> evaluate(std::vector<Value> inputs, const Run& run) const;
  /// The compiled function for the inputs that are read.
  Compiled<Tensors> function_for(const std::vector<Value>& inputs, Device device) const;

  std::vector<Step> steps_;
  std::vector<Value> initial_;  // Of each slot: the constants.
  std::vector<Input> inputs_;
  std::vector<ValueId> input_ids_;
  std::vector<std::pair<int, bool>> outputs_;  // Their slots, and whether they are on the host.
  std::vector<ValueId> output_ids_;
  std::optional<PlanCache> cache_;
  mutable std::mutex mutex_;
  mutable Plans plans_;  // The one that was used last is first.
};

}  // namespace weft::onnx
