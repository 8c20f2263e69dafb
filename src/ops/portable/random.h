#pragma once

#include <cstdint>

#include <weft/tensor.h>

#include "cpu/random/random.h"

// These fill a contiguous tensor with the same bits as those in cpu/random/random.h. Only normal
// numbers may differ, in their last digits.

namespace weft::portable {

void fill_uniform(const Tensor& out, cpu::Draw draw);
void fill_normal(const Tensor& out, cpu::Draw draw);
void fill_integers(const Tensor& out, cpu::Draw draw, std::int64_t low, std::int64_t high);
void fill_dropout_mask(const Tensor& out, cpu::Draw draw, double p);

}  // namespace weft::portable
