#include <nanobind/stl/map.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/variant.h>

#include <array>

#include <weft/compile.h>

#include "binding/binding.h"
#include "collector/graph_mirror.h"
#include "sections.h"

namespace weft::python {
namespace {

class CompiledCallable {
 public:
  CompiledCallable(nb::object function, const CompileOptions& options)
      : function_(std::move(function)),
        options_(options),
        compiled_(compile([this](const Tensors& inputs) { return trace(inputs); }, options)) {}
  CompiledCallable(const CompiledCallable&) = delete;
  CompiledCallable& operator=(const CompiledCallable&) = delete;
  ~CompiledCallable() {
    const ReleasedGil no_gil;
    compiled_.reset();
  }

  /// A module may hold its own compiled method, so the garbage collector has to see the function,
  /// and the attributes that `functools.wraps` sets.
  static int visit_references(PyObject* self, visitproc visit, void* arg) {
    if (nb::inst_ready(self)) Py_VISIT(nb::inst_ptr<CompiledCallable>(self)->function_.ptr());
    char* const attributes = reinterpret_cast<char*>(self) + Py_TYPE(self)->tp_dictoffset;
    Py_VISIT(*reinterpret_cast<PyObject**>(attributes));
    return visit_mirror(self, visit, arg);
  }

  const Compiled<Tensors>& compiled() const { return *compiled_; }

  void set_name(nb::handle /*owner*/, const std::string& name) { name_ = name; }

  /// As a method, it gives each object its own plans, which that object then keeps.
  static nb::object bound_to(nb::handle_t<CompiledCallable> self, nb::handle object,
                             nb::handle /*owner*/) {
    const auto& method = nb::cast<const CompiledCallable&>(self);
    if (object.is_none() || method.name_.empty()) return nb::borrow(self);
    const nb::object function =
        nb::module_::import_("functools").attr("partial")(method.function_, object);
    const nb::object bound =
        nb::cast(std::make_unique<CompiledCallable>(function, method.options_));
    object.attr("__dict__")[method.name_.c_str()] = bound;
    return bound;
  }

  nb::object call(const nb::args& arguments) const {
    const Tensors outputs =
        on_inputs(arguments, [&](const Tensors& inputs) { return (*compiled_)(inputs); });
    if (outputs.empty()) return nb::none();
    return outputs.size() == 1 && gives_tensor_ == true ? nb::cast(outputs[0])
                                                        : nb::tuple(nb::cast(outputs));
  }

  Plan plan(const nb::args& arguments) const {
    return on_inputs(arguments, [&](const Tensors& inputs) { return compiled_->plan(inputs); });
  }

  Plan prepare(const std::vector<Spec>& inputs) const { return compiled_->prepare(inputs); }
  PlanCache cache() const { return compiled_->cache(); }

 private:
  Tensors trace(const Tensors& inputs) {
    const HeldGil gil;
    const nb::object results = call_traced(function_, nb::cast(inputs));
    Tensors outputs = tensors_in(results, "the results of a compiled function");
    if (outputs.size() != 1) return outputs;
    const bool is_tensor = nb::isinstance<Tensor>(results);
    if (gives_tensor_ == !is_tensor)
      throw nb::type_error("a compiled function cannot return now a tensor and now a tuple of one");
    gives_tensor_ = is_tensor;
    return outputs;
  }

  template <class Use>
  static std::invoke_result_t<Use, const Tensors&> on_inputs(const nb::args& arguments,
                                                             const Use& use) {
    const Tensors inputs = tensors_in(arguments, "the arguments of a compiled function");
    const ReleasedGil no_gil;
    return use(inputs);
  }

