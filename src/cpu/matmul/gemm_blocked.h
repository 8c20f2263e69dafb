#pragma once

#include "cpu/matmul/gemm_problem.h"

namespace weft::cpu {

/// The general path of gemm(), for floats computed in T. No size may be zero.
template <class T>
void gemm_blocked(const Gemm& problem);

}  // namespace weft::cpu
