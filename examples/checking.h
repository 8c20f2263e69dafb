#pragma once

// How each example checks itself.

#include <iostream>
#include <stdexcept>
#include <string>

#include <weft/ops.h>

/// Throws unless `actual` has the shape of `expected`, and its values to within f32's rounding.
inline void expect_close(const std::string& what, const weft::Tensor& actual,
                         const weft::Tensor& expected) {
  const weft::Device cpu;
  if (actual.shape() != expected.shape() ||
      !allclose(actual.to(cpu), expected.to(cpu), {.rtol = 1e-4, .atol = 1e-5})) {
    throw std::runtime_error(what + " is\n" + to_string(actual) + "\nbut should be\n" +
                             to_string(expected));
  }
}

/// Runs `example` on each device that is present, and gives the program's exit status.
inline int on_every_device(void (*example)(weft::Device)) {
  int status = 0;
  for (const weft::Device device : weft::Device::all()) {
    try {
      example(device);
      std::cout << device << ": ok\n";
    } catch (const std::exception& error) {
      std::cerr << device << ": " << error.what() << '\n';
      status = 1;
    }
  }
  return status;
}
