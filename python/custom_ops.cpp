// An op whose methods are those of a Python object.

#include <atomic>

#include <weft/op.h>

#include "binding/binding.h"
#include "collector/graph_mirror.h"
#include "sections.h"

namespace weft::python {
namespace {

class PythonOp : public OpWithObject {
 public:
  /// As in C++, what is kept for the gradient or for a plan is a copy.
  explicit PythonOp(nb::handle op)
      : OpWithObject(nb::module_::import_("copy").attr("copy")(op)),
        name_(nb::cast<std::string>(op.type().attr("__name__"))) {
    for (const nb::handle position : op.attr("writes"))
      traits_.writes.add(nb::cast<std::size_t>(position));
    for (const nb::handle position : op.attr("contiguous"))
      traits_.contiguous.add(nb::cast<std::size_t>(position));
    traits_.random = nb::cast<bool>(op.attr("random"));
  }

  std::string_view name() const override { return name_; }
  Traits traits() const override { return traits_; }
  /// Nothing is known of the object's attributes, so no two calls count as the same.
  OpParameters parameters() const override { return {{"call", Scalar(serial_)}}; }

  Specs outputs(const Specs& in) const override {
    const HeldGil gil;
    Specs out;
    for (const nb::handle each :
         as_list(object()->attr("outputs")(std::vector<Spec>(in.begin(), in.end())))) {
      if (!nb::try_cast(each, out.emplace_back()))
        fail_type("specs as the result of outputs()", each);
    }
    return out;
  }

  bool cpu(const Tensors& in, const Tensors& out) const override {
    // A tracked tensor cannot be lent to NumPy.
    Tensors untracked;
    for (const Tensor& x : in)
      untracked.push_back(x.defined() && x.requires_grad() ? x.detach() : x);
    return fill("cpu", untracked, out);
  }
  bool portable(const Tensors& in, const Tensors& out) const override {
    return fill("portable", in, out);
  }

  Tensors definition(const Tensors& in) const override {
    const HeldGil gil;
    if (!nb::hasattr(*object(), "definition")) return {};
    return tensors_in(call_traced(object()->attr("definition"), nb::make_tuple(in)),
                      "the result of definition()");
  }

  Tensors backward(const Backward& context) const override {
    const HeldGil gil;
    if (!nb::hasattr(*object(), "backward")) return {};
    const nb::tuple arguments = nb::make_tuple(context.in, context.out, context.grads);
    return tensors_in(call_traced(object()->attr("backward"), arguments),
                      "the result of backward()");
  }

 private:
  bool fill(const char* method, const Tensors& in, const Tensors& out) const {
    const HeldGil gil;
    return nb::hasattr(*object(), method) && !object()->attr(method)(in, out).is(nb::bool_(false));
  }

  static inline std::atomic<std::int64_t> calls_ = 0;

  std::string name_;
  Traits traits_;
  std::int64_t serial_ = ++calls_;
};

}  // namespace

void bind_custom_ops(nb::module_& module) {
  mirror_graphs_for_collector(module);
  nb::dict members;
  members["__module__"] = "weft";
  members["__doc__"] =
      "The base of ops. Define outputs(specs), one of cpu(inputs, outputs), portable(inputs, "
      "outputs) "
      "and definition(inputs), and perhaps backward(inputs, outputs, grads).";
  members["writes"] = nb::tuple();
  members["contiguous"] = nb::tuple();
  members["random"] = false;
  const nb::object base = nb::builtins()["type"]("Op", nb::tuple(), members);
  module.attr("Op") = base;
  module.def(
      "apply",
      [base = nb::handle(base)](nb::handle op, const Tensors& inputs) {
        if (!nb::isinstance(op, base)) fail_type("a weft.Op", op);
        const PythonOp wrapped(op);
        const ReleasedGil no_gil;
        return weft::apply(wrapped, inputs);
      },
      "op"_a, "inputs"_a);
}

}  // namespace weft::python