  nb::object function_;
  CompileOptions options_;
  std::string name_;  // In the class whose method it is.
  std::optional<bool> gives_tensor_;
  std::optional<Compiled<Tensors>> compiled_;
};

void bind_plans(nb::module_& module) {
  nb::class_<Spec>(module, "Spec")
      .def(nb::init<DType, Shape, Device>(), "dtype"_a, "shape"_a, "device"_a = "cpu")
      .def_ro("dtype", &Spec::dtype)
      .def_ro("shape", &Spec::shape)
      .def_ro("strides", &Spec::strides)
      .def_ro("device", &Spec::device)
      .def("contiguous", &Spec::contiguous)
      .def("__bool__", &Spec::operator bool)
      .def("__eq__", &Spec::operator==, nb::is_operator())
      .def("__repr__", [](const Spec& self) { return to_string(self); });
  nb::borrow<nb::class_<Tensor>>(nb::type<Tensor>()).def("spec", &Tensor::spec);

  nb::class_<Plan>(module, "Plan", has_mirror())
      .def("explain", &Plan::explain)
      .def("graphviz", &Plan::graphviz)
      .def("kernel_count", &Plan::kernel_count)
      .def("arena_bytes", &Plan::arena_bytes)
      .def("constant_bytes", &Plan::constant_bytes);

  nb::class_<PlanCache> cache(module, "PlanCache");
  using Statistics = PlanCache::Statistics;
  nb::class_<Statistics>(cache, "Statistics")
      .def_ro("hits", &Statistics::hits)
      .def_ro("misses", &Statistics::misses)
      .def_ro("evictions", &Statistics::evictions)
      .def_ro("entries", &Statistics::entries)
      .def_ro("slots", &Statistics::slots)
      .def_ro("bytes", &Statistics::bytes)
      .def_ro("fallbacks", &Statistics::fallbacks)
      .def_ro("fallback_reasons", &Statistics::fallback_reasons);
  Keywords(Field{"max_entries", &PlanCacheOptions::max_entries},
           Field{"max_bytes", &PlanCacheOptions::max_bytes})
      .constructor(cache)
      .def("statistics", &PlanCache::statistics, NoGil())
      .def("clear", &PlanCache::clear, NoGil());
}

using InputAxis = std::tuple<std::size_t, std::int64_t>;
using FilledInputAxis = std::tuple<std::size_t, std::int64_t, std::optional<Scalar>>;

void make_axis(VaryingAxis* self, const std::string& name,
               const std::vector<std::variant<InputAxis, FilledInputAxis>>& inputs,
               const std::vector<std::tuple<std::size_t, std::int64_t>>& outputs,
               const std::vector<std::int64_t>& buckets) {
  new (self) VaryingAxis{name, {}, {}, buckets};
  const auto add_input = [&](const auto&... fields) { self->inputs.push_back({fields...}); };
  for (const auto& input : inputs) {
    std::visit([&](const auto& fields) { std::apply(add_input, fields); }, input);
  }
  for (const auto& [output, axis] : outputs) self->outputs.push_back({output, axis});
}

}  // namespace

const Compiled<Tensors>* compiled_in(nb::handle object) {
  if (!nb::isinstance<CompiledCallable>(object)) return nullptr;
  return &nb::inst_ptr<CompiledCallable>(object)->compiled();
}

void bind_compile(nb::module_& module) {
  bind_plans(module);
  nb::class_<VaryingAxis>(module, "VaryingAxis")
      .def("__init__", make_axis, "name"_a, "inputs"_a, "outputs"_a = nb::tuple(),
           "buckets"_a = nb::tuple());

  static const std::array<PyType_Slot, 2> slots = {
      {{Py_tp_traverse, reinterpret_cast<void*>(CompiledCallable::visit_references)}, {}}};
  nb::class_<CompiledCallable>(module, "Compiled", nb::dynamic_attr(), nb::type_slots(slots.data()))
      .def("__set_name__", &CompiledCallable::set_name)
      .def("__get__", CompiledCallable::bound_to, "object"_a.none(), "owner"_a = nb::none(),
           nb::sig(
               "def __get__(self, object: typing.Any, owner: typing.Any = None) -> weft.Compiled"))
      .def("__call__", &CompiledCallable::call,
           nb::sig("def __call__(self, *inputs: weft.Tensor | None) -> typing.Any"))
      .def("plan", &CompiledCallable::plan,
           nb::sig("def plan(self, *inputs: weft.Tensor | None) -> weft.Plan"))
      .def("prepare", &CompiledCallable::prepare, "inputs"_a, NoGil())
      .def("cache", &CompiledCallable::cache);

  module.def(
      "compile",
      [](const nb::callable& function, bool inference, const std::optional<PlanCache>& cache,
         std::optional<int> slot_count, const std::vector<VaryingAxis>& axes) {
        return std::make_unique<CompiledCallable>(
            function, CompileOptions{inference, cache, slot_count, axes});
      },
      "function"_a, nb::kw_only(), "inference"_a = false, "cache"_a = nb::none(),
      "slots"_a = nb::none(), "axes"_a = nb::tuple());
}

}  // namespace weft::python
