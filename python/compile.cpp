#include <nanobind/stl/tuple.h>

#include <weft/compile.h>

#include "binding.h"

namespace weft::python {
namespace {

/// The Python object around this owns the function, where the garbage collector sees it.
class CompiledCallable {
 public:
  CompiledCallable(nb::handle function, const CompileOptions& options)
      : compiled_(compile(
            [function, gives_one = gives_one_](const Tensors& inputs) {
              const nb::gil_scoped_acquire gil;
              const nb::object results = function(*nb::cast(inputs));
              *gives_one = nb::isinstance<Tensor>(results);
              return tensors_in(results, "the results of a compiled function");
            },
            options)) {}
  CompiledCallable(const CompiledCallable&) = default;
  CompiledCallable& operator=(const CompiledCallable&) = delete;
  ~CompiledCallable() {
    const nb::gil_scoped_release no_gil;
    compiled_.reset();
  }

  nb::object call(const nb::args& arguments) const {
    const Tensors outputs =
        on_inputs(arguments, [&](const Tensors& inputs) { return (*compiled_)(inputs); });
    if (outputs.empty()) return nb::none();
    return outputs.size() == 1 && *gives_one_ ? nb::cast(outputs[0]) : nb::tuple(nb::cast(outputs));
  }

  Plan plan(const nb::args& arguments) const {
    return on_inputs(arguments, [&](const Tensors& inputs) { return compiled_->plan(inputs); });
  }

  Plan prepare(const std::vector<Spec>& inputs) const { return compiled_->prepare(inputs); }
  PlanCache cache() const { return compiled_->cache(); }

 private:
  template <class Use>
  static std::invoke_result_t<Use, const Tensors&> on_inputs(const nb::args& arguments,
                                                             const Use& use) {
    const Tensors inputs = tensors_in(arguments, "the arguments of a compiled function");
    const nb::gil_scoped_release no_gil;
    return use(inputs);
  }

  std::shared_ptr<bool> gives_one_ = std::make_shared<bool>();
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
      .def("__repr__", [](const Spec& self) { return to_string(self); });
  nb::borrow<nb::class_<Tensor>>(nb::type<Tensor>()).def("spec", &Tensor::spec);

  nb::class_<Plan>(module, "Plan")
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
      .def_ro("bytes", &Statistics::bytes);
  Keywords(Field{"max_entries", &PlanCacheOptions::max_entries},
           Field{"max_bytes", &PlanCacheOptions::max_bytes})
      .constructor(cache)
      .def("statistics", &PlanCache::statistics, NoGil())
      .def("clear", &PlanCache::clear, NoGil());
}

void make_axis(VaryingAxis* self, const std::string& name,
               const std::vector<std::tuple<std::size_t, std::int64_t, Scalar>>& inputs,
               const std::vector<std::tuple<std::size_t, std::int64_t>>& outputs,
               const std::vector<std::int64_t>& buckets) {
  new (self) VaryingAxis{name, {}, {}, buckets};
  for (const auto& [input, axis, fill] : inputs) self->inputs.push_back({input, axis, fill});
  for (const auto& [output, axis] : outputs) self->outputs.push_back({output, axis});
}

}  // namespace

void bind_compile(nb::module_& module) {
  bind_plans(module);
  nb::class_<VaryingAxis>(module, "VaryingAxis")
      .def("__init__", make_axis, "name"_a, "inputs"_a, "outputs"_a = nb::tuple(),
           "buckets"_a = nb::tuple());

  nb::class_<CompiledCallable>(module, "Compiled", nb::dynamic_attr())
      .def("__call__", &CompiledCallable::call,
           nb::sig("def __call__(self, *inputs: weft.Tensor | None) -> typing.Any"))
      .def("plan", &CompiledCallable::plan,
           nb::sig("def plan(self, *inputs: weft.Tensor | None) -> weft.Plan"))
      .def("prepare", &CompiledCallable::prepare, "inputs"_a, NoGil())
      .def("cache", &CompiledCallable::cache);

  module.def(
      "compile",
      [](const nb::callable& function, bool inference, const std::optional<PlanCache>& cache,
         std::optional<int> slots, const std::vector<VaryingAxis>& axes) {
        const nb::object compiled =
            nb::cast(CompiledCallable(function, {inference, cache, slots, axes}));
        compiled.attr("__wrapped__") = function;
        return nb::typed<nb::object, CompiledCallable>(compiled);
      },
      "function"_a, nb::kw_only(), "inference"_a = false, "cache"_a = nb::none(),
      "slots"_a = nb::none(), "axes"_a = nb::tuple());
}

}  // namespace weft::python
