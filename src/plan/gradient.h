#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "plan/program.h"
#include "plan/tracer.h"

namespace weft::plan {

/// How the gradients of a call's tracked outputs are carried back to its sources: the tracked
/// inputs, and then the tracked tensors that it captured.
class Gradient : public std::enable_shared_from_this<Gradient> {
 public:
  /// Traces the backward passes, and adds the buffers that they need to the outputs of `forward`.
  Gradient(Tracer& tracer, const Tensors& inputs, const Tensors& outputs, Graph& forward);

  /// Gives a call's outputs their history. `saved` are the buffers that were added to them.
  void record(const Tensors& inputs, const Tensors& outputs, const Tensors& saved) const;

  /// One gradient per source. Outputs that were not used have none in `grads`, and add nothing, not
  /// even a zero times an infinity.
  Tensors carry_back(std::span<const Tensor> saved, const Tensors& grads) const;

  /// For when all outputs are used. Null if that cannot be done.
  const Program* program() const;

 private:
  /// A backward pass from some of the outputs. Its inputs are the saved buffers and their
  /// gradients.
  struct Pass {
    const Program& program() const;

    Graph graph;
    /// Why it could not be traced. Only a backward pass that needs it reports this.
    std::optional<std::string> failure;
    mutable std::once_flag made;
    mutable std::unique_ptr<const Program> made_program;
  };

  void trace(Tracer& tracer, const Tensors& roots, const Tensors& sources);

  std::vector<std::size_t> tracked_outputs_;
  std::vector<std::size_t> tracked_inputs_;
  Tensors captures_;
  /// From each output alone, and last from all of them if there are several.
  std::vector<std::unique_ptr<Pass>> passes_;
  std::vector<std::vector<bool>>
      reach_;  // For each output, over the saved buffers and the sources.
};

}  // namespace weft::plan
