// nn.Module as a base for Python's classes, and the containers. A part of a module is also an
// attribute, which keeps the Python object around it.

#include <weft/nn/module.h>

#include "binding.h"

namespace weft::python {
namespace {

using nn::Module;
using Self = nb::handle_t<Module>;

struct ModuleList : Module {};
struct Sequential : ModuleList {};

Module& module_in(nb::handle self) {
  if (!nb::inst_ready(self))
    throw nb::attribute_error("call super().__init__() before giving a module its parts");
  return nb::cast<Module&>(self);
}

nb::dict attributes_of(nb::handle self) { return self.attr("__dict__"); }

nb::handle add(Self self, const std::string& name, Self child) {
  module_in(self).add(name, module_in(child));
  attributes_of(self)[nb::cast(name)] = child;
  return child;
}

/// Assigning a module or a tracked leaf adds it. Replacing a part is an error, as in C++.
void set_attribute(Self self, const nb::str& name, nb::handle value) {
  const auto text = nb::cast<std::string>(name);
  const nb::object old = nb::getattr(self, name, nb::none());
  const bool is_property = nb::hasattr(nb::getattr(self.type(), name, nb::none()), "__set__");
  if (!is_property && !old.is(value)) {
    const Module& module = module_in(self);
    const bool has_tensor =
        nb::isinstance<Tensor>(old) &&
        (module.named_parameters().contains(text) || module.named_buffers().contains(text));
    if (has_tensor || nb::isinstance<Module>(old)) {
      throw nb::attribute_error(
          ("'" + text + "' is a part of the module and cannot be replaced; change it in place")
              .c_str());
    }
    if (nb::isinstance<Module>(value)) add(self, text, Self(value));
    if (Tensor x; nb::try_cast(value, x, false) && x.requires_grad() && x.is_leaf())
      module_in(self).add_parameter(text, x);
  }
  if (PyObject_GenericSetAttr(self.ptr(), name.ptr(), value.ptr()) != 0) throw nb::python_error();
}

auto keep(Self self, const std::string& name, const Tensor& x) {
  const nb::object kept = nb::cast(x);
  attributes_of(self)[nb::cast(name)] = kept;
  return nb::typed<nb::object, Tensor>(kept);
}

void bind_module(nb::module_& scope) {
  nb::class_<nn::LoadResult>(scope, "LoadResult")
      .def_ro("missing_keys", &nn::LoadResult::missing_keys)
      .def_ro("unexpected_keys", &nn::LoadResult::unexpected_keys);

  nb::class_<Module> module(scope, "Module", nb::dynamic_attr(), nb::is_weak_referenceable());
  module.def(nb::init<>())
      .def(
          "__call__",
          [](Self self, const nb::args& arguments, const nb::kwargs& keywords) {
            return self.attr("forward")(*arguments, **keywords);
          },
          nb::sig("def __call__(self, *args: typing.Any, **kwargs: typing.Any) -> typing.Any"))
      .def("__setattr__", set_attribute, "name"_a, "value"_a.none())
      .def("add", add, "name"_a, "child"_a,
           nb::sig("def add(self, name: str, child: Part) -> Part"))
      .def(
          "add_parameter",
          [](Self self, const std::string& name, const Tensor& value) {
            return keep(self, name, module_in(self).add_parameter(name, value));
          },
          "name"_a, "value"_a)
      .def(
          "add_buffer",
          [](Self self, const std::string& name, const Tensor& value, bool persistent,
             bool required) {
            return keep(self, name,
                        module_in(self).add_buffer(name, value, {persistent, required}));
          },
          "name"_a, "value"_a, nb::kw_only(), "persistent"_a = true, "required"_a = true)
      .def("parameters", &Module::parameters)
      .def("trainable_parameters", &Module::trainable_parameters)
      .def("named_parameters", &Module::named_parameters)
      .def("named_buffers", &Module::named_buffers)
      .def("parameter_count", &Module::parameter_count)
      .def("state_dict", &Module::state_dict)
      .def("is_training", &Module::is_training)
      .def("train", &Module::train, "enabled"_a = true)
      .def("eval", &Module::eval)
      .def("requires_grad_", &Module::requires_grad_, "enabled"_a = true)
      .def(
          "to", [](const Module& self, DType dtype) { self.to(dtype); }, "dtype"_a.noconvert(),
          NoGil())
      .def("to", [](const Module& self, Device device) { self.to(device); }, "device"_a, NoGil());
  Keywords(Field{"strict", &nn::LoadOptions::strict}, Field{"assign", &nn::LoadOptions::assign})
      .define(
          module, "load_state_dict",
          +[](const Module& self, const StateDict& state, const nn::LoadOptions& options) {
            return self.load_state_dict(state, options);
          },
          "state"_a);
}

nb::list items_of(nb::handle self) {
  return nb::cast<nb::list>(attributes_of(self).attr("setdefault")("_items", nb::list()));
}

void append(Self self, const nb::callable& item) {
  nb::list items = items_of(self);
  if (nb::isinstance<Module>(item)) add(self, std::to_string(items.size()), Self(item));
  items.append(item);
}

template <class Container>
void fill(nb::handle_t<Container> self, const nb::iterable& items) {
  if (nb::inst_ready(self)) throw nb::type_error("the container has been made already");
  new (nb::inst_ptr<Container>(self)) Container();
  nb::inst_mark_ready(self);
  for (const nb::handle item : items) {
    if (!PyCallable_Check(item.ptr())) fail_type("modules or functions", item);
    append(Self(self), nb::borrow<nb::callable>(item));
  }
}

void bind_containers(nb::module_& scope) {
  nb::class_<ModuleList, Module>(scope, "ModuleList")
      .def("__init__", fill<ModuleList>, "modules"_a = nb::tuple())
      .def("append", append, "module"_a)
      .def("__len__", [](Self self) { return items_of(self).size(); })
      .def(
          "__iter__", [](Self self) { return nb::iter(items_of(self)); },
          nb::sig("def __iter__(self) -> collections.abc.Iterator[typing.Any]"))
      .def(
          "__getitem__",
          [](Self self, nb::handle position) {
            return items_of(self).attr("__getitem__")(position);
          },
          nb::sig("def __getitem__(self, position: int | slice, /) -> typing.Any"));
  nb::class_<Sequential, ModuleList>(scope, "Sequential")
      .def(
          "__init__",
          [](nb::handle_t<Sequential> self, const nb::args& layers) {
            fill(self, nb::borrow<nb::iterable>(layers));
          },
          nb::sig("def __init__(self, *layers: collections.abc.Callable[..., typing.Any]) -> None"))
      .def(
          "forward",
          [](Self self, nb::object x) {
            for (const nb::handle layer : items_of(self)) x = layer(x);
            return x;
          },
          "x"_a, nb::sig("def forward(self, x: typing.Any) -> typing.Any"));
}

}  // namespace

void bind_modules(nb::module_& nn) {
  bind_module(nn);
  bind_containers(nn);
}

}  // namespace weft::python
