#include <weft/autograd.h>
#include <weft/grad_mode.h>

#include "binding/binding.h"
#include "collector/graph_mirror.h"
#include "sections.h"

namespace weft::python {
namespace {

/// One tensor, or several.
struct OneOrMore {
  Tensors tensors;
};

}  // namespace
}  // namespace weft::python

template <>
struct nanobind::detail::type_caster<weft::python::OneOrMore>
    : weft::python::Caster<weft::python::OneOrMore, type_caster<weft::python::OneOrMore>> {
  // NOLINTNEXTLINE(readability-identifier-naming): nanobind chooses the name.
  static constexpr auto Name = const_name("weft.Tensor | collections.abc.Sequence[weft.Tensor]");
  static std::optional<Value> read(handle object) {
    return Value{weft::python::tensors_in(object, "")};
  }
};

namespace weft::python {
namespace {

void bind_gradients(nb::module_& module) {
  nb::class_<Gradients>(module, "Gradients", has_mirror())
      .def(nb::init<>())
      .def("__getitem__", &Gradients::operator[])
      .def("__setitem__", &Gradients::set)
      .def("__contains__", &Gradients::contains)
      .def("__len__", &Gradients::size)
      .def(
          "__iter__",
          [](const Gradients& self) {
            nb::list entries;
            for (const auto& [parameter, gradient] : self)
              entries.append(nb::make_tuple(parameter, gradient));
            return nb::typed<nb::iterator, nb::typed<nb::tuple, Tensor, Tensor>>(nb::iter(entries));
          })
      .def(
          "__add__", [](const Gradients& a, const Gradients& b) { return a + b; },
          nb::is_operator(), NoGil())
      .def(
          "__mul__", [](const Gradients& a, const Operand& b) { return a * b; }, nb::is_operator(),
          NoGil())
      .def(
          "__rmul__", [](const Gradients& a, const Operand& b) { return a * b; }, nb::is_operator(),
          NoGil())
      .def(
          "__truediv__", [](const Gradients& a, const Operand& b) { return a / b; },
          nb::is_operator(), NoGil());
}

bool check_gradients(nb::handle function, const OneOrMore& inputs,
                     const GradcheckOptions& options) {
  return gradcheck(
      [function](const Tensors& tensors) {
        const HeldGil gil;
        return tensors_in(function(*nb::cast(tensors)), "the function's results");
      },
      inputs.tensors, options);
}

}  // namespace

void bind_autograd(nb::module_& module) {
  bind_gradients(module);
  Keywords(Field{"retain_graph", &BackwardOptions::retain_graph},
           Field{"create_graph", &BackwardOptions::create_graph})
      .define(module, "backward", backward, "loss"_a);

  using G = GradOptions;
  Keywords(Field{"retain_graph", &G::retain_graph}, Field{"create_graph", &G::create_graph},
           Field{"allow_unused", &G::allow_unused},
           Field{"materialize_grads", &G::materialize_grads})
      .define(
          module, "grad",
          +[](const OneOrMore& outputs, const OneOrMore& inputs, const OneOrMore& grad_outputs,
              G options) {
            options.grad_outputs = grad_outputs.tensors;
            return grad(outputs.tensors, inputs.tensors, options);
          },
          "outputs"_a, "inputs"_a, "grad_outputs"_a = nb::none());

  using C = GradcheckOptions;
  Keywords(Field{"eps", &C::eps}, Field{"atol", &C::atol}, Field{"rtol", &C::rtol},
           Field{"order", &C::order})
      .define(module, "gradcheck", check_gradients, "function"_a, "inputs"_a);

  module.def("is_grad_enabled", is_grad_enabled);
  define_scope<GradMode, bool>(module, "GradMode", "enabled"_a);
  define_scope<NoGrad>(module, "NoGrad");
}

}  // namespace weft::python
