// Batched matrix multiplication on all threads.

#pragma once

#include "cpu/matmul/gemm_problem.h"

namespace weft::cpu {

/// Narrow floats are summed in f32, and integers wrap around. The result does not depend on the
/// number of threads.
void gemm(const Gemm& problem);

}  // namespace weft::cpu
