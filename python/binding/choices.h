// An option that is an enum in C++ is its enumerator's name in Python: `reduction="sum"`.

#pragma once

#include <weft/dialect.h>
#include <weft/nn/init.h>
#include <weft/ops/activation.h>
#include <weft/ops/interpolate.h>
#include <weft/ops/loss.h>
#include <weft/ops/rearrange.h>
#include <weft/optim/schedules.h>

#include "binding/casters.h"

namespace weft::python {

/// The names in the enumerators' order, as the stubs show them.
template <class Enum>
inline constexpr auto choices = nullptr;

using nb::detail::const_name;
template <>
inline constexpr auto choices<GeluApproximation> = const_name("'none', 'tanh'");
template <>
inline constexpr auto choices<InterpolateMode> = const_name("'nearest', 'linear', 'bilinear'");
template <>
inline constexpr auto choices<Reduction> = const_name("'none', 'mean', 'sum'");
template <>
inline constexpr auto choices<PadMode> =
    const_name("'constant', 'reflect', 'replicate', 'circular'");
template <>
inline constexpr auto choices<nn::init::FanMode> = const_name("'fan_in', 'fan_out'");
template <>
inline constexpr auto choices<optim::AnnealStrategy> = const_name("'cos', 'linear'");
template <>
inline constexpr auto choices<Dialect> = const_name("'glsl', 'cuda', 'hip', 'msl'");

template <class Enum>
struct ChoiceCaster : Caster<Enum, ChoiceCaster<Enum>> {
  // NOLINTNEXTLINE(readability-identifier-naming): nanobind chooses the name.
  static constexpr auto Name = const_name("typing.Literal[") + choices<Enum> + const_name("]");

  static nb::object names() {
    return nb::str(choices<Enum>.text).attr("strip")("'").attr("split")("', '");
  }
  static std::optional<Enum> read(nb::handle object) {
    return static_cast<Enum>(nb::cast<int>(names().attr("index")(object)));
  }
  static nb::object write(Enum choice) { return names()[static_cast<int>(choice)]; }
};

}  // namespace weft::python

namespace nanobind::detail {

template <>
struct type_caster<weft::GeluApproximation> : weft::python::ChoiceCaster<weft::GeluApproximation> {
};
template <>
struct type_caster<weft::InterpolateMode> : weft::python::ChoiceCaster<weft::InterpolateMode> {};
template <>
struct type_caster<weft::Reduction> : weft::python::ChoiceCaster<weft::Reduction> {};
template <>
struct type_caster<weft::PadMode> : weft::python::ChoiceCaster<weft::PadMode> {};
template <>
struct type_caster<weft::nn::init::FanMode> : weft::python::ChoiceCaster<weft::nn::init::FanMode> {
};
template <>
struct type_caster<weft::optim::AnnealStrategy>
    : weft::python::ChoiceCaster<weft::optim::AnnealStrategy> {};
template <>
struct type_caster<weft::Dialect> : weft::python::ChoiceCaster<weft::Dialect> {};

}  // namespace nanobind::detail
