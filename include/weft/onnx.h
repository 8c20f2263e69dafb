#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include <weft/nn/module.h>
#include <weft/plan.h>
#include <weft/state_dict.h>

// Models from ONNX files. Link weft::onnx. See docs/onnx.md.

#pragma GCC visibility push(default)

namespace weft::onnx {

/// One axis of a port. It has a fixed size, or a name such as "batch", or neither.
struct Axis {
  std::optional<std::int64_t> size = {};
  std::string name = {};
};

/// An input or an output of a model, as its file describes it.
struct Port {
  std::string name;
  /// Absent if the file states none, or one that weft lacks.
  std::optional<DType> dtype = {};
  /// Absent if the file does not state the rank.
  std::optional<std::vector<Axis>> shape = {};
  bool is_optional = false;  ///< A run may leave such an input out.
};

/// Writes `i64[batch, 128]`.
std::string to_string(const Port& port);

using Attribute = std::variant<std::int64_t, double, std::string, std::vector<std::int64_t>,
                               std::vector<double>, std::vector<std::string>, Tensor>;
using Attributes = std::map<std::string, Attribute>;

/// An op that you supply. An input that the node leaves out is an undefined tensor.
struct CustomOp {
  using Function = std::function<Tensors(const Tensors& inputs, const Attributes& attributes)>;

  /// From a function of the inputs and the node's attributes, or of the inputs alone. For the
  /// latter, a node with attributes is refused.
  template <class Callable>
    requires std::is_invocable_r_v<Tensors, const Callable&, const Tensors&, const Attributes&>
  CustomOp(Callable callable, bool traced = false)
      : function(std::move(callable)), is_traced(traced) {}
  template <class Callable>
    requires std::is_invocable_r_v<Tensors, const Callable&, const Tensors&>
  CustomOp(Callable callable, bool traced = false)
      : function([callable = std::move(callable)](const Tensors& inputs, const Attributes&) {
          return Tensors(callable(inputs));
        }),
        is_traced(traced),
        takes_attributes(false) {}

  Function function;
  /// It is traced into the model's plans, as a compiled function is, and fuses with its neighbours.
  /// Otherwise it is called in each run, and may read its inputs' values.
  bool is_traced;
  bool takes_attributes = true;
};

struct Options {
  Device device = {};
  /// By "Name" for any domain, or by "domain::Name". They come before the built-in ops.
  std::map<std::string, CustomOp> ops = {};
  /// For a model in memory, its files of external data, by the names that it gives them.
  std::map<std::string, std::span<const std::byte>> external_data = {};
};

/// What a file holds.
struct Summary {
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::map<std::string, std::int64_t> opsets;  ///< The standard domain is "ai.onnx".
  std::map<std::string, std::int64_t> ops;     ///< How many nodes each has, with functions inlined.
  /// Why it cannot be loaded: a line for each op, attribute or type, with its nodes.
  std::vector<std::string> unsupported;
  std::string producer;
  std::map<std::string, std::string> metadata;
};

/// Describes a file, and reads none of its weights. A damaged one is an error.
Summary inspect(const std::string& path, const Options& options = {});

/// A model from an ONNX file. It is a handle, which threads may share.
///
/// Its weights and biases are parameters under the file's names, and are frozen until
/// `requires_grad_` is called. Its other large initializers are buffers.
class Model : public nn::Module {
 public:
  /// An error of the kind `unsupported` names all that weft lacks.
  explicit Model(const std::string& path, const Options& options = {});
  /// From a file's bytes, which are copied.
  explicit Model(std::span<const std::byte> file, const Options& options = {});

  const Summary& summary() const;
  const std::vector<Port>& inputs() const { return summary().inputs; }
  const std::vector<Port>& outputs() const { return summary().outputs; }
  /// Where its weights are, and so where its inputs must be.
  Device device() const;

  /// Gives all outputs, by name. The first run at a size makes plans, which later ones reuse.
  StateDict run(const StateDict& inputs) const;
  /// The same, in the order of the ports.
  Tensors operator()(const Tensors& inputs) const;

  /// Runs the model, and lists each plan's kernels and each node that ran outside a plan.
  std::string explain(const StateDict& inputs) const;
  PlanCache plans() const;

 private:
  struct State;

  Tensors in_order(const StateDict& given) const;
  Tensors compute(const Tensors& given, std::string* explanation) const;

  std::shared_ptr<const State> state_;
};

}  // namespace weft::onnx

#pragma GCC visibility pop
