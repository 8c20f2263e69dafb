#pragma once

#include <cstdint>

#include <weft/tile.h>

namespace weft::portable {

/// An integer parameter of a kernel, which is known only at run time.
using Integer = tile::Scalar<std::int64_t>;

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
