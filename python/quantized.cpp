// Quantized tensors, the ops that take them, and quantized modules.

#include <nanobind/stl/variant.h>

#include <weft/nn.h>
#include <weft/quantized.h>

#include "binding/binding.h"
#include "sections.h"

namespace weft::python {
namespace {

using FormatOrName = std::variant<BlockFormat, std::string>;

BlockFormat block_format_in(const FormatOrName& format) {
  const std::string* name = std::get_if<std::string>(&format);
  return name ? BlockFormat::named(*name) : std::get<BlockFormat>(format);
}

void bind_quantized_tensor(nb::module_& module) {
  nb::class_<BlockFormat>(module, "BlockFormat")
      .def(
          "__init__",
          [](BlockFormat* self, std::string_view name) {
            new (self) BlockFormat(BlockFormat::named(name));
          },
          "name"_a)
      .def_prop_ro("name", &BlockFormat::name)
      .def_prop_ro("block_size", &BlockFormat::block_size)
      .def_prop_ro("block_bytes", &BlockFormat::block_bytes)
      .def(
          "__eq__", [](const BlockFormat& self, const BlockFormat& other) { return self == other; },
          nb::is_operator(), nb::sig("def __eq__(self, other: object, /) -> bool"))
      .def("__hash__",
           [](const BlockFormat& self) { return std::hash<std::string>()(self.name()); })
      .def("__repr__",
           [](const BlockFormat& self) { return "BlockFormat('" + self.name() + "')"; });

  using Quantized = QuantizedTensor;
  nb::class_<Quantized>(module, "QuantizedTensor")
      .def(
          "__init__",
          [](Quantized* self, const FormatOrName& format, const Shape& shape, const Tensor& data) {
            new (self) Quantized(block_format_in(format), shape, data);
          },
          "format"_a, "shape"_a, "data"_a)
      .def(nb::init<const Tensor&>(), "floats"_a)
      .def_prop_ro("format", [](const Quantized& self) { return self.format(); })
      .def_prop_ro("shape", &Quantized::shape)
      .def_prop_ro("device", &Quantized::device)
      .def_prop_ro("data", &Quantized::data)
      .def_prop_ro("is_interleaved", &Quantized::is_interleaved)
      .def("packed", &Quantized::packed, NoGil())
      .def("in_rows", &Quantized::in_rows, NoGil())
      .def("to", &Quantized::to, "device"_a, NoGil())
      .def("__repr__", [](const Quantized& self) {
        return "QuantizedTensor(" + self.format().name() + to_string(self.shape()) + ")";
      });
}

void bind_quantized_ops(nb::module_& module) {
  using Weight = const QuantizedTensor&;
  module.def(
      "quantize",
      [](const Tensor& weight, const FormatOrName& format) {
        return quantize(weight, block_format_in(format));
      },
      "weight"_a, "format"_a, NoGil());
  module.def("dequantize", dequantize, "weight"_a, "dtype"_a = DType::f32, NoGil());
  module.def("linear", nb::overload_cast<const Tensor&, Weight, const Tensor&>(linear), "input"_a,
             "weight"_a, "bias"_a = nb::none(), NoGil());
  module.def("embedding", nb::overload_cast<const Tensor&, Weight, DType>(embedding), "index"_a,
             "weight"_a, "dtype"_a = DType::f32, NoGil());
  Keywords(Field{"a_zero_point", &IntegerMatmulOptions::a_zero_point},
           Field{"b_zero_point", &IntegerMatmulOptions::b_zero_point})
      .define(module, "integer_matmul", integer_matmul, "a"_a, "b"_a);
  module.def("expert_linear", expert_linear, "input"_a, "weight"_a, "chosen"_a, NoGil());
}

std::vector<std::string> quantize_module(const nn::Module& module, const FormatOrName& format,
                                         const std::optional<nb::callable>& filter,
                                         bool embeddings) {
  nn::QuantizeOptions options = {.embeddings = embeddings};
  if (filter) {
    options.filter = [&](const std::string& name) {
      const HeldGil gil;
      const int truth = PyObject_IsTrue((*filter)(name).ptr());
      if (truth < 0) throw nb::python_error();
      return truth == 1;
    };
  }
  const ReleasedGil no_gil;
  return nn::quantize(module, block_format_in(format), options);
}

template <class Class>
nb::class_<Class> bound_class() {
  return nb::borrow<nb::class_<Class>>(nb::type<Class>());
}

void bind_quantized_modules(nb::module_& scope) {
  scope.def("quantize", quantize_module, "module"_a, "format"_a, nb::kw_only(),
            "filter"_a = nb::none(), "embeddings"_a = false);
  bound_class<nn::Module>().def(
      "compute_in",
      [](nb::handle_t<nn::Module> self, DType dtype) {
        const auto& module = nb::cast<const nn::Module&>(self);
        const ReleasedGil no_gil;
        module.compute_in(dtype);
        return self;
      },
      "dtype"_a, nb::sig("def compute_in(self: Part, dtype: weft.DType) -> Part"));
  bound_class<nn::Linear>()
      .def(nb::init<const QuantizedTensor&, const Tensor&>(), "shared_weight"_a,
           "shared_bias"_a = nb::none())
      .def_prop_ro("quantized_weight", &nn::Linear::quantized_weight);
  bound_class<nn::Embedding>()
      .def(nb::init<const QuantizedTensor&, DType>(), "shared_weight"_a, "dtype"_a = DType::f32)
      .def_prop_ro("quantized_weight", &nn::Embedding::quantized_weight);
}

}  // namespace

void bind_quantized(nb::module_& module, nb::module_& nn) {
  bind_quantized_tensor(module);
  bind_quantized_ops(module);
  bind_quantized_modules(nn);
}

}  // namespace weft::python
