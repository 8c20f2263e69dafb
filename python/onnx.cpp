#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/variant.h>

#include <list>

#include <weft/onnx.h>

#include "binding/binding.h"
#include "binding/lent_bytes.h"
#include "sections.h"

namespace weft::python {
namespace {

/// A user's op. Its attributes hold the function, and the model's hold it, so that the garbage
/// collector sees both.
struct OnnxOp {
  bool is_traced;
};

/// Refers to the `OnnxOp` weakly.
onnx::CustomOp custom_op(nb::handle op) {
  const auto call = [reference = share(nb::weakref(op))](const Tensors& inputs,
                                                         const onnx::Attributes& attributes) {
    const HeldGil gil;
    const nb::object alive = (*reference)();
    if (alive.is_none()) throw Error(ErrorKind::argument, "the model that held this op is gone");
    const nb::object function =
        nb::module_::import_("functools")
            .attr("partial")(alive.attr("function"), **nb::cast(attributes));
    nb::list arguments;
    for (const Tensor& x : inputs) arguments.append(x.defined() ? nb::cast(x) : nb::none());
    return tensors_in(call_traced(function, arguments), "the results of an ONNX op");
  };
  return {call, nb::cast<const OnnxOp&>(op).is_traced};
}

using OnnxOps = nb::typed<nb::dict, nb::str, nb::callable>;

/// Adds the ops to `options`, and returns the objects that must outlive their use.
nb::list add_custom_ops(const std::optional<OnnxOps>& ops, onnx::Options& options) {
  nb::list kept;
  for (const auto& [name, given] : ops.value_or(OnnxOps())) {
    const nb::object op =
        nb::isinstance<OnnxOp>(given) ? nb::borrow(given) : nb::type<OnnxOp>()(given);
    kept.append(op);
    options.ops.emplace(nb::str(name).c_str(), custom_op(op));
  }
  return kept;
}

void construct_onnx_model(nb::pointer_and_handle<onnx::Model> self, nb::handle file, Device device,
                          const std::optional<OnnxOps>& ops,
                          const std::optional<nb::dict>& external_data) {
  onnx::Options options = {device};
  const nb::list kept = add_custom_ops(ops, options);
  nb::getattr(self.h, "__dict__")["_custom_ops"] = kept;
  std::list<LentBytes> lent;
  for (const auto& [name, data] : external_data.value_or(nb::dict()))
    options.external_data[nb::str(name).c_str()] = lent.emplace_back(data).bytes();

  const nb::object source = nb::hasattr(file, "read") ? file.attr("read")() : nb::borrow(file);
  if (PyObject_CheckBuffer(source.ptr()) != 0) {
    LentBytes(source).with([&](auto bytes) { new (self.p) onnx::Model(bytes, options); });
    return;
  }
  std::filesystem::path path;
  if (!nb::try_cast(source, path)) fail_type("a path, bytes or a binary file", file);
  const ReleasedGil no_gil;
  new (self.p) onnx::Model(path, options);
}

void bind_onnx_descriptions(nb::module_& module) {
  using namespace onnx;
  nb::class_<Axis>(module, "Axis").def_ro("size", &Axis::size).def_ro("name", &Axis::name);
  nb::class_<Port>(module, "Port")
      .def_ro("name", &Port::name)
      .def_ro("dtype", &Port::dtype)
      .def_ro("shape", &Port::shape)
      .def_ro("is_optional", &Port::is_optional)
      .def("__repr__", [](const Port& self) { return self.name + ": " + to_string(self); });
  nb::class_<Summary>(module, "Summary")
      .def_ro("inputs", &Summary::inputs)
      .def_ro("outputs", &Summary::outputs)
      .def_ro("opsets", &Summary::opsets)
      .def_ro("ops", &Summary::ops)
      .def_ro("unsupported", &Summary::unsupported)
      .def_ro("producer", &Summary::producer)
      .def_ro("metadata", &Summary::metadata);
  module.def(
      "inspect",
      [](const std::filesystem::path& path, const std::optional<OnnxOps>& ops) {
        Options options;
        const nb::list kept = add_custom_ops(ops, options);
        const ReleasedGil no_gil;
        return onnx::inspect(path, options);
      },
      "path"_a, nb::kw_only(), "ops"_a = nb::none());
}

}  // namespace

void bind_onnx(nb::module_& module) {
  using onnx::Model;
  nb::class_<OnnxOp>(module, "CustomOp", nb::dynamic_attr(), nb::is_weak_referenceable())
      .def(
          "__init__",
          [](nb::pointer_and_handle<OnnxOp> self, const nb::callable& function, bool traced) {
            new (self.p) OnnxOp{traced};
            self.h.attr("function") = function;
          },
          "function"_a, nb::kw_only(), "traced"_a = false);
  bind_onnx_descriptions(module);

  nb::class_<Model, nn::Module>(module, "Model")
      .def("__init__", construct_onnx_model, "file"_a, "device"_a = "cpu", nb::kw_only(),
           "ops"_a = nb::none(), "external_data"_a = nb::none())
      .def_prop_ro("summary", &Model::summary)
      .def_prop_ro("inputs", &Model::inputs)
      .def_prop_ro("outputs", &Model::outputs)
      .def_prop_ro("device", &Model::device)
      .def("run", &Model::run, "inputs"_a, NoGil())
      .def("forward",
           [](const Model& self, const nb::args& arguments) {
             Tensors tensors;
             for (const nb::handle x : arguments) {
               if (!x.is_none() && !nb::isinstance<Tensor>(x)) fail_type("a tensor or None", x);
               tensors.push_back(x.is_none() ? Tensor() : nb::cast<Tensor>(x));
             }
             {
               const ReleasedGil no_gil;
               tensors = self(tensors);
             }
             return tensors.size() == 1 ? nb::cast(tensors[0]) : nb::tuple(nb::cast(tensors));
           })
      .def("explain", &Model::explain, "inputs"_a, NoGil())
      .def("plans", &Model::plans);
  module.def(
      "load",
      [](nb::handle file, Device device, const std::optional<OnnxOps>& ops,
         const std::optional<nb::dict>& external_data) {
        return nb::typed<nb::object, Model>(
            nb::type<Model>()(file, device, "ops"_a = ops, "external_data"_a = external_data));
      },
      "file"_a, "device"_a = "cpu", nb::kw_only(), "ops"_a = nb::none(),
      "external_data"_a = nb::none());
}

}  // namespace weft::python
