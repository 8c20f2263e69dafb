// Ops that make tensors, random ones among them.

#include <weft/ops/creation.h>
#include <weft/ops/random.h>

#include "binding/binding.h"
#include "sections.h"

namespace weft::python {
namespace {

void bind_filled(nb::module_& module) {
  using O = TensorOptions;
  const Keywords made(Field{"dtype", &O::dtype}, Field{"device", &O::device},
                      Field{"requires_grad", &O::requires_grad});
  made.define(module, "empty", empty, "shape"_a);
  made.define(module, "zeros", zeros, "shape"_a);
  made.define(module, "ones", ones, "shape"_a);
  made.define(module, "full", full, "shape"_a, "value"_a);
  made.define(module, "empty_like", empty_like, "x"_a);
  made.define(module, "zeros_like", zeros_like, "x"_a);
  made.define(module, "ones_like", ones_like, "x"_a);
  made.define(module, "full_like", full_like, "x"_a, "value"_a);
  made.define(
      module, "eye",
      +[](std::int64_t rows, std::optional<std::int64_t> columns, const O& options) {
        return eye(rows, columns.value_or(rows), options);
      },
      "rows"_a, "columns"_a = nb::none());
  made.define(
      module, "arange", +[](Scalar end, const O& options) { return arange(end, options); },
      "end"_a);
  made.define(
      module, "arange",
      +[](Scalar start, Scalar end, Scalar step, const O& options) {
        return arange(start, end, step, options);
      },
      "start"_a, "end"_a, "step"_a = 1);
  made.define(module, "linspace", linspace, "start"_a, "end"_a, "steps"_a);
}

void bind_random(nb::module_& module) {
  nb::class_<Generator>(module, "Generator")
      .def(nb::init<std::uint64_t>(), "seed"_a = 0)
      .def("manual_seed", &Generator::manual_seed, "seed"_a, NoGil())
      .def("get_state", &Generator::get_state, NoGil())
      .def("set_state", &Generator::set_state, "state"_a, NoGil());
  module.def("default_generator", default_generator);
  module.def("manual_seed", manual_seed, "seed"_a, NoGil());

  using O = RandomOptions;
  const Keywords drawn(Field{"dtype", &O::dtype}, Field{"device", &O::device},
                       Field{"requires_grad", &O::requires_grad},
                       Field{"generator", &O::generator});
  drawn.define(
      module, "rand", +[](const Shape& shape, const O& options) { return rand(shape, options); },
      "shape"_a);
  drawn.define(module, "randn", randn, "shape"_a);
  drawn.define(module, "randint", randint, "low"_a, "high"_a, "shape"_a);
  drawn.define(module, "randperm", randperm, "count"_a);
  drawn.define(module, "rand_like", rand_like, "x"_a);
  drawn.define(module, "randn_like", randn_like, "x"_a);
  drawn.define(module, "randint_like", randint_like, "x"_a, "low"_a, "high"_a);
  Keywords(Field{"training", &DropoutOptions::training},
           Field{"generator", &DropoutOptions::generator})
      .define(module, "dropout", dropout, "x"_a, "p"_a = 0.5);
  Keywords(Field{"replacement", &MultinomialOptions::replacement},
           Field{"generator", &MultinomialOptions::generator})
      .define(module, "multinomial", multinomial, "weights"_a, "num_samples"_a);
}

}  // namespace

void bind_creation(nb::module_& module) {
  bind_filled(module);
  bind_random(module);
}

}  // namespace weft::python
