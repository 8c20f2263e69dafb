#include "optim/master_weights.h"

#include "optim/update_kernel.h"

namespace weft::optim {
namespace {

using tile::Value;

constinit UpdateKernel convert_weights("master_weights",
                                       [](Value /*old*/, Value source) { return source; });

constinit Map adopt_weights("master_weights", {.takes = Takes::mixed_floats},
                            [](Value master, Value parameter, Value least_normal, Value roundoff) {
                              constexpr int exponent_bits = 0x7f800000;
                              const Value power_of_two = bit_cast(
                                  bit_cast(master, DType::i32) & exponent_bits, DType::f32);
                              const Value half_ulp = maximum(power_of_two, least_normal) * roundoff;
                              // The subtraction gives NaN, and so false, for an infinite master.
                              return where(abs(master - parameter) - half_ulp <= 0, master,
                                           parameter);
                            });

}  // namespace

Tensor make_master(const Tensor& parameter) {
  return needs_master(parameter) ? parameter.detach().to(DType::f32) : Tensor();
}

void reset_master(const Tensor& master, const Tensor& parameter) {
  convert_weights(Tensor(), master, parameter.detach());
}

void adopt_outside_writes(const Tensor& master, const Tensor& parameter) {
  const bool is_f16 = parameter.dtype() == DType::f16;
  adopt_weights.in_place(
      {master, parameter, is_f16 ? 0x1p-14 : 0x1p-126, is_f16 ? 0x1p-11 : 0x1p-8});
}

void round_master(const Tensor& master, const Tensor& parameter, const Tensor& skip) {
  convert_weights(skip, parameter, master);
}

}  // namespace weft::optim
