#pragma once

#include <memory>
#include <unordered_map>
#include <vector>

#include "core/fork.h"
#include "plan/backward_trace.h"
#include "plan/program.h"

namespace weft::plan {

/// The backward passes of a compiled function. They give the gradients of its "sources": the
/// tracked inputs, and then the tracked tensors that it captured.
class Gradient : public std::enable_shared_from_this<Gradient> {
 public:
  /// Traces the backward pass, and adds the buffers that it needs to the outputs of `forward`.
  Gradient(Tracer& tracer, const Tensors& inputs, const Tensors& outputs, Graph& forward);

  /// Attaches one autograd node to a call's tracked outputs. `saved` are the forward program's
  /// extra outputs, which the backward passes read.
  void record(const Tensors& inputs, const Tensors& outputs, const Tensors& saved) const;

  /// Runs the backward pass, and returns one gradient per source, undefined where none arrives. An
  /// unused output is undefined in `grads`.
  Tensors backward(std::span<const Tensor> saved, const Tensors& grads) const;

  /// The backward program for when all tracked outputs have gradients. Null if tracing it failed.
  std::shared_ptr<const Program> program() const;

  /// If `op` is that of a node which `record` made, its pointer to the gradient. Otherwise null.
  static const std::shared_ptr<const Gradient>* held_by(const Op& op);

 private:
  friend class OwnershipWalk;

  /// A backward pass from some of the outputs. Its inputs are the gradients of those outputs, and
  /// then the saved buffers at the positions `saved`.
  struct Pass {
    Pass(Graph graph, std::vector<std::size_t> positions)
        : program(std::move(graph)), saved(std::move(positions)) {}

    Program program;
    std::vector<std::size_t> saved;
  };

  /// It is made on first use.
  std::shared_ptr<const Pass> pass_from(const BackwardTrace::Roots& used) const;

  std::vector<std::size_t> tracked_outputs_;
  std::vector<std::size_t> tracked_inputs_;
  Tensors captures_;
  BackwardTrace trace_;
  BufferMap<std::size_t> saved_positions_;

  mutable Mutex mutex_;
  mutable std::unordered_map<BackwardTrace::Roots, std::shared_ptr<const Pass>> passes_;
  /// The subsets of outputs are too many to keep a pass for each. So `passes_` is emptied when the
  /// sum of their sizes would exceed a limit, which is in proportion to the function's size.
  mutable std::size_t passes_size_ = 0;
  std::size_t most_passes_size_ = 0;
};

}  // namespace weft::plan
