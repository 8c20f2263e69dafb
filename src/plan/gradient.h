#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "plan/program.h"
#include "plan/tracer.h"

namespace weft::plan {

/// The backward passes of a compiled function. They give the gradients of its "sources": the
/// tracked inputs, and then the tracked tensors that it captured.
class Gradient : public std::enable_shared_from_this<Gradient> {
 public:
  /// Traces the backward passes, and adds the buffers that they need to the outputs of `forward`.
  Gradient(Tracer& tracer, const Tensors& inputs, const Tensors& outputs, Graph& forward);

  /// Attaches one autograd node to a call's tracked outputs. `saved` are the forward program's
  /// extra outputs, which the backward passes read.
  void record(const Tensors& inputs, const Tensors& outputs, const Tensors& saved) const;

  /// Runs the backward pass, and returns one gradient per source. An unused output is undefined in
  /// `grads`. It is skipped and not treated as zeros, since zero times infinity would give NaN.
  Tensors backward(std::span<const Tensor> saved, const Tensors& grads) const;

  /// The backward program for when all tracked outputs have gradients. Null if tracing it failed.
  const Program* program() const;

 private:
  /// A backward pass from some of the outputs. Its inputs are the saved buffers, and then the
  /// gradients of those outputs.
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
  /// One for each tracked output alone. If there are several, a last one starts from all of them.
  std::vector<std::unique_ptr<Pass>> passes_;
  /// `Node::dependencies`: for each tracked output, a flag for each saved buffer and then for each
  /// source.
  std::vector<std::vector<bool>> dependencies_;
};

}  // namespace weft::plan
