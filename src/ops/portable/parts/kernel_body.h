#pragma once

namespace weft::portable {

template <auto Function>
struct KernelBody;

template <class... Parameters, void (*Function)(Parameters...)>
struct KernelBody<Function> {
  void operator()(Parameters... parameters) const { Function(parameters...); }
};

/// A named function as the body of a `tile::Kernel`, which wants an object with a call operator.
template <auto Function>
inline constexpr KernelBody<Function> body_of = {};

}  // namespace weft::portable
