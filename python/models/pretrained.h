// What the bindings of all pretrained models share.

#pragma once

#include "models/arguments.h"

namespace weft::python {

/// The class of a model, with the constructor that they all have.
template <class Model, class Base = nn::Module>
nb::class_<Model, Base> pretrained(nb::module_& module, const char* name) {
  return nb::class_<Model, Base>(module, name)
      .def(
          "__init__",
          [](Model* self, const SourceOrName& source, Device device, DType dtype) {
            new (self) Model(source_of(source), {device, dtype});
          },
          "source"_a, nb::kw_only(), "device"_a = "cpu", "dtype"_a = DType::f32, NoGil());
}

template <>
inline constexpr auto choices<models::ProblemType> =
    Choices{const_name("'single_label', 'multi_label', 'regression'"),
            std::array{models::ProblemType::single_label, models::ProblemType::multi_label,
                       models::ProblemType::regression}};

}  // namespace weft::python

// NOLINTBEGIN(readability-identifier-naming): nanobind chooses these names.
namespace nanobind::detail {

template <>
struct type_caster<weft::models::ProblemType>
    : weft::python::ChoiceCaster<weft::models::ProblemType> {};

}  // namespace nanobind::detail
// NOLINTEND(readability-identifier-naming)
