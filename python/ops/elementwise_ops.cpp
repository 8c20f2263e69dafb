#include <weft/ops/activation.h>
#include <weft/ops/elementwise.h>

#include "binding/binding.h"
#include "sections.h"

namespace weft::python {

void bind_elementwise_ops(nb::module_& module) {
  OpDefiner op(module);

  using Unary = std::initializer_list<std::pair<const char*, Tensor (*)(const Tensor&)>>;
  // clang-format off
  for (const auto& [name, function] : Unary{
      {"abs", abs}, {"neg", neg}, {"sign", sign}, {"square", square}, {"floor", floor},
      {"ceil", ceil}, {"round", round}, {"trunc", trunc}, {"reciprocal", reciprocal},
      {"sqrt", sqrt}, {"rsqrt", rsqrt}, {"exp", exp}, {"expm1", expm1}, {"log", log},
      {"log2", log2}, {"log10", log10}, {"log1p", log1p}, {"sin", sin}, {"cos", cos}, {"tan", tan},
      {"atan", atan}, {"tanh", tanh}, {"erf", erf}, {"isnan", isnan}, {"isinf", isinf},
      {"isfinite", isfinite}, {"logical_not", logical_not}, {"bitwise_not", bitwise_not},
      {"relu", relu}, {"sigmoid", sigmoid}, {"silu", silu}, {"mish", mish}, {"softplus", softplus},
      {"logsigmoid", logsigmoid}, {"hardsigmoid", hardsigmoid}, {"hardswish", hardswish}}) {
    op(name, function);
  }

  using Binary = std::initializer_list<
      std::pair<const char*, Tensor (*)(const Operand&, const Operand&)>>;
  for (const auto& [name, function] : Binary{
      {"add", add}, {"sub", sub}, {"mul", mul}, {"div", div}, {"pow", pow},
      {"floor_divide", floor_divide}, {"remainder", remainder}, {"maximum", maximum},
      {"minimum", minimum}, {"atan2", atan2}, {"eq", eq}, {"ne", ne}, {"lt", lt}, {"le", le},
      {"gt", gt}, {"ge", ge}, {"bitwise_and", bitwise_and}, {"bitwise_or", bitwise_or},
      {"bitwise_xor", bitwise_xor}}) {
    op(name, function, "other"_a);
  }
  // clang-format on

  op("logical_and", logical_and, "other"_a);
  op("logical_or", logical_or, "other"_a);
  op("logical_xor", logical_xor, "other"_a);
  op("clamp", clamp, "min"_a = nb::none(), "max"_a = nb::none());
  op("lerp", lerp, "end"_a, "weight"_a);
  op("masked_fill", masked_fill, "mask"_a, "value"_a);
  module.def("where", where, "condition"_a, "a"_a, "b"_a, NoGil());
  op("nan_to_num",
     Keywords(Field{"nan", &NanToNumOptions::nan}, Field{"posinf", &NanToNumOptions::posinf},
              Field{"neginf", &NanToNumOptions::neginf}),
     nan_to_num);

  const Keywords close(Field{"rtol", &CloseOptions::rtol}, Field{"atol", &CloseOptions::atol},
                       Field{"equal_nan", &CloseOptions::equal_nan});
  op("isclose", close, isclose, "other"_a);
  op("allclose", close, allclose, "other"_a);
  op("equal", equal, "other"_a);

  op("gelu", Keywords(Field{"approximate", &GeluOptions::approximate}), gelu);
  op("elu", elu, "alpha"_a = 1.0);
  op("leaky_relu", leaky_relu, "negative_slope"_a = 0.01);
  op("softmax", softmax, "dim"_a);
  op("log_softmax", log_softmax, "dim"_a);
}

}  // namespace weft::python
